"""Find the few distinct neighbourhoods of a graph, so that only those need a canonical form.

Members are put in an order that seldom depends on the nodes' numbers: by colour refinement, with
ties broken by a walk. Neighbourhoods that then read the same share a key. Keys are compared whole,
so equal keys are always isomorphic, though one class may have several.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..integers import next_power_of_2
from ..jit import inlined, native
from .arrays import Array, grown, starts_of
from .neighbourhoods import Neighbourhood, find_links, find_members
from .settings import FIRST_INNER, Settings
from .shapes import Shape
from .topology import SMALLER, Topology

Progress = Callable[[Sequence[int]], Iterable[int]]

_ROUNDS = 2
_STEP = 2**12


class Survey(NamedTuple):
    """The key of each message, or -1 if its neighbourhood is too large.

    From `order_starts[message]` on, `order` lists the source's members and then the target's, by
    their places at that end, as the key has them. A key is a `Shape`, flattened. Isomorphic ones
    have equal `invariants`.
    """

    keys: Array
    order: Array
    order_starts: Array
    key_starts: Array
    invariants: Array
    text: Array

    def key(self, number: int) -> Array:
        """Return one of the distinct keys."""
        return self.text[self.key_starts[number] : self.key_starts[number + 1]]

    def shape(self, number: int) -> Shape:
        """Return the neighbourhood that a key describes."""
        key = self.key(number)
        return Shape.of(*np.split(key[1:], [key[0], 2 * key[0]]))


class _Work(NamedTuple):
    """`table` is a hash table of key numbers. `lists` holds the links once more, renumbered."""

    table: Array
    colours: Array
    members: Array
    lists: Array


def survey(
    graph: Topology,
    settings: Settings,
    largest: int,
    wanted: Array | None = None,
    progress: Progress = iter,
) -> Survey:
    """Key each neighbourhood of up to `largest` members, if its invariant is among the `wanted`."""
    messages, nodes = len(graph.sources), len(graph.labels)
    sizes = graph.rows[1:] - graph.rows[:-1]
    sizes[sizes > largest] = -2 * largest
    starts = starts_of(np.maximum(sizes[graph.sources] + sizes[graph.targets], 0))
    found = Survey(
        np.full(messages, -1, np.int32),
        np.zeros(starts[-1], np.int32),
        starts,
        np.zeros(messages + 1, np.int64),
        np.empty(messages, np.uint64),
        np.empty(_STEP, np.int32),
    )
    work = _Work(
        np.zeros(next_power_of_2(2 * messages + 1), np.int32),
        np.empty((2, nodes), np.uint64),
        np.empty((5, nodes + 1), np.int32),
        np.empty((2, len(graph.neighbours)), np.int32),
    )
    wanted = np.empty(0, np.uint64) if wanted is None else wanted
    tables = tuple(graph), tuple(Neighbourhood.within(graph)), tuple(work)
    rules = settings.role_table, largest, wanted
    keys = 0
    for message in progress(range(0, messages, _STEP)):
        stop = min(message + _STEP, messages)
        while message < stop:
            message, keys, room = _survey(tables, tuple(found), *rules, message, stop, keys)
            if room:
                text = grown(found.text, room, "the distinct neighbourhoods", SMALLER)
                found = found._replace(text=text)
    return found._replace(invariants=found.invariants[:keys])


@native
def _survey(
    tables: tuple[Any, ...],
    results: tuple[Array, ...],
    role_table: Array,
    largest: int,
    wanted: Array,
    first: int,
    stop: int,
    keys: int,
) -> tuple[int, int, int]:
    """Return the next message, the number of keys, and the room that the text needs to go on."""
    graph, near, work = Topology(*tables[0]), Neighbourhood(*tables[1]), _Work(*tables[2])
    out = Survey(*results)
    for message in range(first, stop):
        if out.order_starts[message] == out.order_starts[message + 1]:
            continue
        size = find_members(graph, role_table, message, near)
        if size > largest:
            continue
        links = find_links(graph, size, near)
        invariant = _refine(graph, size, near, work.colours)
        if len(wanted) and not _contains(wanted, invariant):
            continue
        start = out.key_starts[keys]
        end = start + 1 + 2 * size + 3 * links // 2
        if end > len(out.text):
            return message, keys, end
        _walk(size, near, work)
        _write_key(graph, size, near, work, out.text[start:end])
        key = _intern(work.table, out, keys, end)
        if key == keys:
            out.invariants[key], out.key_starts[key + 1] = invariant, end
            keys += 1
        out.keys[message] = key
        at, order = out.order_starts[message], work.members[0]
        for side in range(2):
            for position in range(size):
                if near.offsets[side, order[position]] >= 0:
                    out.order[at] = near.offsets[side, order[position]]
                    at += 1
    return stop, keys, 0


@inlined
def _mixed(state: np.uint64, value: int) -> np.uint64:
    state = (state + np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (state ^ state >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


@inlined
def _contains(ordered: Array, value: np.uint64) -> bool:
    low, high = 0, len(ordered) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return bool(ordered[low] == value)


@inlined
def _refine(graph: Topology, size: int, near: Neighbourhood, colours: Array) -> np.uint64:
    """Leave in `colours[0]` a hash of each member's surroundings, and return a hash of them all."""
    for member in range(size):
        colours[0, member] = _mixed(
            np.uint64(near.roles[member] << 32), graph.labels[near.nodes[member]]
        )
    total = np.uint64(0)
    for step in range(_ROUNDS):
        old, new = colours[step & 1], colours[~step & 1]
        for member in range(size):
            colour = old[member]
            for at in range(near.starts[member], near.starts[member + 1]):
                colour += _mixed(old[near.others[at]], near.links[at])
            new[member] = _mixed(colour, 0)
            total += new[member]
    return total


@inlined
def _walk(size: int, near: Neighbourhood, work: _Work) -> None:
    """Put in `members[0]` the ends, then the rest depth first, choosing by colour."""
    order, ranked, stack, cursors = (
        work.members[0],
        work.members[1],
        work.members[2],
        work.members[3],
    )
    colours, placed = work.colours[0], work.members[4]
    gap = size
    for member in range(size):
        ranked[member], placed[member] = member, 0
    while gap > 1:  # Shell's sort: numba's own allocates
        gap = max(gap * 2 // 5, 1) if gap > 8 else 1
        for position in range(gap, size):
            member, at = ranked[position], position
            while at >= gap and colours[ranked[at - gap]] > colours[member]:
                ranked[at] = ranked[at - gap]
                at -= gap
            ranked[at] = member
    _sort_links(size, near, ranked, cursors, work.lists)
    count = 0
    for position in range(size):
        member = ranked[position]
        cursors[member] = near.starts[member]
        if near.roles[member] < FIRST_INNER:
            order[count], placed[member] = member, 1
            count += 1
    for position in range(size):
        stack[0] = ranked[position]
        depth = 1 - placed[stack[0]]
        while depth:
            member = stack[depth - 1]
            if not placed[member]:
                order[count], placed[member] = member, 1
                count += 1
            at = cursors[member]
            while at < near.starts[member + 1] and placed[ranked[work.lists[0, at]]]:
                at += 1
            cursors[member] = at
            if at < near.starts[member + 1]:
                stack[depth] = ranked[work.lists[0, at]]
                depth += 1
            else:
                depth -= 1


@inlined
def _sort_links(size: int, near: Neighbourhood, order: Array, cursors: Array, lists: Array) -> None:
    """List each member's neighbours by their positions in `order`, and their links to it."""
    for member in range(size):
        cursors[member] = near.starts[member]
    for position in range(size):
        for at in range(near.starts[order[position]], near.starts[order[position] + 1]):
            other = near.others[at]
            lists[0, cursors[other]], lists[1, cursors[other]] = position, near.links[at]
            cursors[other] += 1


@inlined
def _write_key(graph: Topology, size: int, near: Neighbourhood, work: _Work, key: Array) -> None:
    order, lists = work.members[0], work.lists
    _sort_links(size, near, order, work.members[3], lists)
    key[0], end = size, 1 + 2 * size
    for position in range(size):
        member = order[position]
        key[1 + position] = near.roles[member]
        key[1 + size + position] = graph.labels[near.nodes[member]]
        for at in range(near.starts[member], near.starts[member + 1]):
            if lists[0, at] < position:
                key[end], key[end + 1], key[end + 2] = lists[0, at], position, lists[1, at]
                end += 3


@inlined
def _intern(table: Array, out: Survey, keys: int, end: int) -> int:
    """Return the number of the key that was just written: `keys` itself if it is new."""
    start, digest = out.key_starts[keys], np.uint64(0)
    for at in range(start, end):
        digest = digest * np.uint64(0x100000001B3) + np.uint64(out.text[at])
    slot = np.int64(_mixed(digest, 0) >> np.uint64(32)) & (len(table) - 1)
    while table[slot]:
        other = out.key_starts[table[slot] - 1]
        if out.key_starts[table[slot]] - other == end - start:
            differences = 0
            for at in range(end - start):
                differences |= out.text[other + at] ^ out.text[start + at]
            if not differences:
                return int(table[slot] - 1)
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = keys + 1
    return keys
