"""The groups that a spec can name. Their generators, in this order, are part of the spec format.

Where it can, a list starts with the generators of a subgroup whose transform is cheap. A regular
field is then a run of that subgroup's regular fields, and no channel has to move (plan/subgroups).
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sympy import cos, pi, sin, sqrt

Rows = tuple[tuple[Any, ...], ...]
"""A matrix of whole numbers or sympy expressions."""


class NamedGroup(NamedTuple):
    """Generators by their letters, and the elements by which the irreps are named.

    A one-dimensional irrep is B if any of `principal` changes its sign, and otherwise A. Irreps
    that would share a name are numbered by falling character on `numbering`.
    """

    dimension: int
    generators: Mapping[str, Rows]
    principal: tuple[Rows, ...] = ()
    numbering: tuple[Rows, ...] = ()
    names_irreps: bool = True


def _planar(turn: Rows | None, mirror: Rows | None = None) -> NamedGroup:
    generators = {letter: g for letter, g in (("r", turn), ("m", mirror)) if g}
    return NamedGroup(2, generators, (turn,) if turn else (), tuple(generators.values())[::-1])


LINE = {"C1": NamedGroup(1, {}), "D1": NamedGroup(1, {"m": ((-1,),)}, (), (((-1,),),))}

# Matrices act on (row, column) offsets.
_QUARTER_TURN = (0, -1), (1, 0)  # torch.rot90 on the last two axes
_HALF_TURN = (-1, 0), (0, -1)
_LEFT_RIGHT = (1, 0), (0, -1)
_DIAGONAL = (0, 1), (1, 0)

SQUARE = {
    "C1": _planar(None),
    "C2": _planar(_HALF_TURN),
    "C4": _planar(_QUARTER_TURN),
    "D1": _planar(None, _LEFT_RIGHT),
    "D1_updown": _planar(None, ((-1, 0), (0, 1))),
    "D1_diagonal": _planar(None, _DIAGONAL),
    "D1_antidiagonal": _planar(None, ((0, -1), (-1, 0))),
    "D2": _planar(_HALF_TURN, _LEFT_RIGHT),
    "D2_diagonal": _planar(_HALF_TURN, _DIAGONAL),
    "D4": _planar(_QUARTER_TURN, _LEFT_RIGHT),
}

# In axial coordinates, a pixel's neighbours are (1, 0), (0, 1), (-1, 1) and their opposites.
_SIXTH_TURN = (0, -1), (1, 1)
_THIRD_TURN = (-1, -1), (1, 0)
_THROUGH_A_NEIGHBOUR = (1, 1), (0, -1)

HEXAGONAL = {
    "C1": _planar(None),
    "C2": _planar(_HALF_TURN),
    "C3": _planar(_THIRD_TURN),
    "C6": _planar(_SIXTH_TURN),
    "D1": _planar(None, _THROUGH_A_NEIGHBOUR),
    "D1_diagonal": _planar(None, _DIAGONAL),
    "D2": _planar(_HALF_TURN, _THROUGH_A_NEIGHBOUR),
    "D3": _planar(_THIRD_TURN, _THROUGH_A_NEIGHBOUR),
    "D3_diagonal": _planar(_THIRD_TURN, _DIAGONAL),
    "D6": _planar(_SIXTH_TURN, _THROUGH_A_NEIGHBOUR),
}

# Matrices act on (depth, row, column) offsets, and the principal axis is the depth.
_A, _B = (sqrt(5) + 1) / 4, (sqrt(5) - 1) / 4
_HALF = _A - _B
IN_SPACE: dict[str, Rows] = {
    "r": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "s": ((-1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "h0": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "h1": ((-1, 0, 0), (0, 1, 0), (0, 0, -1)),
    "m0": ((-1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "m1": ((1, 0, 0), (0, -1, 0), (0, 0, 1)),
    "m2": ((1, 0, 0), (0, 1, 0), (0, 0, -1)),
    "d": ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "e": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "c": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "i": ((-1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "f": ((_B, -_A, _HALF), (_A, _HALF, _B), (-_HALF, _B, _A)),
}


def _spatial(generators: str, principal: str = "", numbering: str = "") -> NamedGroup:
    first, second = (
        tuple(IN_SPACE[letter] for letter in text.split()) for text in (principal, numbering)
    )
    return NamedGroup(3, {letter: IN_SPACE[letter] for letter in generators.split()}, first, second)


CUBIC = {
    "C1": _spatial(""),
    "Ci": _spatial("i"),
    "Cs": _spatial("m0", "", "m0"),
    "C2": _spatial("h0", "h0"),
    "C2h": _spatial("h0 i", "h0"),
    "C2v": _spatial("h0 m2", "h0", "m2"),
    "D2": _spatial("h0 h1", "h0 h1", "h0 h1"),
    "D2h": _spatial("m0 m1 m2", "h0 h1", "h0 h1"),
    "C4": _spatial("r", "r"),
    "S4": _spatial("s", "s"),
    "C4h": _spatial("r i", "r"),
    "C4v": _spatial("r m2", "r", "m2"),
    "D2d": _spatial("s h1", "s", "h1"),
    "D4": _spatial("r h1", "r", "h1"),
    "D4h": _spatial("m0 m1 m2 r", "r", "h1"),
    "C3": _spatial("c"),
    "S6": _spatial("c i"),
    "C3v": _spatial("c d", "", "d"),
    "D3": _spatial("c e", "", "e"),
    "D3d": _spatial("c e i", "", "e"),
    "T": _spatial("h0 h1 c"),
    "Th": _spatial("m0 m1 m2 c"),
    "Td": _spatial("s h1 c", "", "s"),
    "O": _spatial("r h1 c", "", "r"),
    "Oh": _spatial("m0 m1 m2 c d", "", "r"),
}

POLYHEDRAL = {name: CUBIC[name] for name in ("T", "Th", "Td", "O", "Oh")} | {
    "I": _spatial("h0 h1 c f", "", "f"),
    "Ih": _spatial("m0 m1 m2 c f", "", "f"),
}


def of_a_family(name: str) -> NamedGroup | None:
    """Return Cn or Dn in the plane, or the symmetric Sn or alternating An on n components."""
    match = re.fullmatch(r"([CDSA])([1-9][0-9]?)", name)
    if not match:
        return None
    family, n = match[1], int(match[2])
    if family in "CD":
        c, s = cos(2 * pi / n), sin(2 * pi / n)
        return _planar(((c, -s), (s, c)) if n > 1 else None, _LEFT_RIGHT if family == "D" else None)

    def cycle(*members: int) -> Rows:
        moves = dict(zip(members, members[1:] + members[:1], strict=True))
        return tuple(tuple(int(moves.get(j, j) == i) for j in range(n)) for i in range(n))

    # An even permutation of an even number of components leaves one out of its longest cycle.
    short, first = (2, 0) if family == "S" else (3, 1 - n % 2)
    cycles = [cycle(*range(short)), cycle(*range(first, n))][: max(n - short + 1, 0)]
    return NamedGroup(n, dict(zip("ab", cycles, strict=False)), names_irreps=False)
