"""Read a spec's exact matrices, and put all their entries into one number field."""

from collections.abc import Iterable, Sequence
from typing import Any

from sympy import Expr, S

from ..algebra.exact import Matrix, from_rows
from ..algebra.number_fields import MAX_DEGREE, FieldTooLarge, in_one_field, roots_in
from ..spec import Value
from ..spec.numbers import exact_number
from ..spec.values import quoted

MAX_SIDE = 64
MAX_NUMBERS = 256
"""Different irrational ones."""

Rows = Sequence[Sequence[Any]]


def read_rows(value: Value) -> Rows:
    """Read a square matrix as a list of rows, a permutation as a list of images, or a number."""
    items = value.items()
    if len(items) > MAX_SIDE:
        value.fail(f"found {len(items)} rows, over the limit of {MAX_SIDE} for a matrix.")
    if len(items) > 1 and not any(item.is_list() for item in items):
        return _permutation(value, [exact_number(item) for item in items])
    for item in items:
        if len(item.items()) != len(items):
            item.fail(
                f"found a row of {len(item.items())}, but the matrix has {len(items)} rows and "
                "must be square."
            )
    return [[exact_number(entry) for entry in item.items()] for item in items]


def _permutation(value: Value, images: list[Expr]) -> Rows:
    first = int(0 not in images)
    if set(images) != set(range(first, first + len(images))):
        value.fail(
            f"found {quoted(str(images))}, expected a matrix as a list of rows, or a permutation "
            f"that lists each of 0 to {len(images) - 1} once. Is a pair of brackets missing?"
        )
    return [[int(image - first == row) for image in images] for row in range(len(images))]


class Numbers:
    """Converts matrices whose entries were all announced, with the values that gave them."""

    def __init__(self, matrices: Iterable[tuple[Value, Rows]]) -> None:
        places = {
            entry: place
            for place, rows in matrices
            for row in rows
            for entry in map(S, row)
            if not entry.is_Rational
        }
        if len(places) > MAX_NUMBERS:
            [*places.values()][MAX_NUMBERS].fail(
                f"the spec has over {MAX_NUMBERS} different irrational numbers, which is the limit."
            )
        try:
            self._known = dict(zip(places, in_one_field(list(places)), strict=True))
        except FieldTooLarge as error:
            next(place for x, place in places.items() if error.root in roots_in(x)).fail(
                f"with {error.root}, the spec's numbers generate a field of a degree over "
                f"{MAX_DEGREE}, which is the limit. Use a basis with simpler numbers: it need not "
                "be orthonormal."
            )

    def matrix(self, rows: Rows) -> Matrix:
        """Return an exact matrix."""
        return from_rows([[self._known.get(entry, entry) for entry in row] for row in rows])
