"""Measure the icosahedral layers. Exits with 1 if a target is missed."""

import argparse
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

import kernelgen
from kernelgen.trials.icosahedral import time_layer
from kernelgen.trials.measuring import hardware

from .layers import PARITY, Results, Row

GLOBE = Path(__file__).parent.parent / "examples" / "globe.yaml"

Case = tuple[str, int, int, int, int]
"""A layer, its fields in and out, the batch and the level."""

WIDE = [("Conv", f, f, batch, level) for f in (32, 64) for batch, level in ((8, 4), (2, 5), (1, 6))]
NARROW = [
    *[("Conv", fields, fields, 8, 4) for fields in (1, 2, 4, 8, 16)],
    ("Conv", 8, 8, 1, 6),
    ("Conv", 16, 16, 32, 2),
    ("Lift", 3, 16, 8, 4),
    ("Head", 16, 10, 8, 4),
]

_MEMORY = """
import resource, sys, torch, kernelgen
layer = kernelgen.load(sys.argv[1]).Conv(8, 8)
layer(torch.randn(1, 48, 162, requires_grad=True)).sum().backward()
before, count = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, 10 * 4 ** int(sys.argv[2]) + 2
layer(torch.randn(1, 48, count, requires_grad=True)).sum().backward()
print(count, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024)
"""


def against_charts(cases: Iterable[Case], target: float, like: torch.Tensor) -> Iterator[Row]:
    """Compare a layer, in its worse layout, with conv2d on padded charts in its better one."""
    package = kernelgen.load(GLOBE)
    for name, ins, outs, batch, level in cases:
        layer = getattr(package, name)(ins, outs).to(like)
        timing = time_layer(layer, batch, level, 1 if like.is_cpu else 0.2)
        training = timing.dense_training / timing.training
        yield {
            "layer": f"{name} {timing.in_channels} -> {timing.out_channels}",
            "batch": batch,
            "level": level,
            "back end": timing.backend,
            "step ms": timing.training * 1e3,
            "training": training,
            "inference": timing.dense_inference / timing.inference,
            "target": target,
            "error": f"{timing.error:.0e}",
            "met": training >= target,
        }


def memory() -> Iterator[Row]:
    """Measure how far a first training step at 48 channels raises a new process's peak memory."""
    for level in (6, 7, 8):
        output = subprocess.check_output([sys.executable, "-c", _MEMORY, str(GLOBE), str(level)])
        count, size = map(int, output.split())
        yield {"level": level, "MiB": size >> 20, "bytes for a vertex": size // count, "met": True}


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/icosahedral.json"))
    like = torch.empty(0)
    results = Results(parser.parse_args().json, hardware(like.device))
    results.add("Memory", memory())  # first, since a child inherits its parent's peak
    results.add("Wide layers", against_charts(WIDE, 2.5, like))
    results.add("Other layers", against_charts(NARROW, PARITY, like))
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
