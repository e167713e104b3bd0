"""Cut the neighbourhood of one message out of a graph, in compiled code."""

from typing import NamedTuple

import numpy as np

from ..jit import inlined
from .arrays import Array
from .topology import Topology

_HUB = 16
"""A member with this many neighbours for each member is searched rather than scanned."""


class Neighbourhood(NamedTuple):
    """Room for one neighbourhood. Member i is linked to `others[starts[i]:starts[i + 1]]`.

    `offsets[side, i]` is its place among the members of the source (side 0) or the target, or -1.
    `places` maps the graph's nodes to members, and is all -1 between calls.
    """

    nodes: Array
    roles: Array
    offsets: Array
    starts: Array
    others: Array
    links: Array
    places: Array

    @staticmethod
    def within(graph: Topology) -> "Neighbourhood":
        """Allocate room for the whole graph. Only the part that is used takes memory."""
        nodes = np.empty((6, len(graph.labels) + 1), np.int32)
        others, links = np.empty((2, len(graph.neighbours)), np.int32)
        nodes[5] = -1
        return Neighbourhood(nodes[0], nodes[1], nodes[2:4], nodes[4], others, links, nodes[5])


@inlined
def find_members(graph: Topology, role_table: Array, message: int, out: Neighbourhood) -> int:
    """Merge the members of a message's two ends, and return their number."""
    source, target = graph.sources[message], graph.targets[message]
    roles, far = role_table[1 if source == target else 0], role_table.shape[1] - 1
    left, left_end = graph.rows[source], graph.rows[source + 1]
    right, right_end = graph.rows[target], graph.rows[target + 1]
    size = 0
    while left < left_end or right < right_end:
        a = graph.members[left] if left < left_end else len(graph.labels)
        b = graph.members[right] if right < right_end else len(graph.labels)
        out.nodes[size] = min(a, b)
        out.offsets[0, size] = left - graph.rows[source] if a <= b else -1
        out.offsets[1, size] = right - graph.rows[target] if b <= a else -1
        out.roles[size] = roles[
            graph.relations[left] if a <= b else far, graph.relations[right] if b <= a else far
        ]
        left, right, size = left + (a <= b), right + (b <= a), size + 1
    return size


@inlined
def find_links(graph: Topology, size: int, out: Neighbourhood) -> int:
    """List the links among the members, from both ends, and return their number."""
    for member in range(size):
        out.places[out.nodes[member]] = member
    count = 0
    for member in range(size):
        node = out.nodes[member]
        out.starts[member] = count
        if graph.starts[node + 1] - graph.starts[node] > _HUB * size:
            for other in range(size):
                link = link_between(graph, node, out.nodes[other])
                if link:
                    out.others[count], out.links[count] = other, link
                    count += 1
            continue
        for at in range(graph.starts[node], graph.starts[node + 1]):
            other = out.places[graph.neighbours[at]]
            if other >= 0:
                out.others[count], out.links[count] = other, graph.links[at]
                count += 1
    out.starts[size] = count
    for member in range(size):
        out.places[out.nodes[member]] = -1
    return count


@inlined
def link_between(graph: Topology, node: int, other: int) -> int:
    """Return the link from one node to another, or 0."""
    low, high = graph.starts[node], graph.starts[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if graph.neighbours[middle] == other:
            return int(graph.links[middle])
        if graph.neighbours[middle] < other:
            low = middle + 1
        else:
            high = middle
    return 0
