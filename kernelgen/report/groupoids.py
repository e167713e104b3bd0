"""The report of a written groupoid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..algebra.groupoids import EdgeClass
from ..algebra.groups import FiniteGroup
from ..domains.groupoid import GroupoidModel
from ..groupoid_pipeline import GroupoidCompilation
from ..runtime.groupoid.plan import GroupoidPlan
from ..solver import Solution
from .adapters.geometry import Geometry, Scene
from .adapters.solutions import classes_view
from .summary import Summary, class_data
from .view import Drawing, LayerView, Link, Point, Table, View


class _Written(Geometry):
    """A class is its one or two nodes, and stands for one orbit of edges at a target."""

    def __init__(self, solution: Solution, model: GroupoidModel) -> None:
        super().__init__(solution)
        self._classes, self._nodes = model.classes, model.nodes

    def scene(self, edge_class: EdgeClass) -> Scene:
        ends = [edge_class.source, edge_class.target][edge_class.kind == "node" :]
        points = [Point((place, 0), label=end.name) for place, end in enumerate(ends)]
        links = [Link(0, 1, directed=True)] * (len(ends) - 1)
        caption = " -> ".join(end.name for end in ends) if links else ""
        drawing = Drawing(points, links, 0, len(links), caption=caption)
        return Scene(drawing, [range(len(ends))] * len(edge_class.automorphisms))

    def whole_group(self, edge_class: EdgeClass) -> FiniteGroup | None:
        return self._nodes[edge_class.target.name].group if edge_class.kind == "node" else None

    def edges(self, edge_class: EdgeClass) -> int:
        return self._classes[edge_class].degree


class GroupoidReport(Summary):
    """Each node's message to itself comes first, and then the edges, in the spec's order."""

    def __init__(self, compilation: GroupoidCompilation, layers: Sequence[str]) -> None:
        self._model = compilation.model
        self._layers = [
            (_Written(solution, self._model), plan)
            for solution, plan in zip(compilation.solutions, compilation.plans, strict=True)
            if plan.name in layers
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data. A dimension counts weights for each pair of fields."""
        model = self._model
        ends = [{"source": c.source.name, "target": c.target.name} for c in model.classes]
        layers = {
            plan.name: {
                "in": geometry.layer.source.name,
                "out": geometry.layer.target.name,
                "dimension": plan.dimension,
                "fingerprint": plan.fingerprint,
                "classes": [a | b for a, b in zip(class_data(geometry), ends, strict=True)],
            }
            for geometry, plan in self._layers
        }
        groups = {name: node.group.name for name, node in model.nodes.items()}
        return {"name": model.name, "domain": model.domain, "nodes": groups, "layers": layers}

    def _describe(self) -> View:
        notes = [
            "A class's kernel satisfies K rho_in(s) = rho_out(t) K for its automorphisms (s, t).",
            "Weights are counted for one pair of fields; wN is layer.weight[out, in, N].",
            "Edges are counted as one orbit of their target's group.",
        ]
        layers = [_layer_view(*layer) for layer in self._layers]
        return View(self._model.name, f"A groupoid with {self._model.group}", notes, layers)


def _layer_view(geometry: Geometry, plan: GroupoidPlan) -> LayerView:
    rows = [[term.name, term.plan.products, term.plan.dense_products] for term in plan.terms]
    products = Table("Multiply-adds for a message", ["class"], ["irrep basis", "dense"], rows)
    return replace(classes_view(geometry), tables=[products])
