"""The report of points or of a mesh."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ..framed_pipeline import FramedCompilation
from .adapters.framed import Framed
from .notation import shortened
from .summary import Summary
from .view import ClassView, LayerView, Saving, Table, View


class FramedReport(Summary):
    """Classes come in the order of their weights. Of points, only the edge has any."""

    def __init__(self, compilation: FramedCompilation, layers: Sequence[str]) -> None:
        self._model = model = compilation.model
        chosen = (
            Framed(model, solution, plan)
            for solution, plan in zip(compilation.solutions, compilation.plans, strict=True)
            if plan.name in layers
        )
        self._layers = {
            f.plan.name: (f, [f.node(), f.edge()] if f.has_own else [f.edge(), f.node()])
            for f in chosen
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data. A dimension counts weights for each pair of fields."""
        model = self._model
        layers = {name: _layer(*layer) for name, layer in self._layers.items()}
        group = model.group.name
        return {"name": model.name, "domain": model.domain, "group": group, "layers": layers}

    def _describe(self) -> View:
        model = self._model
        notes = [
            "A source is turned into its edge's frame, where K rho_in(g) = rho_out(g) K for the g "
            "that keep the edge.",
            "A component is named by its irrep and its m about the edge."
            if model.group.dimension == 3
            else "A component is the cos or the sin of its degree times the angle from the edge.",
            "Weights are counted for one radial feature and field, or pair of fields; wN is "
            "radial @ layer.weight[N]."
            if model.domain == "points"
            else "Weights are counted for one pair of fields; wN is layer.weight[out, in, N].",
        ]
        layers = [_view(*self._layers[name], data) for name, data in self["layers"].items()]
        return View(model.name, f"{model.group.name} on the {model.domain} domain", notes, layers)


def _layer(framed: Framed, classes: Sequence[ClassView]) -> dict[str, Any]:
    layer, kernel, solution = framed.layer, framed.plan.kernel, framed.solution
    dimensions = {"edge": len(solution.edge), "node": len(solution.node) * framed.has_own}
    dense = kernel.source.dimension * kernel.target.dimension
    data: dict[str, Any] = {
        "in": " + ".join(irrep.name for irrep in layer.source),
        "out": " + ".join(irrep.name for irrep in layer.target),
        "dimension": sum(dimensions.values()),
        "dense_dimension": dense * (1 + framed.has_own),
        "multiply_adds": len(kernel.terms) + sum(len(side.turns) for side in kernel.sides),
        "fingerprint": framed.plan.fingerprint,
        "classes": [
            {
                "name": view.name,
                "kind": view.kind,
                "group": view.group.name,
                "automorphisms": view.group.order,
                "generators": [g.name for g in view.group.generators],
                "dimension": dimensions[view.kind],
            }
            for view in classes
        ],
        "blocks": [{"rows": rows, "columns": columns} for columns, rows in kernel.blocks],
    }
    if not framed.has_own:
        data["classes"][1]["kept_dimension"] = framed.kept
    if framed.in_space:
        data["max_m"], data["paths"] = layer.max_m, len(framed.paths)
        data["tensor_product_multiply_adds"] = sum(a * f * b + b for a, f, b in framed.paths)
    return data


def _view(framed: Framed, classes: Sequence[ClassView], data: dict[str, Any]) -> LayerView:
    kernel, pattern = framed.plan.kernel, classes[0].kernel
    mixing = sum(columns * rows for columns, rows in kernel.blocks)
    savings = [
        Saving("Weights", data["dimension"], data["dense_dimension"]),
        Saving("Multiply-adds of the blocks, for a pair of fields", mixing, pattern.cells.size),
    ]
    if framed.in_space:
        what = (
            f"Multiply-adds of a field's message, beside a tensor product of {data['paths']} paths"
        )
        savings.append(Saving(what, data["multiply_adds"], data["tensor_product_multiply_adds"]))
    members = []
    for end, axis in enumerate((pattern.columns, pattern.rows)):
        labels = [axis.labels[slot] for slot in kernel.sides[end].slots]
        cuts = [*accumulate((block[end] for block in kernel.blocks), initial=0)]
        members.append([shortened(" ".join(labels[s]), 60) for s in map(slice, cuts, cuts[1:])])
    blocks = [
        [source, target, columns * rows]
        for source, target, (columns, rows) in zip(*members, kernel.blocks, strict=True)
    ]
    index = [
        [c["name"], c["kind"], c["group"], ", ".join(c["generators"]) or "none", c["dimension"]]
        for c in data["classes"]
    ]
    return LayerView(
        framed.plan.name,
        f"{data['in']} -> {data['out']}",
        classes,
        Table("Classes", ["class", "kind", "group", "generators"], ["weights"], index),
        featured=range(len(classes)),
        savings=savings,
        tables=[Table("Blocks in the edge's frame", ["in", "out"], ["multiply-adds"], blocks)],
    )
