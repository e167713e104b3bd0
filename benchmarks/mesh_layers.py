"""Measure the mesh layers and `prepare`. Exits with 1 if a target is missed."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

import torch

import kernelgen
from kernelgen.trials.measuring import hardware, race
from kernelgen.trials.meshes import time_layer
from kernelgen.trials.plain_mesh import icosphere

from .layers import PARITY, Results, Row

ORDER_2 = "0 + 1 + 2"
LAYERS = {
    "Lift": {"in": "0", "out": ORDER_2},
    "Conv": {"in": ORDER_2, "out": ORDER_2},
    "Head": {"in": ORDER_2, "out": "0"},
}
EDGES_IN_A_SECOND = 500_000

Case = tuple[str, str, int, int, int]
"""A group, a layer, its fields in and out, and the sphere's level."""

MAIN = [("SO2", "Conv", fields, fields, level) for fields in (16, 32, 64) for level in (4, 5)]
OTHERS = [
    *[("SO2", "Conv", fields, fields, 5) for fields in (4, 8)],
    ("SO2", "Conv", 16, 16, 2),
    ("SO2", "Lift", 3, 16, 5),
    ("SO2", "Head", 16, 10, 5),
    ("O2", "Conv", 32, 32, 5),
]


def package(group: str) -> ModuleType:
    """Build the layers for a group."""
    return kernelgen.load({"domain": {"type": "mesh", "group": group}, "layers": LAYERS})


def against_plain(cases: Iterable[Case], target: float, like: torch.Tensor) -> Iterator[Row]:
    """Compare a layer with rotating, multiplying and rotating back in torch."""
    for group, name, ins, outs, level in cases:
        built = package(group)
        mesh = built.prepare(*icosphere(level)).to(like)
        timing = time_layer(getattr(built, name)(ins, outs).to(like), mesh)
        training = timing.dense_training / timing.training
        yield {
            "layer": f"{group} {name} {timing.in_channels} -> {timing.out_channels}",
            "vertices": len(mesh.vertices),
            "back end": timing.backend,
            "step ms": timing.training * 1e3,
            "training": training,
            "inference": timing.dense_inference / timing.inference,
            "target": target,
            "error": f"{timing.error:.0e}",
            "met": training >= target,
        }


def preparing(like: torch.Tensor) -> Iterator[Row]:
    """Time `prepare`, and new positions on known faces. An edge counts in both directions."""
    for group in ("SO2", "O2"):
        for level in (3, 6):
            (vertices, faces), prepare = icosphere(level), package(group).prepare
            whole = partial(prepare, vertices.to(like), faces)
            steps = {"whole": whole, "moved": partial(whole().with_vertices, vertices.to(like))}
            rates = {key: 3 * len(faces) / time for key, time in race(steps, like.device).items()}
            yield {
                "group": group,
                "edges": 3 * len(faces),
                "edges/s": round(rates["whole"]),
                "with_vertices": round(rates["moved"]),
                "met": rates["moved"] > rates["whole"] >= EDGES_IN_A_SECOND,
            }


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/mesh_layers.json"))
    like = torch.empty(0)
    results = Results(parser.parse_args().json, hardware(like.device))
    results.add("Order 2", against_plain(MAIN, 3, like))
    results.add("Other layers", against_plain(OTHERS, PARITY, like))
    results.add("Preparing", preparing(like))
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
