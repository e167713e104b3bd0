"""The groups that a square or cubic grid has only in part, and the parts that it has."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....algebra.continuous import Rotations
from ....algebra.exact import entries, from_entries
from ....algebra.groups import FiniteGroup
from ....algebra.named_groups import CUBIC, SQUARE
from ....spec import Value
from ....spec.values import quoted
from ...numbers import Numbers
from ...symmetries import Declaration, Groups, Symmetry

TURNS = *range(1, 17), 18, 20, 24
"""The n of Cn and Dn. The sines of any other lie in a field where solving takes minutes."""

Whole = Symmetry | Rotations

GRIDS = {2: Groups(SQUARE), 3: Groups(CUBIC)}
FINITE = {2: Groups(SQUARE, "CD"), 3: Groups(CUBIC)}


def continuous(word: str) -> Rotations | None:
    """Read SO2, O(3) and the like."""
    match = re.fullmatch(r"(S?)O(?:([23])|\(([23])\))", word.upper().replace(" ", ""))
    return Rotations(int(match[2] or match[3]), not match[1]) if match else None


def is_steerable(word: str, axes: int) -> bool:
    """Tell whether a group has rotations that a square or cubic grid lacks."""
    is_finite = axes == 2 and re.fullmatch(r"[CD][1-9][0-9]{0,8}", word.upper())
    return bool(continuous(word) or (is_finite and not GRIDS[2].find(word)))


def read_rotations(value: Value, axes: int) -> Rotations | None:
    """Read a group if it is continuous."""
    group = continuous(value.text())
    if group and group.dimension != axes:
        value.fail(
            f"{quoted(value.text())} does not act on a grid with {axes} axes. "
            f"It needs 'dims: {group.dimension}'."
        )
    return group


def read_finite(value: Value, axes: int) -> Declaration:
    """Read the name of a finite group."""
    match = re.fullmatch(r"[CD]([0-9]{1,9})", value.text().upper())
    if match and int(match[1]) not in TURNS:
        value.fail(
            f"found {quoted(value.text())}. The limit on Cn and Dn is n up to 16, or 18, 20 "
            "or 24. Beyond it, use SO2 or O2."
        )
    name, named = FINITE[axes].read(value)
    return Declaration(value, name, named, named.generators, FINITE[axes])


def has(whole: Whole, rows: Sequence[Sequence[Any]]) -> bool:
    """Tell whether an orthogonal matrix is in a group."""
    if isinstance(whole, Symmetry):
        return whole.group.nearest(rows) is not None
    return whole.has_mirrors or bool(np.linalg.det(np.array(rows, float)) > 0)


def exact_part(whole: Whole, axes: int, place: Value) -> Symmetry:
    """Return the subgroup that maps the grid to itself. No group is listed before its subgroups."""
    groups = GRIDS[axes]
    if isinstance(whole, Symmetry) and np.isin(whole.group.floats, (-1, 0, 1)).all():
        group = whole.group  # keep its name and its order, but leave its number field
        generators = [from_entries(entries(g), axes, axes) for g in group.generators]
        rational = FiniteGroup(generators, axes, group.name, group.letters)
        return Symmetry(rational, whole.named, groups, whole.numbers)
    name, named = next(
        (name, named)
        for name, named in reversed(list(groups.table.items()))
        if all(has(whole, rows) for rows in named.generators.values())
    )
    return Declaration(place, name, named, named.generators, groups).symmetry(Numbers(()))


def polar_part(exact: Symmetry) -> Symmetry:
    """Keep the elements under which every harmonic only moves and changes sign.

    In space they are those that keep the polar axis. So no square root enters a program.
    """
    group = exact.group
    if group.dimension == 2:
        return exact
    members = (g for g in group.elements if (1, 1) in entries(g))
    return Symmetry(group.subgroup(members), None, exact.groups, exact.numbers)
