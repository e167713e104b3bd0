"""List the products that a plan needs on one graph. Back ends see nothing else of the graph."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import inlined, native, subroutine
from .arrays import Array, Bags, grouped, grown, ranges, reserve, starts_of
from .catalogue import UNSEEN, Classification
from .neighbourhoods import Neighbourhood, find_links, find_members, link_between
from .plan import Plan, Recipes
from .settings import CENTRE, CODE_BITS, CODE_MASK, FIRST_INNER, FIRST_LABEL
from .shared_kernel import ADJACENT, BLOCK, DIAGONAL
from .topology import SMALLER, Topology

GROUP, SOURCES, TARGETS, MESSAGE, RECORD = 0, 1, 3, 5, 6
"""The columns of a record. Each side has two: where its rows start in `rows`, and their number."""

_BYTES_FOR_A_RECORD = 48
_BYTES_FOR_AN_ENTRY = 40


class Products:
    """A record for each use of a group. The groups that occur are numbered from 0.

    A group of one matrix multiplies the sum of a record's source rows, and adds that to each of its
    target rows. An unrolled group gets all the members' rows, in its representative's order.
    Group g has the matrices from `first_matrices[g]` on, and `fold` makes them from the weights.
    """

    def __init__(self, graph: Topology, classes: Classification, plan: Plan) -> None:
        self.plan, self.graph = plan, graph
        self.records, self.rows = _records(graph, classes, plan)
        reserve(len(self.records) * _BYTES_FOR_A_RECORD, "a back end's tables", SMALLER)
        self.heights = [len(graph.members if rows else graph.labels) for rows in plan.features]
        self.by_group, starts = grouped(self.records[:, GROUP], len(plan.kinds))
        counts = starts[1:] - starts[:-1]
        used = counts.nonzero()[0]
        self.records[:, GROUP] = ((counts > 0).cumsum() - 1)[self.records[:, GROUP]]
        self.counts, self.kinds, self.sizes = counts[used], plan.kinds[used], plan.group_sizes[used]
        self.group_starts, self.first_matrices = starts_of(self.counts), starts_of(self.sizes)
        self.fold = plan.matrices.take(ranges(used, self.sizes))

    def pieces(self, lengths: Array) -> tuple[Array, Array, Array]:
        """Cut each group of `by_group` to its length. Return the groups, starts and stops."""
        counts = -(-self.counts // lengths)
        groups = np.arange(len(counts)).repeat(counts)
        length = lengths[groups]
        starts = self.group_starts[groups] + length * ranges(np.zeros_like(counts), counts)
        return groups, starts, np.minimum(starts + length, self.group_starts[groups + 1])

    def reserve_entries(self) -> None:
        """Make sure that there is room for tables that list each record's rows."""
        entries = self.records[:, [SOURCES + 1, TARGETS + 1]].sum()
        reserve(entries * _BYTES_FOR_AN_ENTRY, "a back end's tables", SMALLER)

    def unfold(self, groups: Array) -> Bags:
        """Return the map to the weights' gradient from that of these groups' matrices."""
        matrices = ranges(self.first_matrices[groups], self.sizes[groups])
        return self.fold.take(matrices).transposed(self.plan.dimension)


class _Roles(NamedTuple):
    """One neighbourhood's members by [side, role], as spans of the rows that are being written.

    `members[side]` follows those rows, and `places[side, member]` is its inverse.
    """

    starts: Array
    counts: Array
    members: Array
    places: Array
    marks: Array


def _records(graph: Topology, classes: Classification, plan: Plan) -> tuple[Array, Array]:
    recipes, settings = plan.recipes, plan.catalogue.settings
    counts = np.bincount(classes.classes - UNSEEN, minlength=len(recipes.pick_starts))
    needs = [
        counts[1:] @ np.diff(starts) + counts[0] * guess
        for starts, guess in ((recipes.product_starts, 8), (recipes.pick_starts, 8))
    ]
    tables = [np.empty((0, RECORD), np.int32), np.empty(0, np.int32)]
    by_role = np.empty((2, 2, len(settings.roles)), np.int32)
    by_member = np.zeros((5, len(graph.labels)), np.int32)
    roles = _Roles(by_role[0], by_role[1], by_member[:2], by_member[2:4], by_member[4])
    parts = tuple(map(tuple, (graph, classes, recipes, Neighbourhood.within(graph), roles)))
    done = np.zeros(4, np.int64)
    while any(needs):
        what = "the table of products"
        tables = [grown(t, need, what, SMALLER) for t, need in zip(tables, needs, strict=True)]
        needs = list(_expand(parts, settings.role_table, plan.features, done, *tables))
    return tables[0][: done[2]], tables[1][: done[3]]


@native
def _expand(
    parts: tuple[Any, ...],
    role_table: Array,
    features: tuple[bool, bool],
    done: Array,
    records: Array,
    rows: Array,
) -> tuple[int, int]:
    """Go on from `done`: (messages, entries of their order, records, rows).

    Return the lengths that `records` and `rows` need for the next message, or zeros at the end.
    """
    graph, classes, recipes = Topology(*parts[0]), Classification(*parts[1]), Recipes(*parts[2])
    near, roles = Neighbourhood(*parts[3]), _Roles(*parts[4])
    for message in range(done[0], len(graph.sources)):
        source, target, number = (
            graph.sources[message],
            graph.targets[message],
            classes.classes[message],
        )
        count, length = done[2], done[3]
        firsts = (
            graph.rows[source] if features[0] else source,
            graph.rows[target] if features[1] else target,
        )
        if number == UNSEEN:
            size = find_members(graph, role_table, message, near)
            links = find_links(graph, size, near) if features[0] and features[1] else 0
            kinds = min(size, len(recipes.shared))
            needs = count + kinds * kinds + size + 2 * links, length + 2 * size + 2 * links
            if needs[0] > len(records) or needs[1] > len(rows):
                return needs
            done[3] = _list_by_role(size, near, features, firsts, roles, rows, length)
            code = link_between(graph, source, target) & CODE_MASK
            variant = 1 + code - FIRST_LABEL if recipes.variants > 1 and code else 0
            _add_shared(near, roles, recipes, variant, done, records, rows)
        else:
            picks = recipes.picks[recipes.pick_starts[number] : recipes.pick_starts[number + 1]]
            first, last = recipes.product_starts[number], recipes.product_starts[number + 1]
            if count + last - first > len(records) or length + len(picks) > len(rows):
                return count + last - first, length + len(picks)
            starts = done[1], done[1] + graph.rows[source + 1] - graph.rows[source]
            for at in range(len(picks)):
                side, place = (0, picks[at]) if picks[at] >= 0 else (1, ~picks[at])
                offset = classes.order[starts[side] + place] if features[side] else 0
                rows[length + at] = firsts[side] + offset
            for at in range(first, last):
                row = recipes.products[at]
                _add(records, done, row[0], (length + row[1], row[2]), (length + row[3], row[4]))
            done[3] += len(picks)
        for at in range(count, done[2]):
            records[at, MESSAGE] = message
        done[0], done[1] = message + 1, done[1] + classes.lengths[message]
    return 0, 0


@inlined
def _add(
    records: Array, done: Array, group: int, sources: tuple[int, int], targets: tuple[int, int]
) -> None:
    at = done[2]
    records[at, GROUP] = group
    records[at, SOURCES], records[at, SOURCES + 1] = sources
    records[at, TARGETS], records[at, TARGETS + 1] = targets
    done[2] = at + 1


@subroutine
def _list_by_role(
    size: int,
    near: Neighbourhood,
    features: tuple[bool, bool],
    firsts: tuple[int, int],
    roles: _Roles,
    rows: Array,
    length: int,
) -> int:
    """Write the rows of each side, role by role, and return the new length of `rows`."""
    for side in range(2):
        counts, starts, origin = roles.counts[side], roles.starts[side], length
        for role in range(len(counts)):
            counts[role] = 0
        for member in range(size):
            role = near.roles[member]
            has_row = near.offsets[side, member] >= 0 if features[side] else role in (side, CENTRE)
            roles.places[side, member] = counts[role] if has_row else -1
            counts[role] += has_row
        for role in range(len(counts)):
            starts[role] = length
            length += counts[role]
        for member in range(size):
            if roles.places[side, member] >= 0:
                at = roles.places[side, member] + starts[near.roles[member]]
                roles.places[side, member], roles.members[side, at - origin] = at, member
                rows[at] = firsts[side] + features[side] * near.offsets[side, member]
    return length


@subroutine
def _add_shared(
    near: Neighbourhood,
    roles: _Roles,
    recipes: Recipes,
    variant: int,
    done: Array,
    records: Array,
    rows: Array,
) -> None:
    """Add the shared kernel's products, in time that follows the members and their links."""
    step = 1 << recipes.directions
    for target_role in range(len(recipes.shared)):
        targets = roles.starts[1, target_role], roles.counts[1, target_role]
        for source_role in range(len(recipes.shared) if targets[1] else 0):
            sources = roles.starts[0, source_role], roles.counts[0, source_role]
            if not sources[1]:
                continue
            first = recipes.shared[target_role, source_role] + variant * recipes.variant_step
            dense = 0
            is_inner = min(target_role, source_role) >= FIRST_INNER
            for direction in range(recipes.directions if is_inner else 0):
                group = first + (ADJACENT + direction) * step
                is_dense = _add_adjacent(
                    near, roles, source_role, targets, direction, group, done, records, rows
                )
                dense |= is_dense << direction
            first += dense
            _add(records, done, first + BLOCK * step, sources, targets)
            for at in range(targets[1] if is_inner and target_role == source_role else 0):
                _add(
                    records,
                    done,
                    first + DIAGONAL * step,
                    (sources[0] + at, 1),
                    (targets[0] + at, 1),
                )


@subroutine
def _add_adjacent(
    near: Neighbourhood,
    roles: _Roles,
    source_role: int,
    targets: tuple[int, int],
    direction: int,
    group: int,
    done: Array,
    records: Array,
    rows: Array,
) -> bool:
    """Sum for each target its neighbours in a role or, if those are most of it, the others.

    Return whether it was the others.
    """
    mask = CODE_MASK << (0 if direction else CODE_BITS)
    first, count = roles.starts[0, source_role], roles.counts[0, source_role]
    members = roles.members[1, targets[0] - roles.starts[1, 0] :]
    edges = 0
    for member in members[: targets[1]]:
        for at in range(near.starts[member], near.starts[member + 1]):
            edges += near.roles[near.others[at]] == source_role and near.links[at] & mask != 0
    is_dense = 2 * edges > count * targets[1]
    for position in range(targets[1] if edges else 0):
        member, start = members[position], done[3]
        for at in range(near.starts[member], near.starts[member + 1]):
            other = near.others[at]
            if near.roles[other] == source_role and near.links[at] & mask:
                if is_dense:
                    roles.marks[other] = 1
                else:
                    rows[done[3]] = rows[roles.places[0, other]]
                    done[3] += 1
        for at in range(first, first + count * is_dense):
            other = roles.members[0, at - roles.starts[0, 0]]
            if not roles.marks[other] and other != member:
                rows[done[3]] = rows[at]
                done[3] += 1
            roles.marks[other] = 0
        if done[3] > start:
            sources = start, done[3] - start
            _add(
                records, done, group + (is_dense << direction), sources, (targets[0] + position, 1)
            )
    return bool(is_dense)
