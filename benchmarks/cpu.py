"""Measure the CPU targets. Exits with 1 if one is missed."""

import argparse
import sys
from pathlib import Path

import torch

from kernelgen.trials.measuring import hardware

from .layers import Results, against_conv2d, against_expansion
from .startup import startup_costs

TARGETS = {64: 1.3, 128: 2.0, 256: 2.5, 512: 3.0}


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/cpu.json"))
    parser.add_argument("--shapes", type=int, default=60, help="how many random shapes to try")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    like = torch.empty(0)
    results = Results(options.json, hardware(like.device))
    results.add("Against conv2d", against_conv2d(TARGETS, [(8, 32), (32, 14), (2, 56)], like))
    results.add(
        "Against expanding the filter", against_expansion(options.shapes, options.seed, like)
    )
    results.add("Start-up", startup_costs())
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
