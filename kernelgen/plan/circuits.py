"""Apply a small constant matrix with few additions, by naming the sums that its rows share."""

from collections import Counter
from functools import cache
from itertools import combinations
from typing import NamedTuple

from ..runtime.plan import Matrix

Sum = tuple[tuple[int, float], ...]
"""A combination of earlier values, as (value number, factor)."""


class Circuit(NamedTuple):
    """Straight-line code. Values are numbered: first the inputs, then the shared sums."""

    inputs: int
    shared: tuple[Sum, ...]
    outputs: tuple[Sum, ...]

    @property
    def additions(self) -> int:
        """The number of additions and subtractions."""
        return sum(max(len(terms) - 1, 0) for terms in self.shared + self.outputs)


@cache
def circuit(matrix: Matrix) -> Circuit:
    """Repeatedly name the pair of terms that most rows share. This finds the FFT's butterflies."""
    inputs = len(matrix[0])
    rows = [{column: x for column, x in enumerate(row) if x} for row in matrix]
    shared: list[Sum] = []
    while True:
        pairs = Counter(
            (a, b, row[b] / row[a]) for row in rows for a, b in combinations(sorted(row), 2)
        )
        if max(pairs.values(), default=0) < 2:
            return Circuit(inputs, tuple(shared), tuple(tuple(sorted(row.items())) for row in rows))
        (a, b, ratio), _ = pairs.most_common(1)[0]
        for row in rows:
            if a in row and b in row and row[b] / row[a] == ratio:
                row[inputs + len(shared)] = row.pop(a)
                del row[b]
        shared.append(((a, 1), (b, ratio)))
