"""The classes of nodes and edges on an icosahedral grid of any level from 1 on."""

from dataclasses import replace
from typing import NamedTuple

from ...algebra.exact import Matrix, from_entries, from_rows
from ...algebra.groupoids import Edge, EdgeClass, Groupoid, Isomorphism, Move, NodeClass, Star
from ...algebra.groups import FiniteGroup
from ...algebra.irreps import irreps
from ...algebra.representations import Representation
from ...runtime.icosahedral.lattice import DIRECTIONS, TAPS


class Node(NamedTuple):
    """A class of node, whose group lists r^k and then r^k m. The mirror m fixes neighbour 0."""

    kind: NodeClass
    group: FiniteGroup
    sides: int

    @property
    def mirrors(self) -> tuple[Matrix, ...]:
        """The generators that fix the edge to neighbour 0."""
        return self.group.generators[1:]

    def parts(self, element: Matrix) -> tuple[int, int]:
        """Return (k, b) of the element r^k m^b."""
        mirrored, turns = divmod(self.group.index(element), self.sides)
        return turns, mirrored


class Nodes(NamedTuple):
    """Both classes of node, and the flat one's rational irreps, in which kernels compute."""

    flat: Node
    corner: Node
    irreps: tuple[Representation, ...]

    @staticmethod
    def of(mirrors: bool) -> "Nodes":
        """A flat node's group acts on a chart's axes, and a corner's on its five neighbours."""
        on_axes = [from_rows([DIRECTIONS[0], DIRECTIONS[5]]), from_rows(DIRECTIONS[1:3])]
        hexagon = on_axes[1].transpose(), on_axes[0].transpose()
        pentagon = tuple(
            from_entries({((turn + sign * k) % 5, k): 1 for k in range(5)}, 5, 5)
            for turn, sign in ((1, 1), (0, -1))
        )
        family = "CD"[mirrors]
        flat, corner = (
            Node(NodeClass(name, used), FiniteGroup(used, size, f"{family}{sides}", "rm"), sides)
            for name, generators, size, sides in (
                ("flat", hexagon, 2, 6),
                ("corner", pentagon, 5, 5),
            )
            for used in [generators[: 1 + mirrors]]
        )
        named = (replace(irrep, name=_irrep_name(irrep, flat)) for irrep in irreps(flat.group))
        return Nodes(flat, corner, tuple(sorted(named, key=lambda irrep: irrep.name)))


def _irrep_name(irrep: Representation, flat: Node) -> str:
    turn, *mirror = (sum(irrep.matrix(g).diagonal()) for g in flat.group.generators)
    if irrep.dimension == 2:
        return "E1" if turn > 0 else "E2"
    return ("A" if turn > 0 else "B") + "".join("1" if sign > 0 else "2" for sign in mirror)


def groupoid(nodes: Nodes, has_ring: bool, with_corners: bool) -> Groupoid:
    """List the classes in the order of the checkpoint format.

    A flat edge is represented by the one from neighbour 0, with both ends in one frame. An edge at
    a corner is represented with each end as the other's neighbour 0.
    """
    flat, corner, _ = nodes
    own, along = _node_class("flat", flat), _edge_class("between flats", flat, flat)
    taps = TAPS if has_ring else (None,)
    moves = tuple(
        tuple(Move(taps.index(None if k is None else (turn + (-1) ** b * k) % 6), g) for k in taps)
        for g in flat.group.elements
        for turn, b in [flat.parts(g)]
    )
    edges = tuple(
        Edge(own if k is None else along, Isomorphism(g, g))
        for k in taps
        for g in [flat.group.elements[k or 0]]
    )
    classes = [own, *[along] * has_ring]
    if with_corners:
        classes.append(_node_class("corner", corner))
        if has_ring:
            classes += [
                _edge_class("to a corner", flat, corner),
                _edge_class("from a corner", corner, flat),
            ]
    return Groupoid(tuple(classes), Star(flat.kind, edges, flat.group, nodes.irreps, moves))


def _node_class(name: str, node: Node) -> EdgeClass:
    automorphisms = tuple(Isomorphism(g, g) for g in node.group.generators)
    return EdgeClass(name, "node", node.kind, node.kind, automorphisms, len(node.group))


def _edge_class(name: str, source: Node, target: Node) -> EdgeClass:
    mirrors = tuple(map(Isomorphism, source.mirrors, target.mirrors))
    return EdgeClass(name, "edge", source.kind, target.kind, mirrors, 1 + len(mirrors))
