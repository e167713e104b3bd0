"""Groups as the docs give them, and layers of every lattice and of groups with no space."""

from functools import cache

import numpy as np
import torch

from .helpers import load_sharing_runtime
from .oracle import Generated

A, B = (5**0.5 + 1) / 4, (5**0.5 - 1) / 4
FLIPS = [np.diag(signs) for signs in ([-1, 1, 1], [1, -1, 1], [1, 1, -1])]
HALF_TURNS = [np.diag([1, -1, -1]), np.diag([-1, 1, -1])]
QUARTER_TURN = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
CYCLE, SWAP = [[0, 0, 1], [1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
FIFTH_TURN = [[B, -A, 0.5], [A, 0.5, B], [-0.5, B, A]]
SIXTH_TURN, THIRD_TURN, HEXAGON_MIRROR = [[0, -1], [1, 1]], [[-1, -1], [1, 0]], [[1, 1], [0, -1]]


def turn(n):
    c, s = np.cos(2 * np.pi / n), np.sin(2 * np.pi / n)
    return [[c, -s], [s, c]]


def _dna(g):
    return np.eye(4)[:: int(g[0, 0])]


def _grid(group, **keys):
    return {"type": "grid", "group": group, **keys}


SYMMETRIES = {  # the spec's domain, and the oracle's group
    "reversal": (_grid("D1", dims=1), Generated([[[-1]]], own={"dna": _dna})),
    "C3": (_grid("C3", lattice="hexagonal"), Generated([THIRD_TURN], True)),
    "C6": (_grid("C6", lattice="hexagonal"), Generated([SIXTH_TURN], True)),
    "D3": (_grid("D3", lattice="hexagonal"), Generated([THIRD_TURN, HEXAGON_MIRROR], True)),
    "D6": (_grid("D6", lattice="hexagonal"), Generated([SIXTH_TURN, HEXAGON_MIRROR], True)),
    "T": (_grid("T", dims=3), Generated([*HALF_TURNS, CYCLE])),
    "O": (_grid("O", dims=3), Generated([QUARTER_TURN, HALF_TURNS[1], CYCLE])),
    "Oh": (_grid("Oh", dims=3), Generated([*FLIPS, CYCLE, SWAP])),
    "C5": ({"type": "group", "group": "C5"}, Generated([turn(5)])),
    "D8": ({"type": "group", "group": "D8"}, Generated([turn(8), [[1, 0], [0, -1]]])),
    "I": ({"type": "group", "group": "I"}, Generated([*HALF_TURNS, CYCLE, FIFTH_TURN])),
}

MIXED = "trivial + vector", "pseudoscalar + vector * vector"
LAYERS = {
    "reversal": [("dna", "regular", 5), ("regular", "regular", 4), (*MIXED, 3)],
    "C3": [("regular", "regular", 3)],
    "C6": [("regular", "regular", 3), (*MIXED, 5)],
    "D3": [("trivial", "regular", 5)],
    "D6": [("regular", "regular", 3), ("vector", "vector", 7)],
    "T": [("regular", "regular", 2)],
    "O": [("regular", "regular", 3), (*MIXED, 3)],
    "Oh": [("trivial", "regular", 3), ("regular", "regular", 1)],
    "C5": [("regular", "regular", None), (*MIXED, None)],
    "D8": [("regular", "regular", None)],
    "I": [("regular", "regular", None), (*MIXED, None)],
}
CASES = [(name, number) for name, layers in LAYERS.items() for number in range(len(layers))]


def spec_of(domain, layers, **keys):
    """Take each layer as (in, out, size), and name them L0, L1, ..."""
    settings = (
        {"in": source, "out": target} | ({"size": size} if size else {})
        for source, target, size in layers
    )
    return {"domain": domain, "layers": {f"L{i}": s for i, s in enumerate(settings)}, **keys}


@cache
def package(name):
    return load_sharing_runtime(spec_of(SYMMETRIES[name][0], LAYERS[name]))


def kind_of(group, layer):
    source, target, size = layer
    return group, source, target, (size,) * len(group.generators[0]) if size else ()


def build(cls, in_fields, out_fields, **options):
    """Return a float64 layer whose bias is not zero."""
    if cls.plan.stencil:
        options.setdefault("padding", cls.plan.stencil[0] // 2 * options.get("dilation", 1))
    layer = cls(in_fields, out_fields, **{"dtype": torch.float64} | options)
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    return layer


def make(name, number, *fields, **options):
    """Return the oracle's description of a layer, and the layer."""
    cls = getattr(package(name), f"L{number}")
    return kind_of(SYMMETRIES[name][1], LAYERS[name][number]), build(cls, *fields, **options)


def sizes(kind):
    """Return odd, even and oblong sizes, as far as the lattice has them."""
    if kind[0].hexagonal:
        return [(7, 7), (9, 9)]
    return [[()], [(9,), (8,)], [(5, 5), (4, 6)], [(3, 3, 3), (4, 3, 6)]][len(kind[3])]
