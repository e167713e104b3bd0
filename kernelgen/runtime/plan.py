"""Plans: what to compute, as plain numbers. The compiler writes them and back ends read them.

A program is one form that is linear in a source tensor, the weights and a target tensor:

    sum over nodes, blocks and copies of  mix(target) . block(weights) . mix(patch of source)

Its derivative by the target is the layer, and its derivative by the weights is their gradient.
The gradient of the source is the same form read from the other end: the adjoint program.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    matrices: tuple[Matrix, ...]
    invariants: Matrix

    @property
    def dimension(self) -> int:
        """The number of components."""
        return len(self.matrices[0])

    @property
    def is_permutation(self) -> bool:
        """Whether the group only reorders the components, so that pointwise functions commute."""
        return all(x in (0, 1) for matrix in self.matrices for row in matrix for x in row)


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

    def matrices(self) -> NDArray[np.float64]:
        """Return each element's matrix on a whole field."""
        whole, start = np.zeros((len(self.elements), self.dimension, self.dimension)), 0
        for summand in self.summands:
            span = slice(start, start + summand.dimension)
            whole[:, span, span], start = summand.matrices, span.stop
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


@dataclass(frozen=True, eq=False)
class LayerPlan:
    """Everything that the back ends know about a layer.

    `basis` maps a field pair's weights to its dense filter [out, in, *stencil]. `deviations`
    keep the variance for one input field. `fingerprint` names the basis in checkpoints.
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

    @property
    def dimension(self) -> int:
        """The number of weights for each pair of fields."""
        return self.basis.shape[1]

    @property
    def taps(self) -> int:
        """The number of edges that arrive at a node."""
        return prod(self.stencil)
