"""Run every GPU check and benchmark from a checkout, within a time limit, and write JSON."""

import argparse
import contextlib
import importlib.util
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from kernelgen.trials.measuring import hardware

from . import lattices, mesh_layers, points
from .graph_layers import Case, against_peers
from .icosahedral import against_charts
from .layers import Results, Row, against_conv2d, against_expansion

TARGETS = {256: 2.0, 512: 2.0, 128: 1.3, 64: 1.0}
GRAPH_TARGETS = {16: 5.0, 64: 5.0}
ICOSAHEDRAL_TARGET = 2.0
VOLUME_TARGET = 3.0
MESH_TARGET = 5.0

_RANDOM_CASES = 24
_WORKERS = min(os.cpu_count() or 1, 16)
_BYTES_FOR_A_WORKER = 4 * 2**30
_TESTS = "gpu", "triton", "graph_triton", "sphere_triton", "point_triton"
_CHECKS = [
    *(f"tests/test_{name}.py" for name in _TESTS),
    "tests/test_lattice_conformance.py::test_triton",
    "-m",
    "not slow_to_compile",
]

Job = Callable[[], Iterator[Row]]


def checks(seconds: float) -> Iterator[Row]:
    """Run the tests that use the GPU. Most of their time goes on compiling, so use every core."""
    command = [sys.executable, "-m", "pytest", "-q", *_CHECKS]
    if importlib.util.find_spec("xdist"):
        command.append(f"--numprocesses={_WORKERS}")
    with subprocess.Popen(command, start_new_session=True) as tests:
        try:
            outcome = f"exit {tests.wait(seconds)}"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
            tests.send_signal(signal.SIGINT)  # lets pytest report its failures
            with contextlib.suppress(subprocess.TimeoutExpired):
                tests.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(tests.pid, signal.SIGKILL)  # its workers would disturb the timings
    yield {"tests": ", ".join(_TESTS), "outcome": outcome, "met": outcome == "exit 0"}


def jobs(options: argparse.Namespace) -> dict[str, list[Job]]:
    """List the measurements by table, in order of importance."""
    half = torch.empty(0, device=options.device, dtype=torch.bfloat16)
    graphs = [partial(Case.of_mesh, 4), *(partial(Case.of_path, path) for path in options.paths)]
    tables: dict[str, list[Job]] = {}
    for name, like in (("bfloat16", half), ("TF32", half.float())):
        tables[f"{name} against conv2d"] = [
            partial(against_conv2d, {channels: target}, [(options.batch, 32)], like)
            for channels, target in TARGETS.items()
        ]
        tables[f"{name} on graphs"] = [
            partial(_on_graphs, case, {width: target}, like)
            for case in graphs
            for width, target in GRAPH_TARGETS.items()
        ]
        tables[f"{name} on the icosahedral grid"] = [
            partial(against_charts, cases, ICOSAHEDRAL_TARGET, like)
            for f in (32, 64)
            for cases in [[("Conv", f, f, max(options.batch >> 2 * n - 7, 1), n) for n in (4, 6)]]
        ]
    tables["TF32 on points"] = [
        partial(_on_points, degree, mixing, options.batch, half.float())
        for mixing in points.FIELDS
        for degree in points.TARGETS
    ]
    tables["TF32 on meshes"] = [
        partial(mesh_layers.against_plain, [("SO2", "Conv", f, f, 7)], MESH_TARGET, half.float())
        for f in (16, 64)
    ]
    tables["bfloat16 against conv3d"] = [
        partial(
            lattices.against_dense, name, [width], [(options.batch // 32, 24)], VOLUME_TARGET, half
        )
        for name in ("O", "Oh")
        for width in (192, 384)
    ]
    tables["bfloat16 against expanding the filter"] = [
        partial(against_expansion, first + 3, 0, half, first)
        for first in range(0, _RANDOM_CASES, 3)
    ]
    return tables


def _on_graphs(
    case: Callable[[], Case], targets: dict[int, float], like: torch.Tensor
) -> Iterator[Row]:
    torch.set_float32_matmul_precision("high")
    yield from against_peers(case(), targets, like)


def _on_points(degree: int, mixing: str, batch: int, like: torch.Tensor) -> Iterator[Row]:
    torch.set_float32_matmul_precision("high")
    yield from points.on_a_gpu(degree, mixing, batch, like)


def rehearse(options: argparse.Namespace, number: int) -> None:
    """Run one job for nothing, which leaves its kernels in Triton's cache."""
    list([*chain.from_iterable(jobs(options).values())][number]())
    torch.cuda.empty_cache()


def compile_all(options: argparse.Namespace) -> None:
    """Compile on every core, since one would take minutes."""
    workers = min(_WORKERS, torch.cuda.mem_get_info()[0] // _BYTES_FOR_A_WORKER)
    if workers > 1:
        numbers = range(sum(map(len, jobs(options).values())))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(partial(rehearse, options), numbers))


def main() -> None:
    """Check first, then time the cases in order of importance until the time is up."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="TU folders and graph files")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/gpu.json"))
    parser.add_argument("--seconds", type=float, default=420, help="start nothing after this")
    parser.add_argument("--no-checks", action="store_true")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--device", type=torch.device, default="cuda", help="'cpu' is a dry run")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU. For the CPU, run: python -m benchmarks.cpu")
    deadline = time.monotonic() + options.seconds
    torch.backends.cudnn.benchmark = True
    results = Results(options.json, hardware(options.device))
    if not options.no_checks:
        results.add("Checks", checks(options.seconds / 2))

    if options.device.type == "cuda":
        compile_all(options)
    for title, table in jobs(options).items():
        results.add(title, until(deadline, chain.from_iterable(job() for job in table)))
    sys.exit(not results.all_met)


def until(deadline: float, rows: Iterator[Row]) -> Iterator[Row]:
    """Start no new row after the deadline, and say so."""
    while time.monotonic() < deadline:
        if (row := next(rows, None)) is None:
            return
        yield row
    yield {"input": "out of time", "met": False}


if __name__ == "__main__":
    main()
