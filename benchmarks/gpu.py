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
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from kernelgen.trials.measuring import hardware, inference_step, training_step

from .layers import Results, Row, against_conv2d, against_expansion, random_cases, regular_case

TARGETS = {256: 2.0, 512: 2.0, 128: 1.3, 64: 1.0}
_SIZE = 32
_RANDOM_CASES = 24
_WORKERS = min(os.cpu_count() or 1, 16)
_BYTES_FOR_A_WORKER = 4 * 2**30
_CHECKS = ["tests/test_gpu.py", "tests/test_triton.py", "-m", "not slow_to_compile"]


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
    yield {"tests": " ".join(_CHECKS[:2]), "outcome": outcome, "met": outcome == "exit 0"}


def compile_share(share: int, shares: int, batch: int) -> None:
    """Take a step with one share of the cases, which leaves their kernels in Triton's cache."""
    half = torch.empty(0, device="cuda", dtype=torch.bfloat16)
    cases = [
        (regular_case(channels, batch, _SIZE)._replace(channels_last=channels_last), like)
        for like in (half, half.float())
        for channels in TARGETS
        for channels_last in (False, True)
    ]
    cases += [(case, half) for case in random_cases(_RANDOM_CASES, 0, half)]
    for case, like in cases[share::shares]:
        layer, x = case.operands(like)
        for make in (training_step, inference_step):
            make(layer, x, case.channels_last)()


def compile_all(batch: int) -> None:
    """Compile on every core, since one would take minutes."""
    shares = min(_WORKERS, torch.cuda.mem_get_info()[0] // _BYTES_FOR_A_WORKER)
    if shares > 1:
        with ProcessPoolExecutor(shares, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(partial(compile_share, shares=shares, batch=batch), range(shares)))


def main() -> None:
    """Check first, then time the cases in order of importance until the time is up."""
    parser = argparse.ArgumentParser(description=__doc__)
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
        compile_all(options.batch)
    half = torch.empty(0, device=options.device, dtype=torch.bfloat16)
    shapes = [(options.batch, _SIZE)]
    for title, rows in [
        ("bfloat16 against conv2d", against_conv2d(TARGETS, shapes, half)),
        ("TF32 against conv2d", against_conv2d(TARGETS, shapes, half.float())),
        ("bfloat16 against expanding the filter", against_expansion(_RANDOM_CASES, 0, half)),
    ]:
        results.add(title, until(deadline, rows))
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
