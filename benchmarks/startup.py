"""What a user waits for before the first step."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from .layers import P4M, Row

_SCRIPT = """
import time, torch
from generated.p4m import Conv

start = time.perf_counter()
layer = Conv(128, 128)
built = time.perf_counter()
layer(torch.randn(1, 1024, 8, 8, requires_grad=True)).sum().backward()
print(built - start, time.perf_counter() - built)
"""
_RUNS = 5


def startup_costs() -> Iterator[Row]:
    """Time the build and the first calls, each in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        builds = []
        for run in range(_RUNS):
            start = time.perf_counter()
            output = f"{folder}/{run or 'generated'}"
            command = [sys.executable, "-m", "kernelgen", "build", str(P4M), "-o", output]
            subprocess.check_output(command)
            builds.append(time.perf_counter() - start)
        outputs = [
            subprocess.check_output([sys.executable, "-c", _SCRIPT], cwd=folder).split()
            for _ in range(1 + _RUNS)
        ]
    constructions, (first, *later) = ([float(pair[i]) for pair in outputs] for i in range(2))
    for name, seconds, target in [
        ("kernelgen build, whole process", statistics.median(builds), 2),
        ("constructing a 1,024-channel layer", statistics.median(constructions), 0.05),
        ("first training step ever", first, 15),
        ("first training step in a later process", statistics.median(later), 1),
    ]:
        yield {
            "cost": name,
            "ms": round(seconds * 1e3),
            "target": round(target * 1e3),
            "met": seconds < target,
        }
