"""Solve the most frequent classes of a graph's groupoid, as many as the spec has weights for."""

from dataclasses import dataclass
from itertools import groupby
from math import inf

import numpy as np

from ..algebra.intertwiners import shared_entries
from ..domains import GraphModel
from ..progress import with_progress
from ..runtime.graph.arrays import Array, reserve
from ..runtime.graph.catalogue import KeptClass
from ..runtime.graph.labelling import Labelling

_BYTES_FOR_AN_ENTRY = 64
"""What an entry of a kernel takes on its way into a package."""


@dataclass(frozen=True, eq=False)
class SolvedClass:
    """A class with its kernel from `neighbours` to `neighbours`, of which the others are parts."""

    kept: KeptClass
    count: int
    generators: list[Array]
    automorphisms: int


def solve_graph(model: GraphModel) -> list[SolvedClass]:
    """Take classes by frequency. Those that tie are kept or dropped together, and sorted."""
    census = model.census
    room = inf if model.max_weights is None else model.max_weights
    solved: list[SolvedClass] = []
    numbers = with_progress(range(int(min(len(census.counts), room + 1))), "Solving")
    entries = 0
    for _, tie in groupby(numbers, census.counts.__getitem__):
        found = []
        for number in tie:
            found.append(_solve(model, number))
            room -= int(found[-1].kept.pattern.max()) + 1
            if room < 0:
                return solved
            entries += found[-1].kept.pattern.size
            reserve(entries * _BYTES_FOR_AN_ENTRY, "the kernels", "Lower max_weights.")
        solved += sorted(found, key=lambda each: each.kept.shape.certificate())
    return solved


def _solve(model: GraphModel, number: int) -> SolvedClass:
    census = model.census
    shape = census.representative(number)
    labelling = Labelling(shape)
    generators = labelling.generators()
    constraints = [shape.restricted(generator, model.settings) for generator in generators]
    columns, rows = map(len, shape.sides(model.settings))
    pattern = shared_entries(constraints, rows, columns).astype(np.int32)
    kept = KeptClass(shape, int(census.survey.invariants[census.keys[number]]), pattern)
    return SolvedClass(kept, int(census.counts[number]), generators, labelling.automorphisms())
