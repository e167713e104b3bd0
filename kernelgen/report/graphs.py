"""The classes of a graph spec, how many edges they cover, and what they cost."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from ..graph_pipeline import GraphCompilation
from ..runtime.graph.arrays import Array
from ..runtime.graph.plan import dimensions, feature_pairs
from ..runtime.graph.settings import CODE_BITS, CODE_MASK, FIRST_LABEL, Settings
from ..runtime.graph.shapes import Shape
from ..runtime.graph.terms import kernel_between
from ..tables import text_table
from .summary import Summary

_CLASSES_SHOWN = 12
_LARGEST_DRAWN = 12
_WIDEST_CELL = 44


class GraphReport(Summary):
    """Sizes are given for layers of `width` fields to `width` fields, in float32."""

    def __init__(self, compilation: GraphCompilation, layers: Sequence[str], width: int) -> None:
        self._compilation, self._names, self._width = compilation, layers, width

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data. A dimension counts weights for each pair of fields."""
        model, solved = self._compilation.model, self._compilation.solved
        census, settings = model.census, model.settings
        nodes = len(census.topology.labels)
        totals = {"node": nodes, "edge": len(census.topology.sources) - nodes}
        counts = {"node": census.counts[~census.is_edge], "edge": census.counts[census.is_edge]}
        classes = [
            {
                "name": f"class {number}",
                "kind": each.kept.shape.kind,
                "count": each.count,
                "automorphisms": each.automorphisms,
                "generators": [_cycles(generator) for generator in each.generators],
                **_neighbourhood(each.kept.shape, settings),
            }
            for number, each in enumerate(solved)
        ]
        kept = {kind: sum(c["kind"] == kind for c in classes) for kind in totals}
        return {
            "name": model.name,
            "domain": "graph",
            "hops": "all" if settings.hops is None else settings.hops,
            "graphs": len(model.graphs.sizes),
            "width": self._width,
            "census": {
                kind: {
                    "count": total,
                    "classes": len(counts[kind]),
                    "kept": kept[kind],
                    "too_large": total - int(counts[kind].sum()),
                    "coverage": _share(counts[kind][: kept[kind]], total),
                    "top": {
                        str(top): _share(counts[kind][:top], total) for top in _tops(counts[kind])
                    },
                }
                for kind, total in totals.items()
            },
            "layers": {
                layer.name: self._layer(layer.source, layer.target, classes)
                for layer in model.layers
                if layer.name in self._names
            },
        }

    def _layer(
        self, source: Sequence[str], target: Sequence[str], classes: list[dict[str, Any]]
    ) -> dict[str, Any]:
        sizes = [dimensions(self._compilation.catalogue, p) for p in feature_pairs(source, target)]
        own = [sum(counts) for counts in zip(*(counts for counts, _ in sizes), strict=True)]
        shared = sum(count for _, count in sizes)
        weights = (sum(own) + shared) * self._width**2
        return {
            "in": " + ".join(source),
            "out": " + ".join(target),
            "dimension": sum(own),
            "shared_dimension": shared,
            "weights": weights,
            "bytes": 4 * weights,
            "classes": [c | {"dimension": count} for c, count in zip(classes, own, strict=True)],
        }

    def __repr__(self) -> str:
        report, model = self.to_dict(), self._compilation.model
        census, layers = report["census"], report["layers"]
        rest = "the shared kernel" if model.settings.shared else "no kernel ('unseen: error')"
        heading = (
            f"{model.name}: {report['graphs']:,} graphs, hops: {report['hops']}\n"
            f"The most frequent classes have kernels of their own, and the others have {rest}."
        )
        tops = max((kind["top"] for kind in census.values()), key=len)
        coverage = text_table(
            [""],
            ["count", "classes", "kept", "they cover", *(f"top {top}" for top in tops)],
            (
                [f"{name}s", *(f"{kind[key]:,}" for key in ("count", "classes", "kept"))]
                + [f"{share:.1%}" for share in (kind["coverage"], *kind["top"].values())]
                for name, kind in census.items()
            ),
        )
        if large := sum(kind["too_large"] for kind in census.values()):
            coverage += f"\n{large:,} neighbourhoods are too large to have a class."
        sizes = text_table(
            ["layer", "in", "out"],
            ["classes' weights", "shared", f"at width {self._width}", "MiB"],
            (
                [name, layer["in"], layer["out"]]
                + [f"{layer[key]:,}" for key in ("dimension", "shared_dimension", "weights")]
                + [f"{layer['bytes'] / 2**20:,.1f}"]
                for name, layer in layers.items()
            ),
        )
        note = (
            "Weights are counted for one pair of fields. Training with Adam takes 4 times the MiB."
        )
        parts = [heading, coverage, f"{sizes}\n{note}", _class_table(layers), *self._patterns()]
        return "\n\n".join(filter(None, parts))

    def _patterns(self) -> list[str]:
        """Draw the weight sharing of each layer's first small class of edges."""
        catalogue, drawings = self._compilation.catalogue, []
        small = [
            number
            for number, kept in enumerate(catalogue.classes)
            if kept.shape.kind == "edge" and max(kept.pattern.shape) <= _LARGEST_DRAWN
        ]
        for layer in self._compilation.model.layers if small else ():
            if layer.name in self._names:
                number, pair = small[0], feature_pairs(layer.source, layer.target)[0]
                kernel = kernel_between(catalogue.classes[number], catalogue.settings, pair)
                weights = kernel.pattern + sum(dimensions(catalogue, pair)[0][:number])
                rows = (
                    [t, *(f"w{w}" for w in row)]
                    for t, row in zip(kernel.targets, weights, strict=True)
                )
                drawings.append(
                    f"{layer.name}, class {number}: K[target's member, source's member], where "
                    f"wN is layer.weight[N]\n" + text_table([""], [*map(str, kernel.sources)], rows)
                )
        return drawings


def _class_table(layers: dict[str, Any]) -> str:
    classes = next(iter(layers.values()))["classes"]
    rows = (
        [
            *(number, c["kind"], _shortened(_drawn(c)), _shortened(" ".join(c["generators"]))),
            *(f"{c['count']:,}", f"{Decimal(c['automorphisms']):.4g}"),
            *(layer["classes"][number]["dimension"] for layer in layers.values()),
        ]
        for number, c in enumerate(classes[:_CLASSES_SHOWN])
    )
    labels = ["class", "kind", "neighbourhood", "generators"]
    rest = len(classes) - _CLASSES_SHOWN
    return (
        "Member 0 is a node's centre or an edge's source, and 1 is an edge's target.\n"
        + text_table(labels, ["count", "automorphisms", *layers], rows)
        + f"\n--json lists the other {rest:,}." * (rest > 0)
    ) * bool(classes)


def _neighbourhood(shape: Shape, settings: Settings) -> dict[str, Any]:
    """Return a representative's members, and its edges as an edge_index lists them."""
    edges = [
        (ends, code - FIRST_LABEL)
        for i, j, link in shape.links.tolist()
        for ends, code in (([i, j], link & CODE_MASK), ([j, i], link >> CODE_BITS))
        if code
    ]
    found: dict[str, Any] = {"members": len(shape.roles), "edges": [ends for ends, _ in edges]}
    if settings.node_labels:
        found["node_labels"] = [settings.node_labels.names[label] for label in shape.labels]
    if settings.edge_labels:
        found["edge_labels"] = [settings.edge_labels.names[label] for _, label in edges]
    return found


def _drawn(found: dict[str, Any]) -> str:
    edges = {(i, j) for i, j in found["edges"]}
    marks = [
        f"{i}-{j}" if (j, i) in edges else f"{i}>{j}"
        for i, j in sorted(edges)
        if i < j or (j, i) not in edges
    ]
    labels = [repr(label)[1:-1] for label in found.get("node_labels", [])]
    return " ".join([*marks, *[f"[{' '.join(labels)}]"] * bool(labels)])


def _cycles(permutation: Array) -> str:
    text, images = "", {i: j for i, j in enumerate(permutation.tolist()) if i != j}
    while images:
        cycle = [next(iter(images))]
        while (image := images.pop(cycle[-1])) != cycle[0]:
            cycle.append(image)
        text += f"({' '.join(map(str, cycle))})"
    return text


def _shortened(text: str) -> str:
    return (text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "...") or "none"


def _tops(counts: Array) -> list[int]:
    return [10**power for power in range(len(str(len(counts))))]


def _share(counts: Array, total: int) -> float:
    return float(np.sum(counts) / total) if total else 1.0
