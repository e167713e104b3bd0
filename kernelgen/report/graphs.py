"""The classes of a graph spec, how many edges they cover, and what they cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph_pipeline import GraphCompilation
from ..naming import cycles
from ..runtime.graph.arrays import Array
from ..runtime.graph.plan import dimensions, feature_pairs
from .adapters.graph import graph_view
from .adapters.neighbourhoods import neighbourhood
from .summary import Summary
from .view import View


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
                "generators": [cycles(dict(enumerate(g.tolist()))) for g in each.generators],
                **neighbourhood(each.kept.shape, settings),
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

    def _describe(self) -> View:
        return graph_view(self._compilation, self._data)


def _tops(counts: Array) -> list[int]:
    return [10**power for power in range(len(str(len(counts))))]


def _share(counts: Array, total: int) -> float:
    return float(np.sum(counts) / total) if total else 1.0
