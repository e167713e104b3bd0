"""The equivariant maps from a product of two representations to a third, for any kind of group."""

from collections.abc import Iterator
from functools import cache
from typing import cast

from .continuous import Rotations, Smooth, smooth_maps, smooth_product
from .exact import Matrix, Number, entries, from_entries, from_images, images, kronecker, row_space
from .groups import FiniteGroup
from .intertwiners import intertwiners
from .representations import Representation, equivariant_maps, tensor_product

Moves = tuple[tuple[int, ...], ...]
"""For each generator, where it sends each member of a set."""


def couplings(
    first: Representation,
    second: Representation,
    target: Representation,
    group: FiniteGroup | Rotations,
) -> Matrix:
    """Return a basis of the maps T[target, first, second] as rows, in reduced echelon form."""
    if isinstance(group, Rotations):
        product = smooth_product("", cast(list[Smooth], [first, second]))
        return smooth_maps(product, cast(Smooth, target), group)
    if all(images(part.matrix(g)) for part in (second, target) for g in group.generators):
        return _orbit_by_orbit(first, second, target, group)
    return equivariant_maps(tensor_product("", group, [first, second]), target, group)


def _orbit_by_orbit(
    first: Representation, second: Representation, target: Representation, group: FiniteGroup
) -> Matrix:
    """The pairs of permuted components fall into orbits, and equal orbits are solved once."""
    depth, width = first.dimension, second.dimension
    matrices = [first.matrix(g) for g in group.generators]

    @cache
    def solved(moves: Moves, size: int) -> Matrix:
        return intertwiners([*zip(matrices, map(from_images, moves), strict=True)], size, depth)

    pairs = [images(kronecker(target.matrix(g), second.matrix(g))) for g in group.generators]
    found: dict[tuple[int, int], Number] = {}
    count = 0
    for members, moves in _orbits(pairs, target.dimension * width):
        basis = solved(moves, len(members))
        for (number, at), value in entries(basis).items():
            row, column = divmod(members[at // depth], width)
            found[count + number, (row * depth + at % depth) * width + column] = value
        count += basis.shape[0]
    return row_space(from_entries(found, count, target.dimension * depth * width))[0]


def _orbits(permutations: list[list[int]], size: int) -> Iterator[tuple[list[int], Moves]]:
    seen: set[int] = set()
    for start in range(size):
        if start not in seen:
            members, places = [start], {start: 0}
            for member in members:
                for image in (moved[member] for moved in permutations):
                    if places.setdefault(image, len(members)) == len(members):
                        members.append(image)
            seen.update(members)
            yield members, tuple(tuple(places[moved[m]] for m in members) for moved in permutations)
