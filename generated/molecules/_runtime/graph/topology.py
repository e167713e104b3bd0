"""A simple graph, the members of each node's neighbourhood, and the messages between nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..jit import inlined, native
from .arrays import MOST_ENTRIES, Array, available_bytes, owners, ranges, reserve, starts_of
from .inputs import NODE_BITS, EdgeList, label_numbers
from .settings import CODE_BITS, CODE_MASK, FIRST_LABEL, Settings

SMALLER = "Use fewer hops, or smaller graphs or batches."

_NODE_MASK = (1 << NODE_BITS) - 1
_BYTES_FOR_A_MEMBER = 40
"""What classifying takes at its peak, for each member of each message's neighbourhood."""


class Topology(NamedTuple):
    """Node v has `neighbours[starts[v]:starts[v + 1]]` and `members[rows[v]:rows[v + 1]]`.

    Both lists rise. `links` go with neighbours, and `relations` with members. Messages are sorted
    by target, then source, and include each node's message to itself.
    """

    labels: Array
    starts: Array
    neighbours: Array
    links: Array
    rows: Array
    members: Array
    relations: Array
    sources: Array
    targets: Array


def topology(edges: EdgeList, settings: Settings) -> Topology:
    """Merge repeated edges, drop self-loops, and find the neighbourhoods."""
    nodes = edges.nodes
    reserve(64 * nodes, f"{nodes:,} nodes", SMALLER)
    incoming, pairs, links = coded_edges(edges, settings)
    starts = pairs.searchsorted(np.arange(nodes + 1) << NODE_BITS)
    neighbours = (pairs & _NODE_MASK).astype(np.int32)
    if settings.hops is None:
        _reserve_members(2 * (edges.sizes.astype(float) ** 3).sum())
        rows, members, relations = _whole_graphs(edges.sizes, pairs, links, settings)
        sources, targets = members, owners(np.diff(rows))
    else:
        rows, members, relations = _balls(starts, neighbours, links, settings)
        messages = np.concatenate([incoming, pair_keys(np.arange(nodes), np.arange(nodes))])
        messages.sort()
        sources, targets = messages & _NODE_MASK, messages >> NODE_BITS
        sizes = rows[1:] - rows[:-1]
        _reserve_members(sizes[sources].sum() + sizes[targets].sum())
    labels = label_numbers(edges.node_labels, settings.node_labels, nodes, "node")
    ends = sources.astype(np.int32), targets.astype(np.int32)
    return Topology(labels, starts, neighbours, links, rows, members, relations, *ends)


def pair_keys(major: Array, minor: Array) -> Array:
    """Return one number for each pair of nodes, which sorts as the pair does."""
    keys: Array = major.astype(np.int64, copy=False) << NODE_BITS | minor
    return keys


def _reserve_members(count: float) -> None:
    what = f"neighbourhoods with {count:,.0f} members in all"
    if count > MOST_ENTRIES:
        raise MemoryError(f"{what} are over the limit of 2^31. {SMALLER}")
    reserve(count * _BYTES_FOR_A_MEMBER, what, SMALLER)


def coded_edges(edges: EdgeList, settings: Settings) -> tuple[Array, Array, Array]:
    """Return the edges by (target, source), the adjacent pairs both ways, and the pairs' links."""
    sources, targets = edges.edge_index
    labels = label_numbers(edges.edge_labels, settings.edge_labels, len(sources), "edge")
    coded = (pair_keys(targets, sources) << CODE_BITS | labels + FIRST_LABEL)[sources != targets]
    coded = _distinct(coded)
    incoming, codes = coded >> CODE_BITS, coded & CODE_MASK
    if (repeated := incoming[1:][incoming[1:] == incoming[:-1]]).size:
        raise ValueError(f"the edge {_edge_name(edges, repeated[0])} has two different labels.")
    reverse = pair_keys(incoming & _NODE_MASK, incoming >> NODE_BITS)
    if settings.directed:
        pairs = _distinct(np.concatenate([incoming, reverse]))
        links = np.zeros(len(pairs), np.int32)
        links[pairs.searchsorted(incoming)] = codes << CODE_BITS
        links[pairs.searchsorted(reverse)] |= codes
        return incoming, pairs, links
    if not np.array_equal(np.sort(reverse << CODE_BITS | codes), coded):
        if (lone := incoming[~np.isin(reverse, incoming)]).size:
            raise ValueError(
                f"the edge {_edge_name(edges, lone[0])} has no reverse, and the spec says "
                "'directed: false'. Add the reverses, as with torch.cat([edge_index, "
                "edge_index.flip(0)], 1) or to_undirected(), or build with 'directed: true'."
            )
        uneven = incoming[codes[incoming.searchsorted(reverse)] != codes]
        raise ValueError(
            f"the edge {_edge_name(edges, uneven[0])} and its reverse differ in label."
        )
    return incoming, incoming, (codes << CODE_BITS | codes).astype(np.int32)


def _distinct(keys: Array) -> Array:
    """As `np.unique`, which takes several times as long."""
    keys.sort()
    repeats = keys[1:] == keys[:-1]
    return np.delete(keys, repeats.nonzero()[0]) if repeats.any() else keys


def _edge_name(edges: EdgeList, key: int) -> str:
    return f"{edges.name(key & _NODE_MASK)} -> {edges.name(key >> NODE_BITS)}"


@inlined
def _neighbour_relation(link: int, directed: bool) -> int:
    return 1 + directed * (link > CODE_MASK) * (1 + (link & CODE_MASK > 0))


def _whole_graphs(sizes: Array, pairs: Array, links: Array, settings: Settings) -> list[Array]:
    firsts, counts = starts_of(sizes)[:-1].repeat(sizes), sizes.repeat(sizes)
    rows, members = starts_of(counts), ranges(firsts, counts).astype(np.int32)
    origins = rows[:-1] - firsts
    relations = np.full(len(members), len(settings.distances) - 1, np.int8)
    relations[origins + np.arange(len(origins))] = 0
    adjacent = origins[pairs >> NODE_BITS] + (pairs & _NODE_MASK)
    relations[adjacent] = _neighbour_relation(links, settings.directed)  # type: ignore[arg-type]
    return [rows, members, relations]


def _balls(starts: Array, neighbours: Array, links: Array, settings: Settings) -> list[Array]:
    nodes = len(starts) - 1
    search = starts, neighbours, links, settings.reach, settings.directed
    most = MOST_ENTRIES
    if settings.reach < 2:
        sizes = 1 + settings.reach * (starts[1:] - starts[:-1])
    else:
        # Each member belongs to at least two messages, at both of their ends.
        most = min(most, available_bytes() // _BYTES_FOR_A_MEMBER) // 4
        sizes = np.zeros(nodes, np.int64)
        empty = np.empty(0, np.int32), np.empty(0, np.int8)
        if _search(*search, np.full((3, nodes), -1, np.int32), most, sizes, *empty) > most:
            raise MemoryError(
                f"neighbourhoods of {settings.reach} hops have over {most:,} members in all, "
                f"which is more than fits in memory. {SMALLER}"
            )
    rows = starts_of(sizes)
    members, relations = np.empty(rows[-1], np.int32), np.empty(rows[-1], np.int8)
    _search(*search, np.full((3, nodes), -1, np.int32), most, rows[:-1].copy(), members, relations)
    return [rows, members, relations]


@native
def _search(
    starts: Array,
    neighbours: Array,
    links: Array,
    hops: int,
    directed: bool,
    work: Array,
    most: int,
    cursors: Array,
    members: Array,
    relations: Array,
) -> int:
    """Enter each node as a member of those it reaches, which sorts their lists. Or only count."""
    visitor, queue, relation = work[0], work[1], work[2]
    total = 0
    for node in range(len(cursors)):
        visitor[node], queue[0], relation[0] = node, node, 0
        done, found = 0, 1
        for distance in range(1, hops + 1):
            frontier, done = range(done, found), found
            for position in frontier:
                for at in range(starts[queue[position]], starts[queue[position] + 1]):
                    if visitor[neighbours[at]] != node:
                        visitor[neighbours[at]], queue[found] = node, neighbours[at]
                        relation[found] = distance + 2 * directed
                        if distance == 1:
                            relation[found] = _neighbour_relation(reverse(links[at]), directed)
                        found += 1
        for position in range(found):
            if len(members):
                members[cursors[queue[position]]] = node
                relations[cursors[queue[position]]] = relation[position]
            cursors[queue[position]] += 1
        total += found
        if total > most:
            break
    return total


@inlined
def reverse(link: int) -> int:
    """Return a link as its other end sees it."""
    return link >> CODE_BITS | (link & CODE_MASK) << CODE_BITS


def joined(parts: Sequence[Topology]) -> Topology:
    """Put graphs side by side."""
    fields = dict(zip(Topology._fields, zip(*parts, strict=True), strict=True))
    counts = {name: np.array([*map(len, arrays)]) for name, arrays in fields.items()}
    whole = {name: np.concatenate(arrays) for name, arrays in fields.items()}
    if counts["labels"].sum() > 1 << NODE_BITS:
        raise ValueError(f"a batch may have {1 << NODE_BITS:,} nodes at most.")
    for name, numbered in (
        *((name, "labels") for name in ("neighbours", "members", "sources", "targets")),
        ("starts", "neighbours"),
        ("rows", "members"),
    ):
        whole[name] += starts_of(counts[numbered])[:-1].repeat(counts[name])
    for name in ("starts", "rows"):  # a graph's end is the next one's start
        whole[name] = np.delete(whole[name], starts_of(counts[name])[1:-1])
    return Topology(**whole)
