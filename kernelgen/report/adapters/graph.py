"""The view of a graph spec: its census, and then its layers."""

from collections.abc import Mapping
from typing import Any

from ...graph_pipeline import GraphCompilation
from ..notation import counted
from ..view import (
    Curve,
    Table,
    View,
)
from .graph_classes import Classes


def graph_view(compilation: GraphCompilation, report: Mapping[str, Any]) -> View:
    """Describe the layers that `report`, the plain data, holds."""
    model, layers, census = compilation.model, report["layers"], report["census"]
    classes = Classes(compilation, next(iter(layers.values()))["classes"])
    notes = [
        "The most frequent classes have kernels of their own. "
        + (
            "The shared kernel is added to each, and serves the other classes alone."
            if model.settings.shared
            else "The others have no kernel ('unseen: error')."
        ),
        "Member 0 is a node's centre or an edge's source, and 1 is an edge's target. A kernel has "
        "a row for each member at the target, and a column for each at the source.",
        "Weights are counted for one pair of fields; wN is layer.weight[N]. "
        "Training with Adam takes 4 times the MiB.",
    ]
    if large := sum(kind["too_large"] for kind in census.values()):
        notes.append(f"{large:,} neighbourhoods are too large to have a class.")
    tops = max((kind["top"] for kind in census.values()), key=len)
    coverage = [
        [f"{name}s", kind["count"], kind["classes"], kind["kept"], f"{kind['coverage']:.1%}"]
        + [f"{kind['top'][top]:.1%}" if top in kind["top"] else "" for top in tops]
        for name, kind in census.items()
    ]
    sizes = [
        [
            name,
            *(layer[key] for key in ("dimension", "shared_dimension", "weights")),
            f"{layer['bytes'] / 2**20:,.1f}",
        ]
        for name, layer in layers.items()
    ]
    counts, is_edge = model.census.counts, model.census.is_edge
    return View(
        model.name,
        f"{counted(report['graphs'], 'graph')}, hops: {report['hops']}",
        notes,
        [
            classes.layer(layer, layers[layer.name])
            for layer in model.layers
            if layer.name in layers
        ],
        tables=[
            Table(
                "Coverage",
                [""],
                ["count", "classes", "kept", "they cover", *(f"top {top}" for top in tops)],
                coverage,
            ),
            Table(
                "Sizes",
                ["layer"],
                ["classes' weights", "shared", f"at width {report['width']}", "MiB"],
                sizes,
            ),
        ],
        curves=[
            Curve(
                f"{name}s",
                counts[is_edge == (name == "edge")].cumsum() / kind["count"],
                kind["kept"],
            )
            for name, kind in census.items()
        ],
    )
