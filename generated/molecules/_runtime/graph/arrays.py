"""Ragged integer arrays, and refusing those that would not fit in memory."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import psutil
from numpy.typing import NDArray

from ..jit import native

Array: TypeAlias = NDArray[Any]

MOST_ENTRIES = 2**31 - 1
"""Tables hold 32-bit positions."""

_ALWAYS_FITS = 2**26


def available_bytes() -> int:
    """Return the main memory that can be taken without swapping."""
    return int(psutil.virtual_memory().available)


def reserve(size: float, what: str, cure: str) -> None:
    """Raise `MemoryError` if `size` bytes do not fit. The system would kill the process instead."""
    if size > _ALWAYS_FITS and size > (free := available_bytes()):
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are "
            f"available. {cure}"
        )


def grown(array: Array, length: int, what: str, cure: str) -> Array:
    """Return a table with room for `length` rows, doubling it if it has none."""
    if length <= len(array):
        return array
    if length > MOST_ENTRIES:
        raise MemoryError(f"{what} would have over 2^31 entries, which is the limit. {cure}")
    length = min(max(length, 2 * len(array)), MOST_ENTRIES)
    reserve(length * array.strides[0], what, cure)
    larger = np.empty((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def starts_of(counts: Array) -> Array:
    """Return where runs of these lengths start, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def owners(counts: Array) -> Array:
    """Return the number of its run for each entry."""
    return np.arange(len(counts)).repeat(counts)


def ranges(firsts: Array, counts: Array) -> Array:
    """Concatenate `range(first, first + count)`."""
    starts = starts_of(counts)
    positions: Array = (firsts - starts[:-1]).repeat(counts) + np.arange(starts[-1])
    return positions


def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """Sort stably in linear time. Return the order, and where each key below `count` starts."""
    keys = np.ascontiguousarray(keys, np.int32)
    order, starts = np.empty(len(keys), np.int32), np.zeros(count + 2, np.int64)
    _counting_sort(keys, order, starts)
    return order, starts[:-1]


@native
def _counting_sort(keys: Array, order: Array, starts: Array) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for position in range(len(keys)):
        order[starts[keys[position] + 1]] = position
        starts[keys[position] + 1] += 1


class Bags(NamedTuple):
    """A sparse matrix: row r sums `factors[i] * x[picks[i]]` for i from `starts[r]` to the next."""

    starts: Array
    picks: Array
    factors: Array | None = None

    @staticmethod
    def of(rows: Array, picks: Array, count: int, factors: Array | None = None) -> "Bags":
        """Collect entries into `count` rows."""
        order, starts = grouped(rows, count)
        return Bags(starts, picks[order], None if factors is None else factors[order])

    def take(self, rows: Array) -> "Bags":
        """Select rows."""
        counts = self.starts[rows + 1] - self.starts[rows]
        kept = ranges(self.starts[rows], counts)
        factors = None if self.factors is None else self.factors[kept]
        return Bags(starts_of(counts), self.picks[kept], factors)

    def transposed(self, columns: int) -> "Bags":
        """Return the transpose."""
        return Bags.of(self.picks, owners(np.diff(self.starts)), columns, self.factors)
