"""The CPU kernels' own machinery: tiles, the ring, threads, other processors and the cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from .helpers import (
    CONV,
    HEAD,
    LIFT,
    ROOT,
    error,
    image,
    make_layer,
    oracle_errors,
    python,
    runtime_of,
)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.usefixtures("poisoned_memory")
@pytest.mark.parametrize("kind", [LIFT, CONV, HEAD], ids=str)
@pytest.mark.parametrize("fields", [(1, 1), (8, 8), (7, 9), (16, 48), (24, 19), (33, 65), (80, 17)])
def test_widths_around_the_registers(kind, fields):
    layer = make_layer(kind, *fields, backend="numba")
    for channels_last in (False, True):
        assert oracle_errors(kind, layer, image(layer, 3, (9, 5), channels_last)).max() < 2e-6


@pytest.mark.parametrize("count", [1, 3, 7])
@pytest.mark.parametrize("size", [(70, 45), (1, 300), (300, 1), (1, 1)])
def test_any_split_among_threads(threads, count, size):
    threads(count)
    layer = make_layer(CONV, 2, 3, dilation=2, padding=2, backend="numba", dtype=torch.float64)
    assert oracle_errors(CONV, layer, image(layer, 2, size)).max() < 1e-12
    assert torch.get_num_threads() == count


def test_a_ring_too_small_for_the_stencils_span(monkeypatch):
    layer = make_layer(CONV, 1, 1, dilation=5, padding=5, backend="numba", dtype=torch.float64)
    monkeypatch.setattr(runtime_of(layer)("cpu.memory"), "_RING_BYTES", 0)
    assert oracle_errors(CONV, layer, image(layer, 2, (23, 131))).max() < 1e-12


def test_python_threads_stand_in_where_there_is_no_openmp(monkeypatch, threads):
    threads(3)
    layer = make_layer(CONV, 2, 3, backend="numba", dtype=torch.float64)
    monkeypatch.setattr(runtime_of(layer)("cpu.threads"), "_parallel_region", lambda: None)
    assert oracle_errors(CONV, layer, image(layer, 2, (9, 9))).max() < 1e-12


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :24],
        lambda x: x[::2, 8:32],
        lambda x: x[:, :24, 1:-1, ::2],
        lambda x: x[:, :24].transpose(2, 3),
        lambda x: x[:1, :24].expand(3, -1, -1, -1),
        lambda x: x[:, :1].expand(-1, 24, -1, -1),
        lambda x: x.contiguous(memory_format=torch.channels_last)[:, 8:32],
        lambda x: x[:, :24].contiguous(memory_format=torch.channels_last)[:, :, 1:4, 2:5],
    ],
)
def test_views_are_read_as_they_are(view):
    layer = make_layer(CONV, 3, 2, backend="numba", dtype=torch.float64)
    assert oracle_errors(CONV, layer, view(torch.randn(4, 40, 6, 7).double())).max() < 1e-12


def test_a_nan_spreads_no_further_than_the_stencil():
    layer = make_layer(CONV, 3, 5, backend="numba")
    x = image(layer, 2, (9, 9))
    x[0, :, 4, 4] = torch.nan
    assert layer(x).isnan().any(1).nonzero().tolist() == [
        [0, i, j] for i in (3, 4, 5) for j in (3, 4, 5)
    ]


def test_results_repeat_exactly_also_from_several_threads():
    layer = make_layer(CONV, 9, 9, backend="numba")
    x = image(layer, 4, (17, 13)).requires_grad_()

    def step(_):
        return torch.autograd.grad(layer(x).square().sum(), [x, layer.weight])

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(step, range(9))
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_computed_in_float32(dtype):
    layer = make_layer(CONV, 3, 2, backend="numba", dtype=dtype)
    x = image(layer, 2, (5, 5))
    assert layer(x).dtype == dtype
    assert oracle_errors(CONV, layer, x).max() < torch.finfo(dtype).eps


@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_narrower_registers(capability):
    script = """
from tests.helpers import *
for fields in [(1, 3), (7, 9), (17, 33)]:
    layer = make_layer(CONV, *fields, backend="numba")
    for channels_last in (False, True):
        assert oracle_errors(CONV, layer, image(layer, 2, (9, 5), channels_last)).max() < 2e-6
print(runtime_of(layer)("cpu.machine").VECTOR_BYTES)
"""
    assert int(python("-c", script, ATEN_CPU_CAPABILITY=capability).stdout) < 64


def test_the_disk_cache_serves_later_processes_under_any_import_name(tmp_path):
    shutil.copytree(
        ROOT / "generated", tmp_path / "outer", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = "import torch, {0}; {0}.Head(1, 1, backend='numba')(torch.ones(1, 8, 2, 2))"

    def run(name, folder):
        options = {"cwd": folder, "PYTHONPATH": None, "NUMBA_DEBUG_CACHE": 1}
        return python("-c", script.format(name), **options).stdout

    assert "data saved" in run("outer.p4m", tmp_path)
    assert "data saved" not in run("outer.p4m", tmp_path)
    assert "data saved" in run("p4m", tmp_path / "outer")


def test_auto_takes_the_irrep_basis_only_where_it_pays():
    wide, narrow = make_layer(CONV, 16, 16), make_layer(HEAD, 2, 2)
    x = image(wide, 4, (16, 16))
    assert wide.explain(x).startswith("numba: ")
    assert narrow.explain(image(narrow, 4, (16, 16))).startswith("torch: ")
    with torch.autocast("cpu", torch.bfloat16):
        assert make_layer(CONV, 8, 8).explain(x[:, :64]).startswith("torch: ")
    with torch.profiler.profile() as profile:
        y = wide(x)
    assert any(event.name.endswith("::convolve") for event in profile.events())
    wide.backend = "torch"
    assert 0 < error(y, wide(x)) < 1e-5


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "generated" / "p4m", tmp_path / "p4m", ignore=ignored)
    for folder in (package, package / "_runtime" / "cpu"):
        (folder / "__pycache__").touch()  # a file stops even root
    script = (
        "import torch, p4m; print(p4m.Head(1, 1, backend='numba')(torch.ones(1, 8, 2, 2)).dim())"
    )
    nowhere = package / "__pycache__"
    assert python("-c", script, cwd=tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere).stdout == "4\n"
