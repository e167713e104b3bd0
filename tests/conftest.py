import os
import sys
from contextlib import nullcontext

import pytest
import torch
from hypothesis import HealthCheck, settings

from kernelgen import cli

# Triton reads this when it is first imported. Tests that compile for a GPU run in a subprocess.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# Workers share the cores, and idle threads would spin on them. Tests of threads ask for more.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """One cache for the whole run, so that parallel workers share compiled kernels."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["KERNELGEN_CACHE"] = str(shared / "cache")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def poisoned_memory():
    """Deterministic mode fills `torch.empty` with NaN, which shows up anything left unwritten."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command line in a new folder, and return (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kernelgen", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return exit.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def launched():
    """The names of the kernels that a test launches."""
    from triton import knobs

    from .strict_interpreter import strict

    names = []

    def record(metadata):
        names.append(metadata.get()["name"])

    knobs.runtime.launch_enter_hook.add(record)
    with nullcontext(names) if torch.cuda.is_available() else strict() as found:
        yield found
    knobs.runtime.launch_enter_hook.remove(record)


@pytest.fixture
def eager_e3nn():
    """Spare e3nn its compilers, which take longer than a small test."""
    import e3nn

    options = e3nn.get_optimization_defaults()
    e3nn.set_optimization_defaults(jit_mode="eager", optimize_einsums=False)
    yield
    e3nn.set_optimization_defaults(**options)
