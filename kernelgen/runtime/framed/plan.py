"""Plans of layers that work in the frames of edges, as plain numbers.

A table of frames has a row for each edge: for each degree, the matrix that turns a feature of that
degree into the edge's frame, row by row. In the plane, a determinant follows that of degree 0. Even
scalars are multiplied by their 1, which keeps a layer linear in the table.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..plan import Matrix, Sparse


class Irrep(NamedTuple):
    """`is_pseudo` says that it changes sign under mirrors, beside what harmonics do."""

    name: str
    degree: int
    is_pseudo: bool
    size: int


class Term(NamedTuple):
    """An entry of a basis kernel: `weight` joins a slot of the source to one of the target."""

    weight: int
    source: int
    target: int
    value: float


@dataclass(frozen=True, eq=False)
class Side:
    """A feature, and the components in an edge's frame that the kernel uses: its slots."""

    irreps: tuple[Irrep, ...]
    slots: tuple[int, ...]
    axes: int

    @cached_property
    def dimension(self) -> int:
        """The number of components."""
        return sum(irrep.size for irrep in self.irreps)

    @cached_property
    def spans(self) -> list[slice]:
        """The components of each summand."""
        ends = list(accumulate((irrep.size for irrep in self.irreps), initial=0))
        return list(map(slice, ends, ends[1:]))

    def column(self, irrep: Irrep) -> int:
        """Return where an irrep's matrix starts in a table of frames."""
        if irrep.degree:
            return table_width(self.axes, irrep.degree - 1)
        return int(irrep.is_pseudo and self.axes == 2)

    @cached_property
    def turns(self) -> list[tuple[int, int, int]]:
        """Each (slot, component, column): the slot sums each component times that column."""
        places = [
            (irrep, span, row)
            for irrep, span in zip(self.irreps, self.spans, strict=True)
            for row in range(irrep.size)
        ]
        return [
            (slot, span.start + i, self.column(irrep) + row * irrep.size + i)
            for slot, (irrep, span, row) in enumerate(places[at] for at in self.slots)
            for i in range(irrep.size)
        ]

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """The columns of a table of frames that are used."""
        return tuple(sorted({column for *_, column in self.turns}))


def table_width(axes: int, degree: int) -> int:
    """Count the columns of a table of frames up to a degree."""
    return 2 + 4 * degree if axes == 2 else sum((2 * each + 1) ** 2 for each in range(degree + 1))


@dataclass(frozen=True, eq=False)
class Kernel:
    """A map in an edge's frame. It falls into `blocks`, as runs of (source, target) slots."""

    name: str
    source: Side
    target: Side
    terms: tuple[Term, ...]
    blocks: tuple[tuple[int, int], ...]

    @cached_property
    def dimension(self) -> int:
        """The number of weights for each radial function and pair of fields."""
        return 1 + max((term.weight for term in self.terms), default=-1)

    def basis(self) -> NDArray[np.float64]:
        """Return [weight, target component, source component]."""
        basis = np.zeros((self.dimension, self.target.dimension, self.source.dimension))
        for weight, source, target, value in self.terms:
            basis[weight, self.target.slots[target], self.source.slots[source]] = value
        return basis

    @property
    def sides(self) -> tuple[Side, Side]:
        """The source and the target."""
        return self.source, self.target


class Pair(NamedTuple):
    """The summands that a weight joins, by their numbers."""

    source: int
    target: int


@dataclass(frozen=True, eq=False)
class Space:
    """A package's group, and the frames that its layers need: those up to `degree`.

    In space, `polynomials` give a table's columns from the monomials of a quaternion, and
    `half_turn` has their signs under the half turn about axis 0.
    """

    group: str
    degree: int
    polynomials: Sparse | None = None
    half_turn: tuple[int, ...] = ()

    @property
    def axes(self) -> int:
        """The dimension of space."""
        return int(self.group[-1])

    @property
    def has_mirrors(self) -> bool:
        """Whether the group is O(2) or O(3)."""
        return self.group.startswith("O")


@dataclass(frozen=True, eq=False)
class FramedPlan:
    """Everything that the back ends know about a layer.

    `pairs` has the summands of each of the kernel's weights. `own` lists a basis of the maps that
    commute with the whole group, and `projection` takes an edge's weights to those of the nearest
    such map. `carry` is the identity on the target, and `mirror` has the target's signs under the
    mirror that keeps an edge. `steady` lists its components that no symmetry of an edge changes.
    """

    name: str
    space: Space
    fingerprint: str
    kernel: Kernel
    pairs: tuple[Pair, ...]
    own: tuple[tuple[Pair, Matrix], ...]
    projection: Sparse
    carry: Kernel
    mirror: tuple[int, ...]
    steady: tuple[int, ...]
