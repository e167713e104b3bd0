"""Write a class's kernel as few products: sum some rows, multiply once, add to some rows."""

from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from ..integers import cdiv
from .arrays import Array
from .catalogue import KeptClass
from .settings import CENTRE, SOURCE, TARGET, Settings

Members = tuple[int, ...]
"""A sum of rows, in which ~member stands for subtracting one."""

_MOST_IN_A_PART = 9


class Kernel(NamedTuple):
    """The weight in each entry of a kernel, and the members that its rows and columns stand for."""

    pattern: Array
    sources: Array
    targets: Array

    @property
    def dimension(self) -> int:
        """The number of weights."""
        return int(self.pattern.max()) + 1


class Term(NamedTuple):
    """`y[targets] += sum(x[sources]) @ (factors . W[weights])`."""

    weights: tuple[int, int]
    factors: tuple[float, float]
    sources: Members
    targets: Members


def kernel_between(kept: KeptClass, settings: Settings, features: tuple[bool, bool]) -> Kernel:
    """Return the kernel between two features, each "neighbours" (True) or "trivial".

    Every isomorphism maps a centre to a centre, so "trivial" is that summand of "neighbours".
    Its weights keep their order.
    """
    sides = kept.shape.sides(settings)
    columns, rows = (
        np.flatnonzero(is_whole | (roles == end) | (roles == CENTRE))
        for members, is_whole, end in zip(sides, features, (SOURCE, TARGET), strict=True)
        for roles in [kept.shape.roles[members]]
    )
    pattern = kept.pattern[rows][:, columns]
    numbers = np.bincount(pattern.ravel()).astype(bool).cumsum() - 1
    return Kernel(numbers[pattern], sides[0][columns], sides[1][rows])


def pivots(pattern: Array) -> Array:
    """Return the first entry of each weight, counted row by row."""
    return np.unique(pattern, return_index=True)[1]


def _terms(pattern: Array, signed: bool) -> list[Term]:
    """Cover each pair of orbits with its commonest weight, then correct the other entries.

    With signs, two pairs that swap together need only their sums and their differences.
    """
    found = []
    for rows, columns in product(_orbits(pattern.min(1)), _orbits(pattern.min(0))):
        if len(rows) == 1 or len(columns) == 1:
            weight = int(pattern[rows[0], columns[0]])
            found.append(Term((weight, weight), (1, 0), columns, rows))
            continue
        block = pattern[np.ix_(rows, columns)]
        if signed and block.shape == (2, 2) and block[0, 0] != block[0, 1]:
            both = int(block[0, 0]), int(block[0, 1])
            found.append(Term(both, (0.5, 0.5), columns, rows))
            found.append(Term(both, (0.5, -0.5), (columns[0], ~columns[1]), (rows[0], ~rows[1])))
            continue
        commonest = int(np.bincount(block.ravel()).argmax())
        found.append(Term((commonest, commonest), (1, 0), columns, rows))
        others = block != commonest
        summed: dict[tuple[int, int], list[int]] = {}
        for i, j, weight in np.c_[np.argwhere(others), block[others]].tolist():
            summed.setdefault((weight, rows[i]), []).append(columns[j])
        receivers: dict[tuple[int, Members], list[int]] = {}
        for (weight, row), sources in summed.items():
            receivers.setdefault((weight, tuple(sources)), []).append(row)
        found += [Term((w, commonest), (1, -1), s, tuple(t)) for (w, s), t in receivers.items()]
    return found


def _orbits(least_weights: Array) -> list[Members]:
    """Two rows, or columns, share a weight just if an automorphism takes one to the other."""
    orbits: dict[int, list[int]] = {}
    for member, weight in enumerate(least_weights.tolist()):
        orbits.setdefault(weight, []).append(member)
    return [*map(tuple, orbits.values())]


class Circuit(NamedTuple):
    """A class's terms with each distinct sum named once: term i joins the slots `pairs[i]`."""

    terms: list[Term]
    slots: tuple[list[Members], list[Members]]
    pairs: list[tuple[int, int]]

    @staticmethod
    def of(pattern: Array, signed: bool) -> "Circuit":
        """Number the slots by use and sort the terms by target, so that many lie side by side."""
        terms = _terms(pattern, signed)
        sources, targets = (
            {slot: number for number, (slot, _) in enumerate(Counter(slots).most_common())}
            for slots in ([t.sources for t in terms], [t.targets for t in terms])
        )
        terms.sort(key=lambda term: (targets[term.targets], sources[term.sources]))
        pairs = [(sources[term.sources], targets[term.targets]) for term in terms]
        return Circuit(terms, (list(sources), list(targets)), pairs)

    def parts(self) -> list[list[int]]:
        """Cut the products into runs that are short enough for a GPU to hold their gradients."""
        order = sorted(range(len(self.pairs)), key=self.pairs.__getitem__)
        return [part.tolist() for part in np.array_split(order, cdiv(len(order), _MOST_IN_A_PART))]
