"""Representations: how a feature's components move with the symmetry."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from math import prod

import numpy as np
from numpy.typing import NDArray

from .exact import (
    Matrix,
    block_diagonal,
    from_images,
    from_rows,
    identity,
    kronecker,
)
from .groups import FiniteGroup
from .intertwiners import intertwiners


@dataclass(frozen=True, eq=False)
class Representation:
    """A function from group elements to matrices that respects products.

    A tensor product lists its `factors`, which are far smaller than its own matrices.
    """

    name: str
    dimension: int
    matrix: Callable[[Matrix], Matrix]
    factors: tuple["Representation", ...] = ()


def tabulated(name: str, group: FiniteGroup, matrices: Sequence[Matrix]) -> Representation:
    """Return the representation that has these matrices for `group.elements`."""
    return Representation(name, matrices[0].shape[0], lambda g: matrices[group.index(g)])


def remembered(
    name: str, dimension: int, group: FiniteGroup, matrix: Callable[[int], Matrix]
) -> Representation:
    """Return a representation that asks at most once for the matrix of each element's place."""
    known = cache(matrix)
    return Representation(name, dimension, lambda g: known(group.index(g)))


def generated(
    name: str, dimension: int, group: FiniteGroup, matrices: Sequence[Matrix]
) -> Representation:
    """Return the representation that has these matrices for the generators, if there is one."""
    known = {0: identity(dimension)}

    def matrix(element: int) -> Matrix:
        path = []
        while element not in known:
            path.append(element)
            element = group.tree[element][1]
        for element in reversed(path):
            generator, earlier = group.tree[element]
            known[element] = matrices[generator] * known[earlier]
        return known[element]

    return remembered(name, dimension, group, matrix)


def broken_relations(
    group: FiniteGroup, matrices: Sequence[Matrix]
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield words that are equal in the group and not in these matrices, short ones first."""
    if matrices:
        candidate = generated("", matrices[0].shape[0], group, matrices)
        for earlier in (0, *group.tree):
            for generator, products in enumerate(group.steps):
                found = matrices[generator] * candidate.matrix(group.elements[earlier])
                if not (found - candidate.matrix(group.elements[products[earlier]])).is_zero_matrix:
                    yield [generator, *group.word(earlier)], group.word(products[earlier])


def trivial() -> Representation:
    """Return the representation that no element changes."""
    return Representation("trivial", 1, lambda _: identity(1))


def vector(dimension: int) -> Representation:
    """Return the representation in which each element is its own matrix."""
    return Representation("vector", dimension, lambda g: g)


def pseudoscalar(group: FiniteGroup) -> Representation:
    """Return the representation that changes sign under mirrors."""
    return generated("pseudoscalar", 1, group, [from_rows([[g.det()]]) for g in group.generators])


def cosets(group: FiniteGroup, subgroup: FiniteGroup) -> NDArray[np.int64]:
    """Number each element's coset gH, in the order of the cosets' first elements."""
    firsts = group.table[:, [group.index(h) for h in subgroup.elements]].min(1)
    return np.unique(firsts, return_inverse=True)[1]


def quotient(name: str, group: FiniteGroup, subgroup: FiniteGroup) -> Representation:
    """Return the representation with a component for each coset hH, which g moves to ghH."""
    numbers = cosets(group, subgroup)
    firsts = np.unique(numbers, return_index=True)[1]
    return remembered(
        name, len(firsts), group, lambda g: from_images(numbers[group.table[g, firsts]].tolist())
    )


def regular(group: FiniteGroup) -> Representation:
    """Return the representation with a component for each element h, which g moves to gh."""
    return quotient("regular", group, group.subgroup(()))


def direct_sum(name: str, summands: Sequence[Representation]) -> Representation:
    """Return the representation on the components of each summand in turn."""
    if len(summands) == 1:
        return replace(summands[0], name=name)
    size = sum(part.dimension for part in summands)
    return Representation(name, size, lambda g: block_diagonal(p.matrix(g) for p in summands))


def tensor_product(
    name: str, group: FiniteGroup, factors: Sequence[Representation]
) -> Representation:
    """Return the representation on arrays with an axis for each factor, read row by row."""

    def matrix(element: int) -> Matrix:
        return reduce(kronecker, [part.matrix(group.elements[element]) for part in factors])

    size = prod(part.dimension for part in factors)
    return replace(remembered(name, size, group, matrix), factors=tuple(factors))


def dual(primal: Representation) -> Representation:
    """Return the representation on linear functions of `primal`."""
    return Representation(
        primal.name, primal.dimension, lambda g: primal.matrix(g.inv().to_sparse()).transpose()
    )


def equivariant_maps(source: Representation, target: Representation, group: FiniteGroup) -> Matrix:
    """Return a basis of the maps that commute with the group, flattened, one to a row."""
    constraints = [(source.matrix(g), target.matrix(g)) for g in group.generators]
    return intertwiners(constraints, target.dimension, source.dimension)
