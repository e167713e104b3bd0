"""What a domain tells the solver: classes of nodes and edges, and the isomorphisms among them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .exact import Matrix, block_diagonal
from .groups import FiniteGroup
from .representations import Representation, dual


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
    A node's message to itself is a class of kind "node".
    """

    name: str
    kind: Literal["node", "edge"]
    source: NodeClass
    target: NodeClass
    automorphisms: tuple[Isomorphism, ...]
    order: int


@dataclass(frozen=True, eq=False)
class Feature:
    """A representation of the node groupoid: at each class of node, a direct sum."""

    name: str
    summands: Mapping[NodeClass, tuple[Representation, ...]]

    def at(self, node: NodeClass) -> Representation:
        """Return the whole sum at this class of node."""
        parts = self.summands[node]
        size = sum(part.dimension for part in parts)
        return Representation(self.name, size, lambda g: block_diagonal(p.matrix(g) for p in parts))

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

    `moves[g][e]` is what element number g does to edge number e.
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
