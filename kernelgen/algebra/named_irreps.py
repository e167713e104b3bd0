"""The irreps of the named groups of the line, the plane and space, in bases that never change.

Each is a carrier, such as the vector or its last two components, times a sign.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

import numpy as np

from .exact import (
    Matrix,
    entries,
    from_entries,
    from_images,
    from_rows,
    identity,
    scaled,
    to_array,
    to_float,
    trace,
)
from .groups import FiniteGroup
from .representations import Representation, broken_relations, generated, quotient

_LETTERS = {2: "E", 3: "T", 4: "G", 5: "H"}

Matrices = list[Matrix]
"""A representation, as its matrices for the generators."""


def named_irreps(
    group: FiniteGroup, principal: Sequence[Matrix], numbering: Sequence[Matrix]
) -> list[Representation]:
    """Return one irrep of each kind, sorted by name. `NamedGroup` explains the arguments."""
    signs = [
        choice
        for choice in product((1, -1), repeat=len(group.generators))
        if not any(broken_relations(group, [from_rows([[sign]]) for sign in choice]))
    ]
    found: dict[bytes, Representation] = {}
    for (size, carrier), choice in product(_carriers(group), signs):
        if size == group.dimension == 2 and -1 in choice:
            continue  # every frequency is a carrier
        matrices = [scaled(matrix, sign) for matrix, sign in zip(carrier, choice, strict=True)]
        characters = _characters(group, size, matrices)
        squares = characters[group.table.diagonal()].mean()
        # A real irrep has one equivariant map and one invariant form. A complex one has 2 and 0.
        if (round((characters**2).mean()), round(squares)) in ((1, 1), (2, 0)):
            key = (characters.round(6) + 0).tobytes()
            found.setdefault(key, generated("", size, group, matrices))
    return with_names(list(found.values()), group, principal, numbering)


def with_names(
    irreps: Sequence[Representation],
    group: FiniteGroup,
    principal: Sequence[Matrix] = (),
    numbering: Sequence[Matrix] = (),
) -> list[Representation]:
    """Give irreps their Mulliken symbols, and sort them by those."""
    inversion = -identity(group.dimension)
    has_parity = group.dimension == 3 and inversion in group

    def characters(irrep: Representation, elements: Sequence[Matrix]) -> list[float]:
        return [to_float(trace(irrep.matrix(g))) for g in elements]

    def kind(irrep: Representation) -> tuple[str, str]:
        size = irrep.dimension
        letter = "AB"[-1 in characters(irrep, principal)] if size == 1 else _LETTERS.get(size)
        parity = "gu"[characters(irrep, [inversion])[0] < 0] if has_parity else ""
        return letter or f"R{size}_", parity

    named = []
    for (letter, parity), run in groupby(sorted(irreps, key=kind), kind):
        alike = sorted(run, key=lambda irrep: [-x for x in characters(irrep, numbering)])
        digits = map(str, range(1, len(alike) + 1)) if len(alike) > 1 else [""]
        named += [replace(i, name=letter + d + parity) for i, d in zip(alike, digits, strict=True)]
    return sorted(named, key=lambda irrep: irrep.name)


def _characters(group: FiniteGroup, size: int, matrices: Matrices) -> np.ndarray:
    floats = [to_array(matrix) for matrix in matrices]
    every = np.tile(np.eye(size), (len(group), 1, 1))
    for element, (generator, earlier) in group.tree.items():
        every[element] = floats[generator] @ every[earlier]
    characters: np.ndarray = every.trace(0, 1, 2)
    return characters


def _carriers(group: FiniteGroup) -> Iterator[tuple[int, Matrices]]:
    """Yield representations and their sizes. Not all are irreducible."""

    def through(matrix: Callable[[Matrix], Matrix]) -> Matrices:
        return [matrix(g) for g in group.generators]

    yield 1, through(lambda _: identity(1))
    if group.dimension == 2:  # each frequency, with the mirror as it is
        for k in range(1, len(group) // 2 + 1):
            yield 2, [g**k if to_float(g.det()) > 0 else g for g in group.generators]
    if group.dimension != 3:
        return
    yield 3, list(group.generators)
    if all(g.nnz() == 3 for g in group.generators):
        if all((0, 0) in entries(g) for g in group.generators):
            yield 2, through(lambda g: g[1:, 1:])
        else:  # the order of the axes
            yield 2, through(lambda g: _sum_free(_pattern(g)))
        return
    # The icosahedron: its conjugate, and the orders of its five cubes and of its six diagonals.
    yield 3, through(_conjugate)
    rotations = [g for g in group.elements if to_float(g.det()) > 0]
    inversion = [g for g in [-identity(3)] if g in group]
    fivefold = group.generators[-1]
    cube = [g for g in rotations if g.nnz() == 3]
    diagonal = [g for g in rotations if g * fivefold in (fivefold * g, fivefold**4 * g)]
    for members in (cube, diagonal):
        places = quotient("", group, group.subgroup(members + inversion))
        yield places.dimension - 1, [_sum_free(places.matrix(g)) for g in group.generators]


def _pattern(matrix: Matrix) -> Matrix:
    return from_images([row for row, _ in sorted(entries(matrix), key=lambda at: at[1])])


def _sum_free(permutation: Matrix) -> Matrix:
    """Act on lists that sum to zero, each given by all its entries but the last."""
    size = permutation.shape[0] - 1
    last = from_entries({(size, j): -1 for j in range(size)}, size + 1, size)
    return (permutation * (identity(size + 1)[:, :size] + last))[:size, :]


def _conjugate(matrix: Matrix) -> Matrix:
    """Change the sign of sqrt(5) in a symmetry of the icosahedron: +-cos(36) and -+cos(72) swap."""
    found = entries(matrix)
    if len(found) == 3:
        return matrix
    small, half, large = sorted(
        {x if to_float(x) > 0 else -x for x in found.values()}, key=to_float
    )
    swaps = {large: -small, -large: small, small: -large, -small: large, half: half, -half: -half}
    return from_entries({at: swaps[x] for at, x in found.items()}, 3, 3)
