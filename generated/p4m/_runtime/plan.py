"""Plans: what to compute, as plain numbers. The compiler writes them and back ends read them.

A program is one form that is linear in a source tensor, the weights and a target tensor:

    sum over nodes, blocks and copies of  mix(target) . block(weights) . mix(patch of source)

Its derivative by the target is the layer, and its derivative by the weights is their gradient.
The gradient of the source is the same form read from the other end: the adjoint program.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .matrices import are_permutations, mean_square, size

Matrix = tuple[tuple[float, ...], ...]


class Sparse(NamedTuple):
    """A matrix as parallel lists of its nonzero entries, sorted by row."""

    shape: tuple[int, int]
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    values: tuple[float, ...]

    @staticmethod
    def of(entries: Iterable[tuple[int, int, float]], shape: tuple[int, int]) -> "Sparse":
        """Collect (row, column, value) triples."""
        ordered = sorted(entries)
        rows, columns, values = zip(*ordered, strict=True) if ordered else ((), (), ())
        return Sparse(shape, rows, columns, values)

    def transposed(self) -> "Sparse":
        """Return the transpose."""
        return Sparse.of(zip(self.columns, self.rows, self.values, strict=True), self.shape[::-1])

    def padded(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the columns and the values as arrays [term, row], filled up with zeros."""
        rows = np.array(self.rows, np.int64)
        terms = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = terms.max(initial=0) + 1, self.shape[0]
        columns, values = np.zeros(shape, np.int64), np.zeros(shape)
        columns[terms, rows], values[terms, rows] = self.columns, self.values
        return columns, values


@dataclass(frozen=True)
class Summand:
    """One term of a feature: its matrix for each group element, and its invariant vectors."""

    name: str
    matrices: Sequence[Any]
    invariants: Matrix

    @property
    def dimension(self) -> int:
        """The number of components."""
        return size(self.matrices)

    @property
    def is_permutation(self) -> bool:
        """Whether the group only reorders the components, so that pointwise functions commute."""
        return are_permutations(self.matrices)

    def metric(self) -> NDArray[np.float64] | None:
        """Return G such that no element changes `x^T G x`, or None if the identity serves."""
        return mean_square(self.matrices)


@dataclass(frozen=True)
class Feature:
    """A direct sum of representations. `elements` are the group's matrices on the spatial axes."""

    elements: tuple[Matrix, ...]
    summands: tuple[Summand, ...]

    @property
    def name(self) -> str:
        """The feature as a spec writes it."""
        return " + ".join([summand.name for summand in self.summands])

    @property
    def dimension(self) -> int:
        """The number of channels in one field."""
        return sum([summand.dimension for summand in self.summands])

    def trivial(self) -> "Feature":
        """Return the trivial feature of the same group."""
        return Feature(
            self.elements, (Summand("trivial", (((1,),),) * len(self.elements), ((1,),)),)
        )

    def listed(self) -> tuple[Matrix, ...]:
        """Return as many of the group's elements as are listed, exact on the grid or not."""
        return self.elements

    def beside(self, source: "Feature") -> tuple["Feature", "Feature"]:
        """Return a larger group's feature and this one, with `elements` that decide a basis."""
        return source, self

    def selected(self, kept: Sequence[bool]) -> Self:
        """Return the sum of some of the summands."""
        return replace(self, summands=tuple(compress(self.summands, kept)))

    def matrices(self) -> NDArray[np.float64]:
        """Return each element's matrix on a whole field."""
        return np.array([self.matrix(element) for element in range(len(self.elements))])

    def matrix(self, element: int) -> NDArray[np.float64]:
        """Return one element's matrix on a whole field."""
        return self._diagonal([summand.matrices[element] for summand in self.summands])

    def _diagonal(self, blocks: Sequence[Any]) -> NDArray[np.float64]:
        whole, start = np.zeros((self.dimension, self.dimension)), 0
        for block in blocks:
            span = slice(start, start + len(block))
            whole[span, span], start = block, span.stop
        return whole

    def invariants(self) -> Sparse:
        """Return the matrix whose columns are the fields that no element moves."""
        entries = []
        start = count = 0
        for summand in self.summands:
            for invariant in summand.invariants:
                entries += [(start + row, count, x) for row, x in enumerate(invariant) if x]
                count += 1
            start += summand.dimension
        return Sparse.of(entries, (start, count))


class Block(NamedTuple):
    """The weights of one irrep: for each pair of fields a matrix, applied `copies` times."""

    irrep: str
    rows: int
    columns: int
    copies: int


class Slot(NamedTuple):
    """A coordinate in the irrep basis: use n of its butterfly has index `first + n * step`.

    The index is a row of the block on the patch's side, and a column on the target's.
    """

    block: int
    copy: int
    first: int
    step: int


class Butterfly(NamedTuple):
    """A small change of basis, `slots = matrix @ members`, and every place where it is used.

    A member is `tap * dimension + component`.
    """

    name: str
    matrix: Matrix
    slots: tuple[Slot, ...]
    uses: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Program:
    """A convolution in the irrep basis.

    `coefficients` maps a field pair's weights to the blocks' entries: block by block, row-major.
    `turns` act on a source field whose frame is 0, 1, ... steps from the target's, if any may be.
    """

    name: str
    taps: int
    source_dimension: int
    target_dimension: int
    patch: tuple[Butterfly, ...]
    blocks: tuple[Block, ...]
    target: tuple[Butterfly, ...]
    coefficients: Sparse
    turns: tuple[Matrix, ...] = ()

    @property
    def products(self) -> int:
        """Multiply-adds for each node and pair of fields."""
        return sum([block.rows * block.columns * block.copies for block in self.blocks])

    @property
    def dense_products(self) -> int:
        """The same count for a dense convolution."""
        return self.taps * self.source_dimension * self.target_dimension


class Restriction(NamedTuple):
    """A layer as one of a subgroup of some `order`, in which a field is `fields` (target, source).

    Their channel i is the component `source_order[i]` or `target_order[i]`, or i if that is empty.
    `weights` maps a field pair's weights to [target field, source field, the subgroup's weight].
    """

    plan: "LayerPlan"
    order: int
    fields: tuple[int, int]
    target_order: tuple[int, ...]
    source_order: tuple[int, ...]
    weights: Sparse

    def moved(self, fields: tuple[int, int]) -> int:
        """Count the target's and the source's channels that are reordered."""
        return len(self.target_order) * fields[0] + len(self.source_order) * fields[1]

    def widened(self, fields: tuple[int, int]) -> tuple[int, int]:
        """Return the subgroup's numbers of target and source fields."""
        return fields[0] * self.fields[0], fields[1] * self.fields[1]


@dataclass(frozen=True, eq=False)
class LayerPlan:
    """Everything that the back ends know about a layer.

    `basis` maps a field pair's weights to its dense filter [out, in, *stencil]. `deviations`
    keep the variance for one input field. `fingerprint` names the basis in checkpoints.
    With a `restriction`, only the CPU has these programs. They are the subgroup's too if the group
    is too large to have any.
    """

    name: str
    stencil: tuple[int, ...]
    source: Feature
    target: Feature
    fingerprint: str
    deviations: tuple[float, ...]
    basis: Sparse
    forward: Program
    adjoint: Program
    widths: tuple[int, int] = field(init=False)
    restriction: Restriction | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # The target's and the source's components, which every call needs.
        object.__setattr__(self, "widths", (self.target.dimension, self.source.dimension))

    @property
    def dimension(self) -> int:
        """The number of weights for each pair of fields."""
        return self.basis.shape[1]

    @property
    def taps(self) -> int:
        """The number of edges that arrive at a node."""
        return prod(self.stencil)

    @property
    def has_own_programs(self) -> bool:
        """Whether `forward` and `adjoint` work in the irreps of the whole group."""
        return self.restriction is None or self.forward is not self.restriction.plan.forward

    @property
    def dense_products(self) -> int:
        """A dense convolution's multiply-adds for each node and pair of fields."""
        return self.basis.shape[0]

    @property
    def products(self) -> int:
        """The same count for `forward`."""
        return self.forward.products * self.dense_products // self.forward.dense_products
