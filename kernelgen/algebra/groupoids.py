"""What a domain tells the solver: classes of nodes and edges, and the isomorphisms among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .exact import Matrix
from .groups import FiniteGroup
from .representations import Representation, direct_sum, dual


@dataclass(frozen=True, eq=False)
class NodeClass:
    """Nodes with isomorphic neighbourhoods, and generators of one's automorphisms."""

    name: str
    automorphisms: tuple[Matrix, ...]


class Isomorphism(NamedTuple):
    """A map g between edge neighbourhoods, as its restrictions s(g) and t(g) to the two ends."""

    source: Matrix
    target: Matrix


@dataclass(frozen=True, eq=False)
class EdgeClass:
    """Edges with isomorphic neighbourhoods. They share one kernel.

    `automorphisms` generate the maps from the representative edge to itself, `order` in all.
    A node's message to itself is a class of kind "node". `spelled` names an automorphism, if its
    target's end alone does not tell it.
    """

    name: str
    kind: Literal["node", "edge"]
    source: NodeClass
    target: NodeClass
    automorphisms: tuple[Isomorphism, ...]
    order: int
    spelled: Callable[[Isomorphism], str] | None = None

    def name_of(self, g: Isomorphism, by_target: Callable[[Matrix], str]) -> str:
        """Name one of its automorphisms."""
        return self.spelled(g) if self.spelled else by_target(g.target)


@dataclass(frozen=True, eq=False)
class Feature:
    """A representation of the node groupoid: at each class of node, a direct sum."""

    name: str
    summands: Mapping[NodeClass, tuple[Representation, ...]]

    def at(self, node: NodeClass) -> Representation:
        """Return the whole sum at this class of node."""
        return direct_sum(self.name, self.summands[node])

    def dual(self) -> "Feature":
        """Return the feature that this one's gradients carry. An orthogonal one is its own."""
        duals = {part: dual(part) for parts in self.summands.values() for part in parts}
        summands = {node: tuple(duals[p] for p in parts) for node, parts in self.summands.items()}
        return Feature(self.name, summands)


class Edge(NamedTuple):
    """One edge, and the isomorphism that takes its class's representative to it."""

    edge_class: EdgeClass
    transport: Isomorphism


class Move(NamedTuple):
    """Where a symmetry of a star sends an edge, and its restriction to that edge's far end."""

    edge: int
    far_end: Matrix


@dataclass(frozen=True, eq=False)
class Star:
    """All the edges that arrive at one node, with the small group that permutes them.

    `moves[g][e]` is what element number g does to edge number e. A large group has no `irreps`.
    """

    centre: NodeClass
    edges: tuple[Edge, ...]
    group: FiniteGroup
    irreps: tuple[Representation, ...]
    moves: tuple[tuple[Move, ...], ...]


@dataclass(frozen=True, eq=False)
class Groupoid:
    """The symmetry of one layer."""

    classes: tuple[EdgeClass, ...]
    star: Star


def orbit_groupoid(
    node: NodeClass,
    group: FiniteGroup,
    irreps: tuple[Representation, ...],
    images: Sequence[Sequence[int]],
    names: Mapping[int, str],
    centre: int | None,
) -> Groupoid:
    """Classify edges between nodes of one class, where element g takes edge e to `images[g][e]`.

    Of each orbit, the edge that `names` lists first is the representative. `centre` is the node's
    message to itself.
    """
    moves = tuple(
        tuple(Move(image, g) for image in row)
        for g, row in zip(group.elements, images, strict=True)
    )
    classes = []
    edges: dict[int, Edge] = {}
    for edge, name in names.items():
        if edge in edges:
            continue
        orbit = [row[edge] for row in moves]
        keepers = [g for image, g in orbit if image == edge]
        stabiliser = group if len(keepers) == len(group) else group.subgroup(keepers)
        automorphisms = tuple(Isomorphism(g, g) for g in stabiliser.generators)
        kind: Literal["node", "edge"] = "node" if edge == centre else "edge"
        classes.append(EdgeClass(name, kind, node, node, automorphisms, len(stabiliser)))
        for image, g in orbit:
            edges.setdefault(image, Edge(classes[-1], Isomorphism(g, g)))
    star = Star(node, tuple(edges[edge] for edge in range(len(names))), group, irreps, moves)
    return Groupoid(tuple(classes), star)
