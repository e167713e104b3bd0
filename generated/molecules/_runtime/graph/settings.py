"""What a spec says about neighbourhoods, and the roles that their members can have."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from .arrays import Array

SOURCE, TARGET, CENTRE, FIRST_INNER = range(4)
"""The roles of an edge's ends, of a node in its own neighbourhood, and the first of the rest."""

NO_EDGE, UNKNOWN_LABEL, FIRST_LABEL = range(3)
"""The codes of an edge. A link from u to v is `code(u->v) | code(v->u) << CODE_BITS`."""

CODE_BITS = 10
CODE_MASK = (1 << CODE_BITS) - 1


class Labels(NamedTuple):
    """The labels that a package knows, and the one that a one-hot row's first column stands for."""

    names: tuple[str, ...]
    first: int = 0


class Role(NamedTuple):
    """A kind of member: its distances to the source and the target, and whose member it is."""

    is_of_node: bool
    distances: tuple[int, int]
    of_source: bool
    of_target: bool


@dataclass(frozen=True)
class Settings:
    """`hops` is None for the whole graph. Without `shared`, an unseen class is an error."""

    hops: int | None
    directed: bool
    shared: bool
    node_labels: Labels | None
    edge_labels: Labels | None

    @property
    def reach(self) -> int:
        """The greatest distance that roles tell apart."""
        return 1 if self.hops is None else self.hops

    @cached_property
    def distances(self) -> list[int]:
        """The distance of each relation that a node can have to a centre. The last is "farther".

        In a directed graph, a neighbour has one of three: it is reached, it reaches, or both.
        """
        neighbours = [1] * (3 if self.directed else 1) if self.reach else []
        return [0, *neighbours, *range(2, self.reach + 1), self.reach + 1]

    @cached_property
    def _relations(self) -> list[tuple[bool, int, int]]:
        """For each inner role: whether it is a node's, and its relations to source and target."""
        distances = self.distances
        inner = range(1, len(distances))
        reached = [r for r in inner if self._is_member(distances[r])]
        return [(True, r, r) for r in reached] + [
            (False, s, t)
            for s, t in product(inner, inner)
            if abs(distances[s] - distances[t]) <= 1 and (s in reached or t in reached)
        ]

    @cached_property
    def roles(self) -> list[Role]:
        """Every role, by its number."""
        places = [(False, 0, 1), (False, 1, 0), (True, 0, 0)]
        places += [(of, self.distances[s], self.distances[t]) for of, s, t in self._relations]
        return [Role(of, (s, t), self._is_member(s), self._is_member(t)) for of, s, t in places]

    @cached_property
    def role_table(self) -> Array:
        """The role at [is it a node's own message, relation to source, relation to target]."""
        table = np.full((2, len(self.distances), len(self.distances)), -1, np.int32)
        table[0, 0, :], table[0, :, 0], table[1, 0, 0] = SOURCE, TARGET, CENTRE
        for role, (is_of_node, source, target) in enumerate(self._relations, FIRST_INNER):
            table[int(is_of_node), source, target] = role
        return table

    @cached_property
    def sides(self) -> Array:
        """Whether a role is a member at [the source or the target, role]."""
        return np.array([(role.of_source, role.of_target) for role in self.roles]).T

    def _is_member(self, distance: int) -> bool:
        return self.hops is None or distance <= self.hops
