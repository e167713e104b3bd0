"""Measure the graph layers on a mesh and on your data sets. Exits with 1 if a target is missed."""

import argparse
import sys
from itertools import chain
from pathlib import Path

import torch

from kernelgen.trials.measuring import hardware

from .graph_costs import build_times, preparation, scaling
from .graph_layers import Case, against_peers
from .layers import Results

TARGETS = {16: 3.0, 64: 2.0}


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="TU folders and graph files")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/graphs.json"))
    options = parser.parse_args()
    results = Results(options.json, hardware(torch.device("cpu")))
    cases = [Case.of_mesh(4), *map(Case.of_path, options.paths)]
    results.add(
        "Against the peers",
        chain.from_iterable(against_peers(case, TARGETS, torch.empty(0)) for case in cases),
    )
    results.add("Preparing", chain.from_iterable(map(preparation, cases)))
    if options.paths:
        results.add("Building", chain.from_iterable(map(build_times, cases[1:])))
    results.add("Costs for each squared degree", scaling())
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
