"""A graph class's representative, as data and as a drawing."""

from typing import Any

import numpy as np

from ...runtime.graph.labelling import layout
from ...runtime.graph.settings import CODE_BITS, CODE_MASK, FIRST_LABEL, Settings
from ...runtime.graph.shapes import Shape
from ..view import Drawing, Link, Point

_MOST_LAID_OUT = 100


def neighbourhood(shape: Shape, settings: Settings) -> dict[str, Any]:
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


def outline(found: dict[str, Any]) -> str:
    """Write a neighbourhood's labels and edges on a line."""
    marks = [f"{link.start}{'->'[link.directed]}{link.end}" for link in _links(found)]
    labels = found.get("node_labels", [])
    return " ".join([*[f"[{' '.join(labels)}]"] * bool(labels), *marks]) or "no edges"


def drawing(found: dict[str, Any], shape: Shape, settings: Settings) -> Drawing:
    """Lay out a neighbourhood with its source on the left of its target."""
    size, target = len(shape.roles), int(shape.kind == "edge")
    of_source, of_target = settings.sides[:, shape.roles].astype(int)
    places = np.exp(2j * np.pi * (np.arange(size) + 0.3) / size) + 2 * (of_target - of_source)
    places[: 1 + target] = [-0.5, 0.5] if target else 0
    if 2 < size <= _MOST_LAID_OUT:
        places = layout(shape, np.c_[places.real, places.imag]) @ [1, 1j]
    places = places * np.exp(-1j * np.angle(places[min(1, size - 1)] - places[0]))
    labels = found.get("node_labels", [""] * size)
    points = [Point((at.real, at.imag), str(n), labels[n]) for n, at in enumerate(places.tolist())]
    return Drawing(points, _links(found), 0, target, caption=outline(found))


def _links(found: dict[str, Any]) -> list[Link]:
    labels = found.get("edge_labels", [""] * len(found["edges"]))
    edges = dict(zip(map(tuple, found["edges"]), labels, strict=True))
    return [
        Link(i, j, is_one_way, label)
        for (i, j), label in sorted(edges.items())
        if (is_one_way := edges.get((j, i)) != label) or i < j
    ]
