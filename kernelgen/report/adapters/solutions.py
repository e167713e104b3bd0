"""The view of a layer whose groupoid is made of matrices. A domain adds only the geometry."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Any

from ...algebra.exact import Matrix, block_diagonal, entries, expression, to_array
from ...algebra.groupoids import EdgeClass
from ...naming import group_name
from ...runtime.plan import LayerPlan
from ...solver.obstructions import obstructions
from ..notation import shortened
from ..view import (
    MOST_FEATURED,
    Axis,
    ClassView,
    Combination,
    Generator,
    Group,
    Kernel,
    LayerView,
    OnDemand,
    Saving,
    Table,
    Tap,
)
from .geometry import Geometry

_MOST_ENTRIES_OF_A_STENCIL = 4096
_exact = cache(expression)


def layer_view(geometry: Geometry, plan: LayerPlan) -> LayerView:
    """Describe a solved and planned layer."""
    layer, view = geometry.layer, classes_view(geometry)
    products = Saving("Multiply-adds for a node", plan.products, plan.dense_products)
    return replace(
        view,
        summary=f"{view.summary}, {layer.extent}, {layer.group}",
        savings=[*view.savings, products],
        stencil=_stencil(geometry),
        tables=[blocks_table(plan)],
    )


def classes_view(geometry: Geometry) -> LayerView:
    """Describe a solved layer."""
    layer, bases = geometry.layer, geometry.solution.bases
    classes = list(bases)
    firsts = list(accumulate((basis.shape[0] for basis in bases.values()), initial=0))
    index = [
        [
            *(c.name, c.kind, _group_name(geometry, c)),
            shortened(", ".join(c.name_of(g, geometry.name) for g in c.automorphisms), 72)
            or "none",
            *(c.order, geometry.edges(c), bases[c].shape[0]),
        ]
        for c in classes
    ]
    savings = [
        Saving(what, sum(bases[c].shape[0] for c in part), sum(map(geometry.dense, part)))
        for what, part in geometry.parts().items()
    ]
    return LayerView(
        layer.name,
        f"{layer.source.name} -> {layer.target.name}",
        OnDemand(len(classes), lambda n: class_view(geometry, classes[n], firsts[n])),
        Table(
            "Classes",
            ["class", "kind", "group", "generators"],
            ["order", "edges", "weights"],
            index,
        ),
        featured=range(min(len(classes), MOST_FEATURED)),
        savings=savings,
    )


def blocks_table(plan: LayerPlan) -> Table:
    """List what the forward program multiplies."""
    blocks = [
        [b.irrep, b.columns, b.rows, b.copies, b.columns * b.rows * b.copies]
        for b in plan.forward.blocks
    ]
    title = "Irrep blocks"
    if plan.restriction and not plan.has_own_programs:
        title += f", for each pair of the fields of a subgroup of order {plan.restriction.order}"
    return Table(title, ["irrep"], ["out", "in", "copies", "multiply-adds"], blocks)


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
            edge_class.name_of(g, geometry.name),
            {i: j for i, j in enumerate(scene.moves[number] if scene else ()) if i != j},
            component_moves(layer.target.at(edge_class.target).matrix(g.target), rows),
            component_moves(layer.source.at(edge_class.source).matrix(g.source), columns),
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
    if (whole := geometry.whole_group(edge_class)) and whole.name.isalnum():
        return whole.name
    generators = edge_class.automorphisms
    motions = [m for g in generators if (m := geometry.motion(g.target)) is not None]
    matrices = motions or [to_array(block_diagonal(g)) for g in generators]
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


def component_moves(matrix: Matrix, axis: Axis) -> dict[int, str]:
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
