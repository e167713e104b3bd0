"""Patches of the icosahedral grid: two rings around a flat vertex or a corner."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from ...algebra.exact import Matrix
from ...algebra.groupoids import EdgeClass, Feature, NodeClass
from ...domains.icosahedral import IcosahedralLayer
from ...domains.icosahedral.features import CorneredFeature
from ...naming import Floats, element_name
from ...runtime.icosahedral.lattice import TAPS
from ...solver import Solution
from ..view import Drawing, Link, Point
from .geometry import Geometry, Scene

_TILES = ((1, 0), (0.5, -1), (-0.5, -1), (-1, 0), (-0.5, 1), (0.5, 1))


class Icosahedral(Geometry):
    """Neighbour 0 is to the right, and the others follow anticlockwise."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self._flat, self._corner, _ = cast(IcosahedralLayer, self.layer).nodes

    def scene(self, edge_class: EdgeClass) -> Scene:
        """Centre the patch on the class's corner if it has one, and otherwise on its target."""
        sides = (self._corner if self._has_corner(edge_class) else self._flat).sides
        ring = np.exp(-2j * np.pi * np.arange(sides) / sides)
        around = np.r_[0, ring, 2 * ring, ring + np.roll(ring, -1)]
        places = np.c_[around.real, around.imag]
        names = ["", *map(str, range(sides)), *[""] * 2 * sides]
        points = [Point(tuple(at), name) for at, name in zip(places.tolist(), names, strict=True)]
        links = []
        for near in range(1, sides + 1):
            after, far, between = near % sides + 1, near + sides, near + 2 * sides
            links += [Link(near, other) for other in (0, after, far, between)]
            links += [Link(between, other) for other in (after, far, after + sides)]
        is_edge = edge_class.kind == "edge"
        is_outward = is_edge and edge_class.source is self._corner.kind
        ends = (0, 1) if is_outward else (int(is_edge), 0)
        peers = range(2, sides + 1) if is_edge and not is_outward else ()
        caption = f"Around a {'corner' if sides == self._corner.sides else 'flat vertex'}"
        images = (places @ self.motion(g.target).T for g in edge_class.automorphisms)
        moves = [np.linalg.norm(i[:, None] - places, axis=2).argmin(1).tolist() for i in images]
        return Scene(Drawing(points, links, *ends, peers, caption), moves)

    def motion(self, element: Matrix) -> Floats:
        """Turn and mirror the drawing as r^k m^b does."""
        node = self._flat if element in self._flat.group else self._corner
        turns, mirrored = node.parts(element)
        angle = 2 * np.pi * turns / node.sides
        cosine, sine, sign = np.cos(angle), np.sin(angle), (-1) ** mirrored
        return np.array([[cosine, sign * sine], [-sine, sign * cosine]])

    def name(self, element: Matrix) -> str:
        """The matrices act on charts and on rings, and would tell a reader little."""
        return element_name(self.motion(element))

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Lay out a flat vertex's ring."""
        return [(0, 0) if k is None else _TILES[k] for k in TAPS] * (self.layer.stencil[0] > 1)

    def components(self, feature: Feature, node: NodeClass) -> Sequence[int]:
        """A corner lacks some."""
        live = cast(CorneredFeature, feature).live
        return live if node is self._corner.kind else super().components(feature, node)

    def edges(self, edge_class: EdgeClass) -> int:
        """A corner has five edges each way."""
        is_spoke = edge_class.kind == "edge" and self._has_corner(edge_class)
        return self._corner.sides if is_spoke else super().edges(edge_class)

    def parts(self) -> Mapping[str, Sequence[EdgeClass]]:
        """Count the corners apart."""
        classes = self.solution.bases
        parts = {
            "Weights at flat vertices": [c for c in classes if not self._has_corner(c)],
            "Weights at corners": [c for c in classes if self._has_corner(c)],
        }
        return {what: part for what, part in parts.items() if part}

    def _has_corner(self, edge_class: EdgeClass) -> bool:
        return self._corner.kind in (edge_class.source, edge_class.target)
