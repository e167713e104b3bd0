"""Count the classes of neighbourhoods in a set of graphs."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from ...progress import with_progress
from ...runtime.graph.arrays import Array
from ...runtime.graph.inputs import EdgeList
from ...runtime.graph.labelling import canonical
from ...runtime.graph.settings import Settings
from ...runtime.graph.shapes import Shape
from ...runtime.graph.survey import Survey, survey
from ...runtime.graph.topology import Topology, topology

MAX_MEMBERS = 1500
"""A larger neighbourhood has no class, and gets the shared kernel."""


class Census(NamedTuple):
    """For each class, most frequent first: a key in the survey, its count, and its kind."""

    topology: Topology
    survey: Survey
    keys: Array
    counts: Array
    is_edge: Array

    def representative(self, number: int) -> Shape:
        """Return a class's canonical form, with its members sorted by role."""
        shape = self.survey.shape(self.keys[number])
        _, order = canonical(shape)
        return shape.reordered(order[shape.roles[order].argsort(kind="stable")])


def take_census(edges: EdgeList, settings: Settings) -> Census:
    """Classify every node and edge."""
    graph = topology(edges, settings)
    progress = partial(with_progress, description="Finding neighbourhoods")
    found = survey(graph, settings, MAX_MEMBERS, progress=progress)
    invariants = found.invariants.tolist()
    # A key that is alone with its invariant is alone in its class, and needs no canonical form.
    sharers = Counter(invariants)
    doubtful = [key for key, invariant in enumerate(invariants) if sharers[invariant] > 1]
    firsts: dict[bytes, int] = {}
    classes = np.arange(len(invariants))
    for key in with_progress(doubtful, "Classifying"):
        classes[key] = firsts.setdefault(canonical(found.shape(key))[0], key)
    is_keyed = found.keys >= 0
    counts = np.bincount(classes[found.keys[is_keyed]])
    keys = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    is_edge = np.isin(keys, found.keys[graph.sources != graph.targets])
    return Census(graph, found, keys, counts[keys], is_edge)
