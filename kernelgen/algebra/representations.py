"""Representations: how a feature's components move with the symmetry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .exact import Matrix, from_entries, from_rows, identity
from .groups import FiniteGroup
from .intertwiners import intertwiners


@dataclass(frozen=True, eq=False)
class Representation:
    """A function from group elements to matrices that respects products."""

    name: str
    dimension: int
    matrix: Callable[[Matrix], Matrix]


def tabulated(name: str, group: FiniteGroup, matrices: Sequence[Matrix]) -> Representation:
    """Return the representation that has these matrices for `group.elements`."""
    return Representation(name, matrices[0].shape[0], lambda g: matrices[group.index(g)])


def trivial() -> Representation:
    """Return the representation that no element changes."""
    return Representation("trivial", 1, lambda _: identity(1))


def vector(dimension: int) -> Representation:
    """Return the representation in which each element is its own matrix."""
    return Representation("vector", dimension, lambda g: g)


def pseudoscalar() -> Representation:
    """Return the representation that changes sign under mirrors."""
    return Representation("pseudoscalar", 1, lambda g: from_rows([[g.det()]]))


def regular(group: FiniteGroup) -> Representation:
    """Return the representation with a component for each element h, which g moves to gh."""
    size = len(group)
    matrices = [
        from_entries({(group.index(g * h), j): 1 for j, h in enumerate(group.elements)}, size, size)
        for g in group.elements
    ]
    return tabulated("regular", group, matrices)


def dual(primal: Representation) -> Representation:
    """Return the representation on linear functions of `primal`."""
    return replace(primal, matrix=lambda g: primal.matrix(g.inv().to_sparse()).transpose())


def equivariant_maps(source: Representation, target: Representation, group: FiniteGroup) -> Matrix:
    """Return a basis of the maps that commute with the group, flattened, one to a row."""
    constraints = [(source.matrix(g), target.matrix(g)) for g in group.generators]
    return intertwiners(constraints, target.dimension, source.dimension)
