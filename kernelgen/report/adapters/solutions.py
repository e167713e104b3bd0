"""The view of a layer whose groupoid is made of matrices. A domain adds only the geometry."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from ...algebra.exact import Matrix, block_diagonal, entries, expression
from ...algebra.groupoids import EdgeClass, Feature, NodeClass
from ...naming import AXES_OF_SPACE, Floats, group_name
from ...runtime.plan import LayerPlan
from ...solver import Solution
from ...solver.obstructions import described, floats, obstructions, written
from ..notation import shortened
from ..view import (
    MOST_FEATURED,
    Axis,
    ClassView,
    Combination,
    Drawing,
    Generator,
    Group,
    Kernel,
    LayerView,
    OnDemand,
    Point,
    Saving,
    Table,
    Tap,
)

_MOST_ENTRIES_OF_A_STENCIL = 4096
_exact = cache(expression)


class Scene(NamedTuple):
    """A class's neighbourhood, and where each generator of its automorphisms sends each point."""

    drawing: Drawing
    moves: Sequence[Sequence[int]]


class Geometry:
    """What a domain knows of a solved layer's looks. This one has no space, and draws nothing."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.layer = solution, solution.layer
        self._in_star = Counter(edge.edge_class for edge in self.layer.groupoid.star.edges)

    def scene(self, edge_class: EdgeClass) -> Scene | None:
        """Draw a class."""
        return None

    def motion(self, element: Matrix) -> Floats | None:
        """Return what an automorphism of a node does to space."""
        return None

    def name(self, element: Matrix) -> str:
        """Name an automorphism of a node."""
        return f"symmetry {written(element)}"

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Place the kernel of each of the star's edges in one picture, or of none."""
        return ()

    def components(self, feature: Feature, node: NodeClass) -> Sequence[int]:
        """Return the channels of a field that this class of node has."""
        return range(feature.at(node).dimension)

    def edges(self, edge_class: EdgeClass) -> int:
        """Count the edges of a class at one node."""
        return self._in_star[edge_class] or 1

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
        star = self.layer.groupoid.star
        taps = [tap for tap, edge in enumerate(star.edges) if edge.edge_class is edge_class]
        source = min(taps, key=lambda tap: star.group.index(star.edges[tap].transport.target))
        moves = [star.moves[star.group.index(g.target)] for g in edge_class.automorphisms]
        drawing = Drawing(self._points, (), source, self._target, [t for t in taps if t != source])
        return Scene(drawing, [[move.edge for move in row] for row in moves])

    def motion(self, element: Matrix) -> Floats:
        """The group's matrices act on space."""
        return floats(element)

    def name(self, element: Matrix) -> str:
        """Say whether it turns or mirrors."""
        return described(element)

    def tiles(self) -> Sequence[tuple[float, float]]:
        """Lay out a line or a plane as it is, and the slices of a volume side by side."""
        xs, ys, zs = zip(*((*at, 0, 0)[:AXES_OF_SPACE] for at in self.positions), strict=True)
        step = max(xs) - min(xs) + 1.5
        return [(x + z * step, y) for x, y, z in zip(xs, ys, zs, strict=True)]


def layer_view(geometry: Geometry, plan: LayerPlan) -> LayerView:
    """Describe a solved and planned layer."""
    layer, bases, program = geometry.layer, geometry.solution.bases, plan.forward
    classes = list(bases)
    firsts = list(accumulate((basis.shape[0] for basis in bases.values()), initial=0))
    index = [
        [
            *(c.name, c.kind, _group_name(geometry, c)),
            shortened(", ".join(geometry.name(g.target) for g in c.automorphisms), 72) or "none",
            *(c.order, geometry.edges(c), bases[c].shape[0]),
        ]
        for c in classes
    ]
    savings = [
        Saving(what, sum(bases[c].shape[0] for c in part), sum(map(geometry.dense, part)))
        for what, part in geometry.parts().items()
    ]
    blocks = [
        [b.irrep, b.columns, b.rows, b.copies, b.columns * b.rows * b.copies]
        for b in program.blocks
    ]
    return LayerView(
        layer.name,
        f"{layer.source.name} -> {layer.target.name}, {layer.extent}",
        OnDemand(len(classes), lambda n: class_view(geometry, classes[n], firsts[n])),
        Table(
            "Classes",
            ["class", "kind", "group", "generators"],
            ["order", "edges", "weights"],
            index,
        ),
        featured=range(min(len(classes), MOST_FEATURED)),
        savings=[
            *savings,
            Saving("Multiply-adds for a node", program.products, program.dense_products),
        ],
        stencil=_stencil(geometry),
        tables=[Table("Irrep blocks", ["irrep"], ["out", "in", "copies", "multiply-adds"], blocks)],
    )


def class_view(geometry: Geometry, edge_class: EdgeClass, first_weight: int) -> ClassView:
    """Describe one class, whose weights are numbered from `first_weight`."""
    layer, basis = geometry.layer, geometry.solution.bases[edge_class]
    rows, columns = _axes(geometry, edge_class)
    sums: dict[tuple[int, int], Combination] = defaultdict(tuple)
    for (weight, at), value in sorted(entries(basis).items()):
        sums[divmod(at, len(columns.labels))] += ((first_weight + weight, _exact(value)),)
    scene = geometry.scene(edge_class)
    generators = [
        Generator(
            geometry.name(g.target),
            {i: j for i, j in enumerate(scene.moves[number] if scene else ()) if i != j},
            _moves(layer.target.at(edge_class.target).matrix(g.target), rows),
            _moves(layer.source.at(edge_class.source).matrix(g.source), columns),
        )
        for number, g in enumerate(edge_class.automorphisms)
    ]
    notes = [*map(str, obstructions(edge_class, layer.source, layer.target, basis, geometry.name))]
    for feature, node in ((layer.source, edge_class.source), (layer.target, edge_class.target)):
        if not feature.summands[node]:
            notes.append(f"{feature.name} is zero at a {node.name}, whose group has no such irrep.")
    return ClassView(
        edge_class.name,
        edge_class.kind,
        Group(_group_name(geometry, edge_class), edge_class.order, generators),
        Kernel.of(rows, columns, sums),
        scene.drawing if scene else None,
        notes=list(dict.fromkeys(notes)),
    )


def _group_name(geometry: Geometry, edge_class: EdgeClass) -> str:
    generators = edge_class.automorphisms
    motions = [m for g in generators if (m := geometry.motion(g.target)) is not None]
    matrices = motions or [floats(block_diagonal(g)) for g in generators]
    return group_name(matrices, edge_class.order, spatial=bool(motions))


def _axes(geometry: Geometry, edge_class: EdgeClass) -> tuple[Axis, Axis]:
    layer = geometry.layer
    rows, columns = (
        Axis(
            [(part.name, part.dimension) for part in feature.summands[node]],
            [*map(str, geometry.components(feature, node))],
        )
        for feature, node in ((layer.target, edge_class.target), (layer.source, edge_class.source))
    )
    return rows, columns


def _moves(matrix: Matrix, axis: Axis) -> dict[int, str]:
    """Name each component's image: another one, perhaps negated, or a mix of some."""
    images: dict[int, dict[str, Any]] = defaultdict(dict)
    for (row, column), value in sorted(entries(matrix).items()):
        images[column][axis.labels[row]] = _exact(value)
    signs = {(1,): "", (-1,): "-"}
    texts = {
        column: signs.get(tuple(image.values()), "mix of ") + ",".join(image)
        for column, image in images.items()
    }
    return {column: text for column, text in sorted(texts.items()) if text != axis.labels[column]}


def _stencil(geometry: Geometry) -> list[Tap]:
    solution, edges, tiles = geometry.solution, geometry.layer.groupoid.star.edges, geometry.tiles()
    size = len(tiles) * solution.bases[edges[0].edge_class].shape[1] if tiles else 0
    if len(tiles) < 2 or size > _MOST_ENTRIES_OF_A_STENCIL:
        return []
    sums: list[dict[tuple[int, int], Combination]] = [{} for _ in edges]
    for (tap, row, column), terms in solution.kernel.items():
        sums[tap][row, column] = tuple((weight, _exact(x)) for weight, x in sorted(terms.items()))
    numbers = {edge_class: number for number, edge_class in enumerate(solution.bases)}
    left, top = map(min, zip(*tiles, strict=True))
    return [
        Tap(x - left, y - top, numbers[c], Kernel.of(*_axes(geometry, c), found))
        for (x, y), (c, _), found in zip(tiles, edges, sums, strict=True)
    ]
