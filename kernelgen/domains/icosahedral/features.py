"""Features on the icosahedral grid: what a flat node carries, and what a corner does.

A permutation feature keeps its subgroup's kind at a corner, and is filled up with trivial
components. An irrep keeps its frequency. No fivefold one has frequency 3, so that is zero there.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from sympy import QQ, cos, pi, sin

from ...algebra.exact import Matrix, Number, block_diagonal, from_entries, from_rows
from ...algebra.groupoids import Feature
from ...algebra.groups import FiniteGroup
from ...algebra.number_fields import in_one_field
from ...algebra.representations import Representation, cosets, quotient, tabulated, trivial
from .groupoid import Node, Nodes

_IRREPS = {  # frequency, and the sign of the mirror
    False: {"A": (0, 1), "B": (3, 1), "E1": (1, 1), "E2": (2, 1)},
    True: {"A1": (0, 1), "A2": (0, -1), "B1": (3, 1), "B2": (3, -1), "E1": (1, 1), "E2": (2, 1)},
}
_ALIASES = {"trivial": (0, 1), "vector": (1, 1), "pseudoscalar": (0, -1)}

_SUBGROUPS = {  # the order of the rotations, and the k of a mirror r^k m
    "regular": (1, None),
    **{f"quotient(C{order})": (order, None) for order in (2, 3, 6)},
    **{f"quotient(D{order})": (order, 0) for order in (1, 2, 3)},
    **{f"quotient(D{order}_face)": (order, 1) for order in (1, 3)},
}


@dataclass(frozen=True, eq=False)
class CorneredFeature(Feature):
    """`live` lists the components that a corner has.

    `crossings` carry a field along an edge to a corner and from one, as pooling and upsampling do.
    """

    live: tuple[int, ...]
    crossings: tuple[Matrix, Matrix]


class _Summand(NamedTuple):
    """The crossings are of the flat size, with zeros for what a corner lacks."""

    flat: Representation
    corner: tuple[Representation, ...]
    crossings: tuple[Matrix, Matrix]


class Features:
    """The features of one group, each made when it is first named."""

    def __init__(self, nodes: Nodes, live_corners: bool) -> None:
        self._nodes, self._live_corners = nodes, live_corners
        self._harmonics = _ALIASES | _IRREPS[bool(nodes.flat.mirrors)]
        quotients = [name for name, (_, k) in _SUBGROUPS.items() if k is None or nodes.flat.mirrors]
        self.names = ["trivial", *quotients, *list(self._harmonics)[1:]]
        self._summand = cache(self._make)

    def dimension(self, name: str) -> int:
        """Return a summand's number of components."""
        return self._summand(name).flat.dimension

    def sum(self, names: Sequence[str]) -> CorneredFeature:
        """Return a direct sum."""
        parts = [self._summand(name) for name in names]
        lives = [bool(part.corner) for part in parts for _ in range(part.flat.dimension)]
        summands = {
            self._nodes.flat.kind: tuple(part.flat for part in parts),
            self._nodes.corner.kind: tuple(piece for part in parts for piece in part.corner),
        }
        to, back = (block_diagonal(part.crossings[way] for part in parts) for way in range(2))
        live = tuple(component for component, is_live in enumerate(lives) if is_live)
        return CorneredFeature(" + ".join(names), summands, live, (to, back))

    def _make(self, name: str) -> _Summand:
        if name in _SUBGROUPS:
            summand = _quotient(name, self._nodes, *_SUBGROUPS[name])
        else:
            summand = _harmonic(name, self._nodes, *self._harmonics[name])
        if self._live_corners and summand.corner:
            return summand
        nothing = from_entries({}, summand.flat.dimension, summand.flat.dimension)
        return _Summand(summand.flat, (), (nothing, nothing))


@cache
def _angles(sides: int) -> list[tuple[Number, Number]]:
    """Return the cosine and the sine of each turn, exactly."""
    numbers = in_one_field([f(2 * pi * k / sides) for k in range(sides) for f in (cos, sin)])
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _harmonic(name: str, nodes: Nodes, frequency: int, sign: int) -> _Summand:
    def at(node: Node) -> Representation:
        matrices = []
        for k, b in map(node.parts, node.group.elements):
            if frequency % 3:
                c, s = _angles(node.sides)[frequency * k % node.sides]
                matrices.append(from_rows([[c, s if b else -s], [s, -c if b else c]]))
            else:
                matrices.append(from_rows([[(-1) ** (frequency * k) * sign**b]]))
        return tabulated(name, node.group, matrices)

    flat = at(nodes.flat)
    # The two ends of an edge face each other, so parallel transport is a half turn.
    half_turn = flat.matrix(nodes.flat.group.elements[3])
    return _Summand(flat, () if frequency == 3 else (at(nodes.corner),), (half_turn, half_turn))


def _subgroup(node: Node, rotations: int, mirror: int | None) -> FiniteGroup:
    group = node.group
    turn = group.elements[node.sides // rotations % node.sides]
    return group.subgroup(
        [turn, *(() if mirror is None else [group.elements[node.sides + mirror]])]
    )


def _quotient(name: str, nodes: Nodes, rotations: int, mirror: int | None) -> _Summand:
    flat, corner, _ = nodes
    groups = (
        (flat.group, _subgroup(flat, rotations, mirror)),
        (corner.group, _subgroup(corner, 5 if rotations > 1 else 1, mirror)),
    )
    whole, part = (quotient(name, *pair) for pair in groups)
    at_flat, at_corner = (cosets(*pair).tolist() for pair in groups)
    # Directions correspond by their angle to the edge's way out from the corner.
    pairs = Counter(
        (at_corner[k % 5 + 5 * b], at_flat[(k + 3) % 6 + 6 * b])
        for k, b in product(range(-2, 3), range(1 + len(flat.mirrors)))
    )
    swapped = Counter({pair[::-1]: count for pair, count in pairs.items()})
    fillers = (trivial(),) * (whole.dimension - part.dimension)
    crossings = _averages(pairs, whole.dimension), _averages(swapped, whole.dimension)
    return _Summand(whole, (part, *fillers), crossings)


def _averages(counts: Counter[tuple[int, int]], size: int) -> Matrix:
    """Average over each row's partners, or over everything if it has none. Constants stay so."""
    rows = [[counts[i, j] for j in range(size)] for i in range(size)]
    rows = [row if any(row) else [1] * size for row in rows]
    return from_rows([[QQ(count, sum(row)) for count in row] for row in rows])
