"""kernelgen works when installed, and what it generates works without it."""

import shutil
import subprocess
import sysconfig

import pytest

from .helpers import P4M, ROOT, python

TRAIN = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        # torch itself uses sympy and jinja2 when it compiles, but a layer must not.
        if name in ("kernelgen", "sympy", "jinja2", "yaml", "rich"):
            raise ModuleNotFoundError(name)

import torch
sys.meta_path.insert(0, Absent())
from generated.p4m import BatchNorm, Conv

conv = Conv(2, 2, backend=sys.argv[1])
model, x = torch.nn.Sequential(BatchNorm(conv.in_type), conv), torch.randn(2, 16, 5, 5)
before = model(x).square().mean()
before.backward()
conv.weight.data -= 0.05 * conv.weight.grad
print(bool(model(x).square().mean() < before))
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("kernelgen", "templates"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def from_wheel(checkout):
    """Go through a source distribution, as a release does."""
    python("-m", "hatchling", "build", "-t", "sdist", cwd=checkout)
    options = "--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", checkout / "dist"
    python("-m", "pip", "wheel", *options, *checkout.glob("dist/*.tar.gz"), PYTHONPATH=None)
    return next(checkout.glob("dist/*.whl"))


def from_git(checkout):
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run(["git", *identity, *command], cwd=checkout, check=True)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize(("source", "backend"), [(from_wheel, "numba"), (from_git, "torch")])
def test_an_installed_copy_builds_a_package_that_stands_alone(checkout, tmp_path, source, backend):
    site, work = tmp_path / "site", tmp_path / "work"
    options = "--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", site
    python("-m", "pip", "install", *options, source(checkout), PYTHONPATH=None)
    shutil.rmtree(checkout)
    work.mkdir()
    # -S keeps an editable install of the checkout out of sight.
    libraries = sysconfig.get_path("purelib")
    python(
        "-S", site / "bin" / "kernelgen", "build", P4M, cwd=work, PYTHONPATH=f"{site}:{libraries}"
    )
    assert python("-S", "-c", TRAIN, backend, cwd=work, PYTHONPATH=libraries).stdout == "True\n"
