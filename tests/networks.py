"""Field types of every lattice, and each module of a network on them."""

from functools import cache

import numpy as np
import torch
from torch import nn

from . import oracle
from .helpers import error, load_sharing_runtime
from .lattices import SYMMETRIES, spec_of, turn

EXACT = 1e-12
SKEW = np.array([[1, 2, 0], [0, 1, -1], [0, 0, 1]])


def _skewed(g):
    """A swap of two axes and a fixed one, in a basis that leaves no invariants orthogonal."""
    swap = np.eye(3)[[1, 0, 2]] if np.linalg.det(g) < 0 else np.eye(3)
    return (SKEW @ swap @ np.linalg.inv(SKEW)).round().astype(int)


def _with_skewed(domain, group):
    return domain, oracle.Generated(group.generators, group.hexagonal, {"skewed": _skewed})


SQUARE = oracle.Generated([oracle.TURN, oracle.LEFT_RIGHT])
SPACES = {
    "line": _with_skewed(*SYMMETRIES["reversal"]),
    "square": _with_skewed({"type": "grid", "group": "D4"}, SQUARE),
    "hexagonal": _with_skewed(*SYMMETRIES["D6"]),
    "cubic": _with_skewed(*SYMMETRIES["T"]),
    "group": _with_skewed(
        {"type": "group", "group": "D3"}, oracle.Generated([turn(3), oracle.LEFT_RIGHT])
    ),
}
SIZES = {
    "line": [(7,), (8,)],
    "square": [(5, 5), (6, 7), (4, 4)],
    "hexagonal": [(5, 5), (7, 7)],
    "cubic": [(3, 4, 5)],
    "group": [()],
}
GRIDS = [space for space in SPACES if space != "group"]
PERMUTED, MIXED = "trivial + regular", "trivial + vector + vector + skewed"
GATED = "trivial + trivial + vector + vector + trivial + trivial + vector * skewed"
UNGATED = "trivial + vector + vector + vector * skewed"
FEATURES = ["regular", PERMUTED, "vector", MIXED, GATED]


@cache
def package(space):
    domain, group = SPACES[space]
    layers = [(f, f if f == "vector" else "trivial", space != "group" and 1) for f in FEATURES]
    features = {"skewed": [_skewed(np.array(g)).tolist() for g in group.generators]}
    return load_sharing_runtime(spec_of(domain, layers, features=features))


def field_type(space, feature, fields=2, **options):
    return getattr(package(space), f"L{FEATURES.index(feature)}")(fields, 1, **options).in_type


def noise(kind, size, channels_last=False, batch=3):
    """Return channels with means of their own."""
    x = torch.randn(batch, *size, kind.size, dtype=torch.float64) + torch.randn(kind.size)
    return x.movedim(-1, 1) if channels_last else x.movedim(-1, 1).contiguous()


def scrambled(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module.double()


def modules(space):
    """Yield the features of the input and the output, and a module, for all that a space has."""
    own = package(space)
    for feature in ("regular", PERMUTED, "vector", MIXED):
        kind, is_permuted = field_type(space, feature), feature in ("regular", PERMUTED)
        same = [own.BatchNorm(kind), own.LayerNorm(kind), own.GroupNorm(kind, 2)]
        same += [own.NormNonlinearity(kind, torch.tanh), own.FieldDropout(kind)]
        if space != "group" and feature in ("regular", MIXED):
            pools = [own.AvgPool, own.MaxPool][: 1 + is_permuted]
            same += [pool(kind, *settings) for pool in pools for settings in [(), (3, 2, 1)]]
            same += [own.Upsample(kind, mode=mode) for mode in ("nearest", "linear")]
            same += [own.GlobalPool(kind, how) for how in ("mean", "sum", "max")[: 2 + is_permuted]]
        yield from ((feature, feature, scrambled(module)) for module in same)
        for reduce in ("norm", "max", "mean")[: 1 + 2 * is_permuted]:
            yield feature, "trivial", own.GroupPool(kind, reduce)
    yield GATED, UNGATED, own.Gate(field_type(space, GATED))


def seeded(module, x):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return module(x)


def asymmetry(group, source, target, function, x):
    y = seeded(function, x)
    errors = [
        error(
            seeded(function, oracle.transform(group, source, x, g)),
            oracle.transform(group, target, y, g),
        )
        for g in map(np.array, group.generators)
    ]
    return torch.tensor(errors).max()


def metric(group, feature):
    matrices = [oracle.representation(group, feature, g) for g in oracle.elements(group)]
    return torch.tensor(np.mean([m.T @ m for m in matrices], 0))
