"""The kernel that is natural on every graph, since it depends on the members' roles alone.

An entry [target's member a, source's member b] sums a weight for their two roles, one more if a is
b, and one more for an edge between them, in each direction. The ends are alone in their roles, so
they need only the first. Each edge label adds a copy of the edges' weights of its own.
"""

from itertools import product

import numpy as np

from .arrays import Array
from .settings import (
    CENTRE,
    CODE_BITS,
    CODE_MASK,
    FIRST_INNER,
    FIRST_LABEL,
    SOURCE,
    TARGET,
    Settings,
)
from .shapes import Shape

BLOCK, DIAGONAL, ADJACENT = range(3)
"""The parts of a pair of roles. ADJACENT is for b -> a, and the next for a -> b if that differs."""


class SharedKernel:
    """Numbers the shared weights between two features, each "neighbours" (True) or "trivial".

    `weights[variant, target role, source role, part]` is a number below `dimension`, or -1.
    Variant 0 serves every message, and variant 1 + i adds to those along an edge of label i.
    """

    def __init__(self, settings: Settings, features: tuple[bool, bool]) -> None:
        self._settings = settings
        labels = len(settings.edge_labels.names) if settings.edge_labels else 1
        # Across a whole graph, even one label tells an edge from a pair that has none.
        self.variants = 1 + labels * (labels > 1 or settings.hops is None)
        self.directions = 1 + settings.directed
        count = len(settings.roles)
        exists = np.zeros((self.variants, count, count, ADJACENT + self.directions), bool)
        for target, source in product(range(count), repeat=2):
            if settings.shared and self._joins(target, source, features):
                variants = 1 if settings.roles[target].is_of_node else self.variants
                exists[:variants, target, source] = self._parts(target, source)
        self.dimension = int(exists.sum())
        self.weights = np.where(exists, exists.cumsum().reshape(exists.shape) - 1, -1)

    def _joins(self, target: int, source: int, features: tuple[bool, bool]) -> bool:
        a, b = self._settings.roles[target], self._settings.roles[source]
        return (
            a.is_of_node == b.is_of_node
            and (b.of_source if features[0] else source in (SOURCE, CENTRE))
            and (a.of_target if features[1] else target in (TARGET, CENTRE))
        )

    def _parts(self, target: int, source: int) -> list[bool]:
        a, b = self._settings.roles[target], self._settings.roles[source]
        is_inner = min(target, source) >= FIRST_INNER
        may_touch = all(abs(i - j) <= 1 for i, j in zip(a.distances, b.distances, strict=True))
        return [True, is_inner and target == source, *[is_inner and may_touch] * self.directions]

    def at(self, shape: Shape, targets: Array, sources: Array) -> Array:
        """Return the weights that each of these entries sums, as rows filled up with -1."""
        matrix = shape.matrix()
        links = matrix[targets, sources]
        parts = [links >= 0, targets == sources, links >> CODE_BITS > 0, links & CODE_MASK > 0]
        applies = np.stack(parts[: ADJACENT + self.directions], 1)
        code = matrix[shape.roles == SOURCE][:, shape.roles == TARGET].sum() & CODE_MASK
        variant = 1 + code - FIRST_LABEL
        variants = [0, variant] if 0 < variant < self.variants else [0]
        weights = [self.weights[v, shape.roles[targets], shape.roles[sources]] for v in variants]
        return np.concatenate([np.where(applies, numbers, -1) for numbers in weights], 1)
