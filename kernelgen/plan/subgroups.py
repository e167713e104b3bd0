"""Compute a layer as a wider one of a subgroup.

That saves less arithmetic. But its transforms are short enough for a GPU's registers, its fields
are many enough to fill a CPU's, and it can be planned whatever the size of the group.
"""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

import numpy as np

from ..algebra.exact import Number
from ..algebra.groupoids import Feature, NodeClass, Star, orbit_groupoid
from ..algebra.groups import FiniteGroup
from ..algebra.irreps import irreps
from ..algebra.named_irreps import with_names
from ..algebra.representations import Representation
from ..domains import Layer
from ..solver import Entry, Solution, solve
from .pieces import orbit_pieces, widest_piece

MOST_IN_REGISTERS = 12
"""Components of a piece, each of which is a tile of accumulators on a GPU."""

_DOUBLINGS = 3
_CANDIDATES = 24


class Folded(NamedTuple):
    """A field as `fields` of a subgroup's feature, whose channel i is component `order[i]`."""

    feature: Feature
    fields: int
    order: tuple[int, ...]


class Restricted(NamedTuple):
    """`weights` gives each of the subgroup's, by (target field, source field, weight)."""

    solution: Solution
    source: Folded
    target: Folded
    weights: dict[tuple[int, int], Number]


def restrict(solution: Solution) -> Restricted:
    """Choose the subgroup that saves most, of those whose pieces fit in registers."""
    layer = solution.layer
    star = layer.groupoid.star
    for subgroup in _subgroups(star.group):
        node = NodeClass(star.centre.name, subgroup.generators)
        moves = [star.moves[star.group.index(g)] for g in subgroup.elements]
        groupoid = orbit_groupoid(
            node,
            subgroup,
            tuple(with_names(irreps(subgroup), subgroup)),
            [[move.edge for move in row] for row in moves],
            {tap: f"tap {tap}" for tap in range(len(star.edges))},
            None,
        )
        ends = [
            Feature(f.name, {node: f.summands[star.centre]}) for f in (layer.source, layer.target)
        ]
        if max(widest_piece(end, groupoid.star) for end in ends) <= MOST_IN_REGISTERS:
            break
    source, target = (_folded(end, groupoid.star) for end in ends)
    name = f"{layer.name}.subgroup"
    inner = solve(
        Layer(
            name,
            layer.place,
            groupoid,
            source.feature,
            target.feature,
            layer.stencil,
            cells=layer.cells,
        )
    )
    return Restricted(inner, source, target, _weights(solution, inner, source, target))


def _subgroups(group: FiniteGroup) -> Iterator[FiniteGroup]:
    """Yield subgroups of order 8, 4, 2 and 1, those that save most first.

    The more elements square to 1, the smaller and the more real are the irreps. Among equals, one
    that the group lists first leaves the channels of a regular field where they are.
    """
    table = group.table
    squares, inverses = table.diagonal(), table.argmin(1)

    def merit(members: tuple[int, ...]) -> tuple[int, int, int]:
        return -int((squares[list(members)] == 0).sum()), -len(members), members[-1]

    levels = [[(0,)]]
    for _ in range(_DOUBLINGS):
        larger = set()
        for members in map(np.array, levels[-1]):
            has = np.isin(np.arange(len(group)), members)
            normalises = has[table[table[:, members], inverses[:, None]]].all(1)
            for g in np.flatnonzero(normalises & has[squares] & ~has):
                larger.add(tuple(sorted([*members.tolist(), *table[members, g].tolist()])))
        levels.append(sorted(larger, key=lambda m: (merit(m), m))[:_CANDIDATES])
    for best in sorted((level[0] for level in levels if level), key=merit):
        yield group.subgroup(group.elements[member] for member in best)


def _folded(feature: Feature, star: Star) -> Folded:
    """Split a feature into the subgroup's orbits, and deal equal ones out to several fields."""
    pieces = orbit_pieces(feature, star)
    fields = gcd(*(len(piece.uses) for piece in pieces))
    summands: list[Representation] = []
    order: list[list[int]] = [[] for _ in range(fields)]
    for piece in pieces:
        share = len(piece.uses) // fields
        summands += [piece.representation] * share
        for number, members in enumerate(piece.uses):
            order[number // share] += members
    inner = Feature(" + ".join(part.name for part in summands), {star.centre: tuple(summands)})
    return Folded(inner, fields, tuple(np.ravel(order).tolist()))


def _weights(
    outer: Solution, inner: Solution, source: Folded, target: Folded
) -> dict[tuple[int, int], Number]:
    """In reduced echelon form, each of the subgroup's weights is alone in some entry."""
    alone = {
        weight: entry
        for entry, combination in inner.kernel.items()
        for weight, value in combination.items()
        if len(combination) == 1 and value == 1
    }
    rows, columns = (np.reshape(end.order, (end.fields, -1)).tolist() for end in (target, source))
    entries = (
        Entry(tap, of_target[row], of_source[column])
        for of_target in rows
        for of_source in columns
        for _, (tap, row, column) in sorted(alone.items())
    )
    return {
        (place, weight): value
        for place, entry in enumerate(entries)
        for weight, value in outer.kernel.get(entry, {}).items()
    }
