"""SO(2), O(2), SO(3) and O(3): exact representations, from infinitesimal generators.

An orthonormal basis needs the square roots of many primes. So matrices act in a rational basis,
and component i is multiplied by `sqrt(squares[i])` only when they are rounded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations
from math import comb, factorial, perm, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sympy import QQ
from sympy.polys.rings import ring

from .exact import (
    Matrix,
    Number,
    block_diagonal,
    from_entries,
    identity,
    kronecker,
    row_space,
    scaled,
    to_array,
)
from .intertwiners import intertwiners
from .representations import Representation

Floats = NDArray[np.float64]


class Rotations(NamedTuple):
    """All the rotations of the plane or of space, and perhaps the mirrors too."""

    dimension: int
    has_mirrors: bool

    @property
    def name(self) -> str:
        """SO2, O2, SO3 or O3."""
        return f"{'O' if self.has_mirrors else 'SO'}{self.dimension}"

    @property
    def infinitesimal(self) -> list[Matrix]:
        """The derivative of the turn from axis i towards axis j, for each i < j."""
        size = self.dimension
        planes = combinations(range(size), 2)
        return [from_entries({(j, i): 1, (i, j): -1}, size, size) for i, j in planes]

    @property
    def generators(self) -> list[Matrix]:
        """The mirror of the last axis, if the group has it."""
        size = self.dimension
        signs = {(i, i): -1 if i == size - 1 else 1 for i in range(size)}
        return [from_entries(signs, size, size)] * self.has_mirrors


@dataclass(frozen=True, eq=False, kw_only=True)
class Smooth(Representation):
    """`matrix` takes any exact orthogonal matrix, and `derivative` any antisymmetric one."""

    derivative: Callable[[Matrix], Matrix]
    squares: tuple[Number, ...]


def scales(representation: Representation) -> Floats:
    """Return the factors that take components to the orthonormal basis. A finite group has 1."""
    if isinstance(representation, Smooth):
        return np.array([sqrt(square) for square in representation.squares])
    return np.ones(representation.dimension)


def orthonormal(representation: Representation, matrix: Matrix) -> Floats:
    """Round one of a representation's matrices or derivatives."""
    factors = scales(representation)
    return to_array(matrix) * (factors[:, None] / factors)


@cache
def _polynomials(dimension: int, degree: int) -> tuple[list[Any], tuple[Number, ...]]:
    """Return harmonic polynomials, and the squared factors that make them a unit vector."""
    axes = ring(list("xyz"[:dimension]), QQ)[1:]
    real, imaginary = axes if dimension == 2 else (axes[2], axes[0])
    powers = [(real**0, real * 0)]
    for _ in range(degree):
        c, s = powers[-1]
        powers.append((c * real - s * imaginary, s * real + c * imaginary))
    if dimension == 2:
        return list(powers[-1][: 1 + bool(degree)]), (QQ(1),) * (1 + bool(degree))

    def legendre(m: int) -> Any:
        n, square = degree, sum(axis**2 for axis in axes)
        return sum(
            QQ((-1) ** k * comb(n, k) * comb(2 * n - 2 * k, n) * perm(n - 2 * k, m), 2**n)
            * square**k
            * axes[1] ** (n - 2 * k - m)
            for k in range((n - m) // 2 + 1)
        )

    orders = range(-degree, degree + 1)
    return [legendre(abs(m)) * powers[abs(m)][m < 0] for m in orders], tuple(
        QQ((2 if m else 1) * factorial(degree - abs(m)), factorial(degree + abs(m))) for m in orders
    )


def harmonics_at(points: Floats, degree: int) -> Floats:
    """Return [point, component] in the orthonormal basis. A unit vector gives a unit vector."""
    polynomials, squares = _polynomials(points.shape[1], degree)
    # Products round alike on every processor, and powers do not.
    columns = [
        sum(float(x) * points.repeat(powers, 1).prod(1) for powers, x in p.items()) * sqrt(square)
        for p, square in zip(polynomials, squares, strict=True)
    ]
    return np.stack(columns, 1)


@cache
def harmonic(dimension: int, degree: int, is_pseudo: bool = False) -> Smooth:
    """Return the D with `harmonics_at(g x) = D(g) harmonics_at(x)`, times det g if `is_pseudo`.

    In the plane the components are cos and sin of `degree` times the angle from axis 0 towards
    axis 1. In space they are e3nn's real spherical harmonics, whose polar axis is axis 1.
    """
    polynomials, squares = _polynomials(dimension, degree)
    monomials = sorted({powers for p in polynomials for powers in p})

    def table(rows: Sequence[Any], columns: Sequence[Any]) -> Matrix:
        found = {(i, j): p.get(m, 0) for i, p in enumerate(rows) for j, m in enumerate(columns)}
        return from_entries(found, len(rows), len(columns))

    telling = [monomials[pivot] for pivot in row_space(table(polynomials, monomials))[1]]
    inverse = table(polynomials, telling).inv().to_sparse()

    def moved_axes(g: Matrix) -> list[Any]:
        space, *axes = ring(list("xyz"[:dimension]), g.domain)
        return [sum(map(type(axes[0]).mul_ground, axes, row), space.zero) for row in g.to_list()]

    def matrix(g: Matrix) -> Matrix:
        axes = moved_axes(g)
        space = axes[0].ring
        moved = [
            p.set_ring(space).compose([*zip(space.gens, axes, strict=True)]) for p in polynomials
        ]
        return scaled(table(moved, telling) * inverse, g.det() if is_pseudo else 1)

    def derivative(x: Matrix) -> Matrix:
        axes = moved_axes(x)
        moved = [sum(p.diff(i) * axis for i, axis in enumerate(axes)) for p in polynomials]
        return table(moved, telling) * inverse

    name = f"degree {degree}"
    return Smooth(name, len(polynomials), matrix, derivative=derivative, squares=squares)


def smooth_sum(name: str, summands: Sequence[Smooth]) -> Smooth:
    """Return the representation on the components of each summand in turn."""
    if len(summands) == 1:
        return replace(summands[0], name=name)
    return Smooth(
        name,
        sum(part.dimension for part in summands),
        lambda g: block_diagonal(part.matrix(g) for part in summands),
        derivative=lambda x: block_diagonal(part.derivative(x) for part in summands),
        squares=tuple(square for part in summands for square in part.squares),
    )


def smooth_product(name: str, factors: Sequence[Smooth]) -> Smooth:
    """Return the representation on arrays with an axis for each factor, read row by row."""

    def pair(a: Smooth, b: Smooth) -> Smooth:
        return Smooth(
            name,
            a.dimension * b.dimension,
            lambda g: kronecker(a.matrix(g), b.matrix(g)),
            derivative=lambda x: (
                kronecker(a.derivative(x), identity(b.dimension))
                + kronecker(identity(a.dimension), b.derivative(x))
            ),
            squares=tuple(p * q for p in a.squares for q in b.squares),
        )

    return reduce(pair, factors)


def smooth_maps(source: Smooth, target: Smooth, group: Rotations) -> Matrix:
    """Return a basis of the maps that commute with the group, flattened, in the rational bases."""
    pairs = [(source.derivative(x), target.derivative(x)) for x in group.infinitesimal]
    pairs += [(source.matrix(g), target.matrix(g)) for g in group.generators]
    return intertwiners(pairs, target.dimension, source.dimension)
