"""The way of one class's messages, from their sources through one product to their targets."""

from typing import NamedTuple

import numpy as np
import torch

from .elements import Indices, products
from .plan import EdgeClass, NodeClass
from .sums import Sum
from .transport import Turns

_WORTH_JOINING = 0.85
"""Rows are joined if that leaves at most this share of the products."""


class Route(NamedTuple):
    """Read each distinct (source, element), join those to each distinct (target, element), write.

    The kernel commutes with `join`, so it multiplies on the side that has fewer rows.
    """

    read: Sum
    into_edge: Turns
    join: Sum
    into_target: Turns
    write: Sum

    @property
    def multiplies_first(self) -> bool:
        """Whether the kernel comes before `join`."""
        return self.read.height < self.join.height

    @property
    def products(self) -> int:
        """The number of rows that the kernel multiplies."""
        return min(self.read.height, self.join.height)


def plan_route(
    edge_class: EdgeClass,
    ends: tuple[NodeClass, NodeClass],
    counts: tuple[int, int],
    edges: Indices,
    device: torch.device,
) -> Route:
    """Take edges as the rows source, target, element at the source, element at the target."""
    tables = [products(end) for end in ends]
    pairs = np.array([edge_class.at_source, edge_class.at_target])

    def keys(side: int) -> list[tuple[Indices, Indices]]:
        """An automorphism changes no message, so take the one that gives a side least elements."""
        chosen = pairs[:, tables[side][:, pairs[side]].argmin(1)[edges[2 + side]]]
        elements = [tables[end][edges[2 + end], chosen[end]] for end in (0, 1)]
        return [
            np.unique(elements[end] * counts[end] + edges[end], return_inverse=True)
            for end in (0, 1)
        ]

    options = map(keys, (1, 0) if pairs.shape[1] > 1 else (1,))
    (reads, read_of), (writes, write_of) = min(options, key=lambda o: sorted(len(k) for k, _ in o))
    at_source, sources = np.divmod(reads, counts[0])
    at_target, targets = np.divmod(writes, counts[1])
    if min(len(reads), len(writes)) > _WORTH_JOINING * edges.shape[1]:
        sources, targets, at_source, at_target = edges
        read_of = write_of = np.arange(len(sources))
    elif not at_source.any() and len(writes) <= len(reads):  # `join` can read the nodes itself
        sources, read_of = np.arange(counts[0]), edges[0]
    elif not at_target.any() and len(sources) < len(writes):
        targets, write_of = np.arange(counts[1]), edges[1]
    return Route(
        Sum.of(np.arange(len(sources)), sources, (len(sources), counts[0]), device),
        Turns.of(tables[0].argmin(1)[at_source], device),
        Sum.of(write_of, read_of, (len(targets), len(sources)), device),
        Turns.of(at_target, device),
        Sum.of(targets, np.arange(len(targets)), (counts[1], len(targets)), device),
    )
