"""Sparse matrices with exact entries, on sympy's `DomainMatrix`.

Entries are rational, or lie in one number field. A matrix has the smallest of the two that serves.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from sympy import QQ, Expr
from sympy.polys.matrices import DomainMatrix
from sympy.polys.polyclasses import ANP

Matrix: TypeAlias = DomainMatrix
Number: TypeAlias = Any
"""An element of a sympy domain. These share no base class."""

_FIELDS: dict[Hashable, Any] = {}
"""Number fields by their generators' minimal polynomials, which is all that an element knows."""


def algebraic(generator: Expr, values: Iterable[Expr]) -> list[Number]:
    """Return real numbers as elements of the field that `generator` adds to the rationals."""
    field = QQ.algebraic_field(generator)
    if _FIELDS.setdefault(tuple(field.one.mod_to_list()), field) != field:
        raise ArithmeticError(f"a conjugate of {generator} already generates a field")
    return [_simplest(field.from_sympy(value)) for value in values]


def _field_of(number: Number) -> Any:
    return _FIELDS[tuple(number.mod_to_list())] if isinstance(number, ANP) else QQ


def _simplest(number: Number) -> Number:
    return number.LC() if isinstance(number, ANP) and number.is_ground else number


def expression(number: Number) -> Expr:
    """Return a number as sympy would write it."""
    number = _simplest(number)
    return _field_of(number).to_sympy(number if isinstance(number, ANP) else QQ.convert(number))


def to_float(number: Number) -> float:
    """Return the nearest float64."""
    return _evaluated(number) if isinstance(number, ANP) else float(number)


@cache
def _evaluated(number: Number) -> float:
    return float(expression(number).evalf(30))


def from_entries(entries: Mapping[tuple[int, int], Number], rows: int, columns: int) -> Matrix:
    """Build a matrix from its entries by (row, column). Missing ones are zero."""
    nonzero = {at: _simplest(value) for at, value in entries.items() if value}
    field = next((_field_of(x) for x in nonzero.values() if isinstance(x, ANP)), QQ)
    converted = {at: field.convert(value) for at, value in nonzero.items()}
    return DomainMatrix.from_dok(converted, (rows, columns), field).to_sparse()


def from_rows(rows: Sequence[Sequence[Number]]) -> Matrix:
    """Build a matrix from nested lists."""
    entries = {(i, j): value for i, row in enumerate(rows) for j, value in enumerate(row)}
    return from_entries(entries, len(rows), len(rows[0]))


def identity(size: int) -> Matrix:
    """Return the identity matrix."""
    return DomainMatrix.eye(size, QQ).to_sparse()


def entries(matrix: Matrix) -> dict[tuple[int, int], Number]:
    """Return the nonzero entries by (row, column)."""
    found = matrix.to_dok()
    return dict(found) if matrix.domain == QQ else {at: _simplest(x) for at, x in found.items()}


def scaled(matrix: Matrix, factor: Number) -> Matrix:
    """Return a multiple of a matrix."""
    return from_entries({at: x * factor for at, x in entries(matrix).items()}, *matrix.shape)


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
