"""Time each module of a network against the best plain torch. Exits with 1 if one is slower."""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

import kernelgen
from kernelgen.trials.measuring import hardware, race, training_step

from . import plain_layers as plain
from .layers import PARITY, Results, Row

SHAPES = (4, 32, 8, 8), (8, 128, 32, 32), (32, 512, 8, 8)
"""Inputs from those that only the overhead bounds to those that only the memory does."""

_LAYERS = {
    "Regular": {"in": "regular", "out": "trivial"},
    "Vector": {"in": "vector", "out": "vector"},
    "Gated": {"in": "trivial + trivial + vector", "out": "trivial"},
    "Half": {"in": "regular", "out": "trivial", "group": "C2"},
}
_SPEC = {
    "domain": {"type": "grid", "group": "D4"},
    "layers": {name: {**layer, "size": 1} for name, layer in _LAYERS.items()},
}


class Case(NamedTuple):
    """A module, the ways to write it in plain torch, and how many of their parameters they use."""

    name: str
    module: Any
    ways: list[plain.Way]
    parameters: int = 0


def cases(channels: int) -> Iterator[Case]:
    """Yield each module on a D4 grid."""
    own, by_field = kernelgen.load(_SPEC), plain.by_field
    regular, vector = own.Regular(channels // 8, 1).in_type, own.Vector(channels // 2, 1).in_type
    yield Case("BatchNorm", own.BatchNorm(regular), [plain.batch_norm], 2)
    layer_norms = [plain.layer_norm, *by_field(plain.spelled_layer_norm)]
    yield Case("LayerNorm", own.LayerNorm(regular), layer_norms, 2)
    yield Case("GroupNorm", own.GroupNorm(regular, 2), [plain.group_norm], 2)
    yield Case("BatchNorm, vectors", own.BatchNorm(vector), by_field(plain.vector_batch_norm), 1)
    yield Case("LayerNorm, vectors", own.LayerNorm(vector), by_field(plain.vector_layer_norm), 1)
    yield Case("GroupNorm, vectors", own.GroupNorm(vector, 2), [plain.vector_group_norm], 1)
    yield Case("Gate", own.Gate(own.Gated(channels // 4, 1).in_type), by_field(plain.gate))
    yield Case("NormNonlinearity", own.NormNonlinearity(vector), by_field(plain.norm_relu), 1)
    yield Case("FieldDropout", own.FieldDropout(regular), [plain.dropout])
    maxima = by_field(lambda v, axis, *_: v.amax(axis, keepdim=True))
    yield Case("GroupPool", own.GroupPool(regular), maxima)
    yield Case("GroupPool, norm", own.GroupPool(vector, "norm"), by_field(plain.lengths))
    yield Case("MaxPool 2", own.MaxPool(regular), plain.shared_maxima(2, 0))
    yield Case("MaxPool 3", own.MaxPool(regular, 3, 2, 1), plain.shared_maxima(4, 1))
    yield Case("AvgPool 2", own.AvgPool(regular), [lambda x, *_: F.avg_pool2d(x, 2)])
    yield Case("AvgPool 3", own.AvgPool(regular, 3, 2, 1), plain.off_grid_averages())
    means: list[plain.Way] = [
        lambda x, *_: F.adaptive_avg_pool2d(x, 1),
        lambda x, *_: x.mean((2, 3), keepdim=True),
    ]
    yield Case("GlobalPool", own.GlobalPool(regular), means)
    for mode in ("nearest", "bilinear"):
        way: Any = lambda x, *_, mode=mode: F.interpolate(x, scale_factor=2, mode=mode)  # noqa: E731
        yield Case(f"Upsample, {mode}", own.Upsample(regular, 2, mode), [way])
    order = torch.arange(channels).view(-1, 2, 2).mT.flatten()
    reorderings: list[plain.Way] = [
        lambda x, *_: x[:, order.to(x.device)],
        lambda x, *_: torch.unflatten(x, 1, (-1, 2, 2)).transpose(2, 3).flatten(1, 3),
    ]
    yield Case("Restrict", own.Restrict(regular, own.Half), reorderings)


def against_plain_torch(like: torch.Tensor, seconds: float, only: str) -> Iterator[Row]:
    """Compare training steps in each layout with the fastest way to write the same function."""
    for shape in SHAPES:
        x = torch.randn(shape).to(like)
        for case, channels_last in product(cases(shape[1]), (False, True)):
            if only in case.name:
                fields = case.module.in_type.fields
                first = "bias" if case.name == "NormNonlinearity" else "weight"
                learnt = [first, "bias"][: case.parameters]
                peers = [plain.Plain(way, fields, learnt).to(like) for way in case.ways]
                yield _compared(case.name, case.module.to(like), peers, x, channels_last, seconds)


def against_batch_norm(like: torch.Tensor, seconds: float) -> Iterator[Row]:
    """Compare the norm of regular fields with the one that a dense network has in its place."""
    for shape, channels_last in product(SHAPES[1:], (False, True)):
        ours, peer = next(cases(shape[1])).module.to(like), nn.BatchNorm2d(shape[1]).to(like)
        yield _compared(
            "BatchNorm", ours, [peer], torch.randn(shape).to(like), channels_last, seconds
        )


def _compared(
    name: str, ours: nn.Module, peers: list[Any], x: torch.Tensor, last: bool, seconds: float
) -> Row:
    steps = {module: training_step(module, x, last) for module in (ours, *peers)}
    own, *others = race(steps, x.device, seconds).values()
    return {
        "module": name,
        "input": "x".join(map(str, x.shape)) + " last" * last,
        "step ms": own * 1e3,
        "training": min(others) / own,
        "met": min(others) / own >= PARITY,
    }


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/network_layers.json"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each row")
    parser.add_argument("--only", default="", help="part of a module's name")
    options = parser.parse_args()
    like = torch.empty(0, device=options.device)
    results = Results(options.json, hardware(like.device))
    results.add("Against plain torch", against_plain_torch(like, options.seconds, options.only))
    if options.only in "BatchNorm":
        results.add("Against nn.BatchNorm2d", against_batch_norm(like, options.seconds))
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
