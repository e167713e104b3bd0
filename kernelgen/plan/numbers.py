"""The border between exact numbers and float64."""

from collections.abc import Mapping
from functools import lru_cache

from ..algebra import exact
from ..runtime.plan import Matrix, Sparse


def rounded(value: exact.Number) -> float:
    """Return the nearest float64, as an int where it is whole, which prints shorter."""
    number = exact.to_float(value)
    return int(number) if number.is_integer() else number


def dense(matrix: exact.Matrix) -> Matrix:
    """Round a whole matrix."""
    rows: list[list[float]] = [[0] * matrix.shape[1] for _ in range(matrix.shape[0])]
    for (i, j), value in exact.entries(matrix).items():
        rows[i][j] = rounded(value)
    return tuple(map(tuple, rows))


def sparse(entries: Mapping[tuple[int, int], exact.Number], shape: tuple[int, int]) -> Sparse:
    """Round the nonzero entries of a matrix."""
    return Sparse.of(((*at, rounded(value)) for at, value in entries.items() if value), shape)


@lru_cache(maxsize=1024, typed=True)
def spelled(value: exact.Number) -> str:
    """Write a number for a fingerprint, in a way that no version of sympy changes."""
    number = exact.expression(value)
    return f"{number.p}/{number.q}" if number.is_Rational else f"{exact.to_float(value):.12e}"
