"""Sparse matrices with exact entries, on sympy's `DomainMatrix`.

Entries are rational, or lie in one number field. A matrix has the smallest of the two that serves.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache, reduce
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sympy import QQ, Expr, Poly, Rational
from sympy.polys.matrices import DomainMatrix
from sympy.polys.polyclasses import ANP

Matrix: TypeAlias = DomainMatrix
Number: TypeAlias = Any
"""An element of a sympy domain. These share no base class."""

_FIELDS: dict[Hashable, Any] = {}
"""Number fields by their generators' minimal polynomials, which is all that an element knows."""

_DIGITS = 80


def adjoined(root: Expr, minimal: Poly) -> Number:
    """Return a real root of a polynomial, as an element of the field that it generates."""
    # A conjugate may have taken the polynomial. A shifted root has another, and the same field.
    for shift in count():
        field = QQ.algebraic_field((minimal.shift(-shift), root + shift))
        if _FIELDS.setdefault(tuple(field.one.mod_to_list()), field).ext.root == field.ext.root:
            return field.unit - field.convert(shift)


def polynomial(coefficients: Iterable[Number], at: Number) -> Number:
    """Evaluate a polynomial whose coefficients are given highest first."""
    return _simplest(reduce(lambda total, coefficient: at * total + coefficient, coefficients, 0))


def degree(matrices: Iterable[Matrix]) -> int:
    """Return the degree over the rationals of the field that these matrices lie in."""
    return max((1 if m.domain == QQ else m.domain.mod.degree() for m in matrices), default=1)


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
    return float(polynomial(number.to_list(), _approximation(_field_of(number).ext.root)))


@cache
def _approximation(root: Expr) -> Number:
    return QQ.from_sympy(Rational(root.evalf(_DIGITS)))


def from_entries(entries: Mapping[tuple[int, int], Number], rows: int, columns: int) -> Matrix:
    """Build a matrix from its entries by (row, column). Missing ones are zero."""
    nonzero = {at: _simplest(value) for at, value in entries.items() if value}
    field = next((_field_of(x) for x in nonzero.values() if isinstance(x, ANP)), QQ)
    kind, convert = type(field.one), cache(field.convert)
    by_row: dict[int, dict[int, Number]] = {}
    for (i, j), value in nonzero.items():
        by_row.setdefault(i, {})[j] = value if type(value) is kind else convert(value)
    return DomainMatrix(by_row, (rows, columns), field)


def from_rows(rows: Sequence[Sequence[Number]]) -> Matrix:
    """Build a matrix from nested lists."""
    entries = {(i, j): value for i, row in enumerate(rows) for j, value in enumerate(row)}
    return from_entries(entries, len(rows), len(rows[0]))


def from_images(images: Sequence[int]) -> Matrix:
    """Build the permutation matrix that moves component j to `images[j]`."""
    return from_entries({(int(i), j): 1 for j, i in enumerate(images)}, len(images), len(images))


def images(matrix: Matrix) -> list[int]:
    """Return where a matrix moves each component, or nothing if it does more than move them."""
    rows = matrix.to_dod()
    if any(len(row) != 1 for row in rows.values()):
        return []
    found = {column: row for (row, column), value in entries(matrix).items() if value == 1}
    return [row for _, row in sorted(found.items())] if len(found) == matrix.shape[0] else []


def trace(matrix: Matrix) -> Number:
    """Return the sum of the diagonal."""
    return _simplest(sum(matrix.diagonal(), matrix.domain.zero))


def identity(size: int) -> Matrix:
    """Return the identity matrix."""
    return DomainMatrix.eye(size, QQ).to_sparse()


def entries(matrix: Matrix) -> dict[tuple[int, int], Number]:
    """Return the nonzero entries by (row, column)."""
    found = matrix.to_dok()
    return dict(found) if matrix.domain == QQ else {at: _simplest(x) for at, x in found.items()}


def to_array(matrix: Matrix) -> NDArray[np.float64]:
    """Round a matrix."""
    array = np.zeros(matrix.shape)
    for at, value in entries(matrix).items():
        array[at] = to_float(value)
    return array


def scaled(matrix: Matrix, factor: Number) -> Matrix:
    """Return a multiple of a matrix."""
    return from_entries({at: x * factor for at, x in entries(matrix).items()}, *matrix.shape)


def frozen(matrix: Matrix) -> Hashable:
    """Return a dictionary key that is equal for equal matrices."""
    return matrix.shape, frozenset(entries(matrix).items())


def kronecker(left: Matrix, right: Matrix) -> Matrix:
    """Return the Kronecker product. On row-major vectors it maps X to `left X right^T`."""
    rows, columns = right.shape
    product: dict[tuple[int, int], Number] = {}
    # A group's matrices hold few distinct numbers, and a product in a number field is slow.
    inner = _places_by_value(right).items()
    for a, outer_places in _places_by_value(left).items():
        for b, places in inner:
            value = a * b
            product |= {
                (i * rows + k, j * columns + m): value for i, j in outer_places for k, m in places
            }
    return from_entries(product, left.shape[0] * rows, left.shape[1] * columns)


def _places_by_value(matrix: Matrix) -> dict[Number, list[tuple[int, int]]]:
    places: dict[Number, list[tuple[int, int]]] = {}
    for at, value in entries(matrix).items():
        places.setdefault(value, []).append(at)
    return places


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
