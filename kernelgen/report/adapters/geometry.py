"""What a domain of matrix groupoids says about its looks. `solutions.py` does the rest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...algebra.exact import Matrix, to_array
from ...algebra.groupoids import EdgeClass, Feature, NodeClass
from ...algebra.groups import FiniteGroup
from ...naming import AXES_OF_SPACE, Floats
from ...solver import Solution
from ...solver.obstructions import described, written
from ..view import (
    Drawing,
    Point,
)


class Scene(NamedTuple):
    """A class's neighbourhood, and where each generator of its automorphisms sends each point."""

    drawing: Drawing
    moves: Sequence[Sequence[int]]


class Geometry:
    """What a domain knows of a solved layer's looks. This one has no space, and draws nothing."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.layer = solution, solution.layer
        self.taps: dict[EdgeClass, list[int]] = defaultdict(list)
        for tap, edge in enumerate(self.layer.groupoid.star.edges):
            self.taps[edge.edge_class].append(tap)

    def scene(self, edge_class: EdgeClass) -> Scene | None:
        """Draw a class."""
        return None

    def motion(self, element: Matrix) -> Floats | None:
        """Return what an automorphism of a node does to space."""
        return None

    def name(self, element: Matrix) -> str:
        """Name an automorphism of a node."""
        return f"symmetry {written(element)}"

    def whole_group(self, edge_class: EdgeClass) -> FiniteGroup | None:
        """Return the spec's group, if a class has all of it and should go by its name."""
        return None

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Place the kernel of each of the star's edges in one picture, or of none."""
        return ()

    def components(self, feature: Feature, node: NodeClass) -> Sequence[int]:
        """Return the channels of a field that this class of node has."""
        return range(feature.at(node).dimension)

    def edges(self, edge_class: EdgeClass) -> int:
        """Count the edges of a class at one node."""
        return len(self.taps[edge_class]) or 1

    def parts(self) -> Mapping[str, Sequence[EdgeClass]]:
        """Group the classes whose weights are counted together."""
        return {"Weights": list(self.solution.bases)}

    def dense(self, edge_class: EdgeClass) -> int:
        """Count the weights that a class's edges at one node would have without any sharing."""
        return int(self.edges(edge_class) * self.solution.bases[edge_class].shape[1])


class Stencil(Geometry):
    """A star whose edges come from `positions`, in their order, to the origin."""

    def __init__(self, solution: Solution, positions: Sequence[tuple[float, ...]]) -> None:
        super().__init__(solution)
        origin = (0.0,) * len(positions[0])
        self.positions = positions
        self._points = [Point(at) for at in dict.fromkeys([*positions, origin])]
        self._target = self._points.index(Point(origin))

    def scene(self, edge_class: EdgeClass) -> Scene:
        """Mark the class's taps. Its representative is the one that needs no transport."""
        star, taps = self.layer.groupoid.star, self.taps[edge_class]
        source = min(taps, key=lambda tap: star.group.index(star.edges[tap].transport.target))
        moves = [star.moves[star.group.index(g.target)] for g in edge_class.automorphisms]
        drawing = Drawing(self._points, (), source, self._target, [t for t in taps if t != source])
        return Scene(drawing, [[move.edge for move in row] for row in moves])

    def motion(self, element: Matrix) -> Floats:
        """The group's matrices act on space."""
        return to_array(element)

    def name(self, element: Matrix) -> str:
        """Say whether it turns or mirrors."""
        return described(element)

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Lay out a line or a plane as it is, and the slices of a volume side by side."""
        xs, ys, zs = zip(*((*at, 0, 0)[:AXES_OF_SPACE] for at in self.positions), strict=True)
        step = max(xs) - min(xs) + 1.5
        return [(x + z * step, y) for x, y, z in zip(xs, ys, zs, strict=True)]
