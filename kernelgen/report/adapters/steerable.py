"""A steerable layer: its rings are its classes, and some of its symmetries are not exact."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from sympy import Float

from ...runtime.plan import LayerPlan
from ...runtime.steerable.plan import SteerableFeature
from ...solver.aliasing import BLUR, expected_errors
from ...solver.obstructions import Obstruction
from ...solver.steerable import SteerableSolution, taps
from ..view import (
    MOST_FEATURED,
    Axis,
    ClassView,
    Drawing,
    Group,
    Kernel,
    LayerView,
    OnDemand,
    Point,
    Saving,
    Table,
)
from .solutions import blocks_table


class Rings:
    """Describes a solved and planned steerable layer."""

    def __init__(self, solution: SteerableSolution, plan: LayerPlan) -> None:
        self._solution, self._layer, self._plan = solution, solution.layer, plan
        self._exact = self._layer.steering.exact.group
        self._rings = list(solution.rings.items())

    @cached_property
    def _errors(self) -> dict[str, float]:
        return expected_errors(self._solution)

    def to_dict(self) -> dict[str, Any]:
        """Return what a layer's report has beyond its plan. An infinite group's order is None."""
        classes = [
            {
                "name": ring.name,
                "kind": "ring" if ring.width else "node",
                "automorphisms": None if isinstance(order := self._group(n).order, str) else order,
                "dimension": len(weights),
                "radius": float(ring.radius),
                "width": float(ring.width),
                "frequencies": sorted({self._solution.weights[w].frequency for w in weights}),
            }
            for n, (ring, weights) in enumerate(self._rings)
        ]
        inexact = [{"symmetry": name, "error": error} for name, error in self._errors.items()]
        return {
            "group": self._layer.group,
            "dense_dimension": self._plan.dense_products,
            "classes": classes,
            "exact": {"group": self._exact.name, "order": len(self._exact)},
            "inexact": inexact,
        }

    def view(self) -> LayerView:
        """Return what the page, the figure and the terminal show."""
        layer, plan = self._layer, self._plan
        index = [
            [
                c["name"],
                c["kind"],
                ", ".join(map(str, c["frequencies"])),
                c["width"],
                c["dimension"],
            ]
            for c in self.to_dict()["classes"]
        ]
        symmetries: list[list[object]] = [
            [f"all {len(self._exact)} of {self._exact.name}", "exact", 0],
            *([name, "sampled", error] for name, error in self._errors.items()),
        ]
        title = f"Symmetries, with the relative error on noise blurred by {BLUR} pixels"
        return LayerView(
            layer.name,
            f"{layer.source.name} -> {layer.target.name}, {layer.extent}, {layer.group}",
            OnDemand(len(index), self._class),
            Table("Rings", ["class", "kind", "frequencies"], ["width", "weights"], index),
            featured=range(min(len(index), MOST_FEATURED)),
            savings=[
                Saving("Weights", plan.dimension, plan.dense_products),
                Saving("Multiply-adds for a node", plan.products, plan.dense_products),
            ],
            tables=[Table(title, ["symmetry", "kept"], ["error"], symmetries), blocks_table(plan)],
        )

    def _group(self, number: int) -> Group:
        """Return what keeps the ring's point on the first axis."""
        layer, members = self._layer, np.array(cast(SteerableFeature, self._plan.source).members)
        if not self._rings[number][0].radius:
            return Group(layer.group, len(members) or "infinity")
        if len(members):
            order = int((members[:, 0, 0] > 1 - 1e-9).sum())
        elif len(layer.stencil) == 3:
            return Group(layer.group.replace("3", "2"), "infinity")
        else:
            order = 1 + (layer.group == "O2")
        return Group(("C1", "D1")[order - 1], order)

    def _class(self, number: int) -> ClassView:
        layer, (ring, weights) = self._layer, self._rings[number]
        offsets = taps(layer)
        point = float(ring.radius) * np.eye(len(layer.stencil))[:1]
        kernels = self._solution.at(point, weights)[..., 0]
        sums: dict[tuple[int, int], Any] = {}
        for place, row, column in np.argwhere(abs(kernels) > 1e-12).tolist():
            value = kernels[place, row, column]
            term = weights[place], round(value) if abs(abs(value) - 1) < 1e-14 else Float(value)
            sums[row, column] = (*sums.get((row, column), ()), term)
        rows, columns = (
            Axis([(p.name, p.dimension) for p in parts], [*map(str, range(size))])
            for parts, size in zip((layer.targets, layer.sources), self._plan.widths, strict=True)
        )
        places = [*dict.fromkeys(tuple(at[::-1]) for at in [*offsets, *point, 0 * point[0]])]
        near = abs(np.linalg.norm(offsets, axis=1) - float(ring.radius)) <= float(ring.width)
        source, target = (places.index(tuple(at[::-1])) for at in (point[0], 0 * point[0]))
        drawing = Drawing(
            [Point(tuple(map(float, at))) for at in places],
            (),
            source,
            target,
            [tap for tap in np.flatnonzero(near).tolist() if tap != source],
            "This ring's part of the kernel where it meets the first axis, rounded.",
        )
        kind = "ring" if ring.width else "node"
        kernel = Kernel.of(rows, columns, sums)
        notes = self._zero_blocks(number)
        if unseen := sorted({*weights}.difference(kernel.weights)):
            notes.append(
                f"Zero on this axis, but not round the ring: w{', w'.join(map(str, unseen))}."
            )
        return ClassView(ring.name, kind, self._group(number), kernel, drawing, notes=notes)

    def _zero_blocks(self, number: int) -> list[str]:
        """Explain each pair of summands between which a ring has no weight."""
        layer, (ring, weights) = self._layer, self._rings[number]
        used = [self._solution.weights[place] for place in weights]
        joined = {(layer.sources[w.source].name, layer.targets[w.target].name) for w in used}
        reason = (
            f"under {layer.group}, none of the frequencies that this ring keeps joins them"
            if ring.radius
            else f"they share no irrep of {layer.group}, all of which keeps the centre"
        )
        pairs = dict.fromkeys((a.name, b.name) for a in layer.sources for b in layer.targets)
        return [str(Obstruction(*pair, reason)) for pair in pairs if pair not in joined]
