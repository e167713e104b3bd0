"""Choose the classes that get generated kernels, and count each layer's weights."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ..domains import GraphModel
from ..runtime.graph.catalogue import Catalogue
from ..runtime.graph.terms import Circuit
from ..solver.graphs import SolvedClass

# An unrolled class must be frequent, and its slots and products must fit in a GPU's registers.
_LEAST_SHARE = 0.01
_MOST_MEMBERS = 12
_MOST_SLOTS = 10
_MOST_TERMS = 40

# These bound the time that compiling takes.
_MOST_CLASSES = 8
_MOST_TERMS_IN_ALL = 80


def plan_graph(model: GraphModel, solved: Sequence[SolvedClass]) -> Catalogue:
    """Collect what a package needs to know."""
    if not solved and not model.settings.shared:
        model.place.fail(
            "no class fits in max_weights, and 'unseen: error' has no shared kernel, so the layers "
            "would have no weights. Raise max_weights."
        )
    graph = model.census.topology
    sizes = np.ones(len(graph.labels)), np.diff(graph.rows).astype(float)
    fan_in = [[0.0, 0.0], [0.0, 0.0]]
    for source, target in product(range(2), repeat=2):
        entries = sizes[source][graph.sources] @ sizes[target][graph.targets]
        fan_in[source][target] = round(float(entries / sizes[target].sum()), 2)
    classes = [each.kept for each in solved]
    return Catalogue(model.settings, classes, _unrolled(solved, len(graph.sources)), fan_in)


def _unrolled(solved: Sequence[SolvedClass], messages: int) -> list[int]:
    chosen: list[int] = []
    room = _MOST_TERMS_IN_ALL
    for number, each in enumerate(solved):
        if each.count < _LEAST_SHARE * messages or len(chosen) == _MOST_CLASSES:
            break
        if max(each.kept.pattern.shape) <= _MOST_MEMBERS:
            _, slots, pairs = Circuit.of(each.kept.pattern, signed=True)
            if max(map(len, slots)) <= _MOST_SLOTS and len(pairs) <= min(room, _MOST_TERMS):
                chosen.append(number)
                room -= len(pairs)
    return chosen
