"""Apply a small constant matrix with few additions, by naming the sums that its rows share."""

import heapq
from collections import defaultdict
from functools import cache
from itertools import combinations
from typing import NamedTuple

from ..runtime.plan import Matrix

Sum = tuple[tuple[int, float], ...]
"""A combination of earlier values, as (value number, factor)."""

_Pair = tuple[int, int, float]
"""Two values, and the ratio of their factors to as many digits as rounding leaves alone."""

_DIGITS = 13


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
    ratio = cache(lambda x, y: round(y / x, _DIGITS))
    holders: dict[_Pair, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        for (a, x), (b, y) in combinations(row.items(), 2):
            holders[a, b, ratio(x, y)].append(number)
    # A pair only ever loses rows, so a stale place in the queue is never too far back.
    queue = [(-len(held), held[0], pair) for pair, held in holders.items() if len(held) > 1]
    heapq.heapify(queue)
    shared: list[Sum] = []
    while queue:
        count, _, pair = heapq.heappop(queue)
        a, b, _ = pair
        held = [number for number in holders[pair] if a in rows[number] and b in rows[number]]
        if len(held) < -count:
            if len(held) > 1:
                heapq.heappush(queue, (-len(held), held[0], pair))
            continue
        new, found = inputs + len(shared), defaultdict(list)
        shared.append(((a, 1), (b, rows[held[0]][b] / rows[held[0]][a])))
        for number in held:
            row = rows[number]
            factor = row.pop(a)
            del row[b]
            for other, x in row.items():
                found[other, new, ratio(x, factor)].append(number)
            row[new] = factor
        holders |= found
        for pair, held in found.items():
            if len(held) > 1:
                heapq.heappush(queue, (-len(held), held[0], pair))
    return Circuit(inputs, tuple(shared), tuple(tuple(row.items()) for row in rows))
