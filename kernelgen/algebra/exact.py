"""Sparse matrices with exact entries, on sympy's `DomainMatrix`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from sympy import QQ
from sympy.polys.matrices import DomainMatrix

Matrix: TypeAlias = DomainMatrix
Number: TypeAlias = Any
"""An element of a sympy domain. These share no base class."""

FIELD = QQ


def from_entries(entries: Mapping[tuple[int, int], Number], rows: int, columns: int) -> Matrix:
    """Build a matrix from its entries by (row, column). Missing ones are zero."""
    nonzero = {at: FIELD.convert(value) for at, value in entries.items() if value}
    return DomainMatrix.from_dok(nonzero, (rows, columns), FIELD).to_sparse()


def from_rows(rows: Sequence[Sequence[Number]]) -> Matrix:
    """Build a matrix from nested lists."""
    entries = {(i, j): value for i, row in enumerate(rows) for j, value in enumerate(row)}
    return from_entries(entries, len(rows), len(rows[0]))


def identity(size: int) -> Matrix:
    """Return the identity matrix."""
    return DomainMatrix.eye(size, FIELD).to_sparse()


def entries(matrix: Matrix) -> dict[tuple[int, int], Number]:
    """Return the nonzero entries by (row, column)."""
    return dict(matrix.to_dok())


def frozen(matrix: Matrix) -> Hashable:
    """Return a dictionary key that is equal for equal matrices."""
    return matrix.shape, frozenset(entries(matrix).items())


def kronecker(left: Matrix, right: Matrix) -> Matrix:
    """Return the Kronecker product. On row-major vectors it maps X to `left X right^T`."""
    rows, columns = right.shape
    inner = entries(right).items()
    product = {
        (i * rows + k, j * columns + m): a * b
        for (i, j), a in entries(left).items()
        for (k, m), b in inner
    }
    return from_entries(product, left.shape[0] * rows, left.shape[1] * columns)


def block_diagonal(blocks: Iterable[Matrix]) -> Matrix:
    """Return the direct sum of square matrices."""
    total: dict[tuple[int, int], Number] = {}
    size = 0
    for block in blocks:
        total |= {(size + i, size + j): value for (i, j), value in entries(block).items()}
        size += block.shape[0]
    return from_entries(total, size, size)


def stack(matrices: Iterable[Matrix], columns: int) -> Matrix:
    """Put matrices, or none, one below the other."""
    return from_entries({}, 0, columns).vstack(*matrices)


def unflatten(flat: Matrix, columns: int) -> list[Matrix]:
    """Read each row of `flat` as a row-major matrix with this many columns."""
    rows = flat.to_dod()
    shape = flat.shape[1] // columns, columns
    return [
        from_entries({divmod(at, columns): value for at, value in rows[i].items()}, *shape)
        for i in range(flat.shape[0])
    ]


def row_space(matrix: Matrix) -> tuple[Matrix, tuple[int, ...]]:
    """Return the one basis of the rows' span that is in reduced echelon form, and its pivots."""
    reduced, pivots = matrix.rref(method="GJ")
    return reduced[: len(pivots), :].to_sparse(), tuple(pivots)


def null_space(matrix: Matrix) -> Matrix:
    """Return the solutions of `matrix v = 0` as rows in reduced echelon form."""
    reduced, pivots = matrix.rref(method="GJ")
    return row_space(reduced.to_sparse().nullspace_from_rref(pivots))[0]
