"""The report as one page. The view travels as JSON, and `templates/report/` draws it."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from .notation import PALETTE, Notation, facts, share, shortened, visible
from .view import Axis, ClassView, Curve, Drawing, Kernel, LayerView, Table, View

Places = dict[tuple[int, int], tuple[int, Drawing]]
"""Drawings that share their lists of points and links, numbered. The page holds each once."""

MOST_CLASSES = 5000
"""A layer's table lists every class, and at most this many are drawn."""

_MOST_ENTRIES = 2**20
_MOST_ENTRIES_OF_A_KERNEL = 2**14
_MOST_COLUMNS = 128
_MOST_LINKS = 2000
_STEPS_OF_A_CURVE = 200


@cache
def _environment() -> jinja2.Environment:
    """Unlike the one for code, this one escapes."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelgen", "templates/report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def html(view: View) -> str:
    """Return a page that needs no other file and no network."""
    places: Places = {}
    data = {
        "palette": PALETTE,
        "tables": [*map(_table, view.tables)],
        "curves": [*map(_curve, view.curves)],
        "layers": [_layer(layer, places) for layer in view.layers],
        "places": [_place(drawing) for _, drawing in places.values()],
    }
    text = {"name": visible(view.name), "summary": visible(view.summary)}
    template = _environment().get_template("page.html.j2")
    return template.render(data=data, notes=[*map(visible, view.notes)], **text)


def framed(view: View, height: int) -> str:
    """Return the page in a frame, which keeps it and a notebook apart."""
    frame = Markup(
        '<iframe title="Weight sharing" sandbox="allow-scripts" srcdoc="{}" '
        'style="width: 100%; height: {}px; border: 0"></iframe>'
    )
    return str(frame.format(html(view), height))


def _layer(layer: LayerView, places: Places) -> dict[str, Any]:
    notation, room = Notation(), _MOST_ENTRIES
    stencil = [
        {
            "x": tap.x,
            "y": tap.y,
            "number": tap.class_number,
            "kernel": _kernel(tap.kernel, notation),
        }
        for tap in layer.stencil
    ]
    classes = {}
    for number in dict.fromkeys([*layer.featured, *range(min(len(layer.classes), MOST_CLASSES))]):
        classes[number] = _class(layer.classes[number], notation, places)
        room -= len(classes[number]["kernel"]["cells"])
        if room < 0:
            break
    return {
        "name": visible(layer.name),
        "summary": visible(layer.summary),
        "savings": [[visible(s.what), s.actual, s.dense, share(s)] for s in layer.savings],
        "index": _table(layer.index),
        "tables": [*map(_table, layer.tables)],
        "featured": list(layer.featured),
        "stencil": stencil,
        "classes": classes,
        "constants": notation.legend(),
    }


def _class(view: ClassView, notation: Notation, places: Places) -> dict[str, Any]:
    return {
        "name": visible(view.name),
        "facts": visible(facts(view)),
        "notes": _texts(view.notes),
        "constrained": view.group.order != 1,
        "generators": [g._replace(name=visible(g.name))._asdict() for g in view.group.generators],
        "drawing": view.drawing and _drawing(view.drawing, places),
        "kernel": _kernel(view.kernel, notation),
        "shared": view.shared and _kernel(view.shared, notation),
    }


def _drawing(drawing: Drawing, places: Places) -> dict[str, Any]:
    number, _ = places.setdefault((id(drawing.points), id(drawing.links)), (len(places), drawing))
    cut = f"The first {_MOST_LINKS:,} edges are drawn. " * (len(drawing.links) > _MOST_LINKS)
    return {
        "place": number,
        "source": drawing.source,
        "target": drawing.target,
        "peers": list(drawing.peers),
        "caption": cut + visible(shortened(drawing.caption, 200)),
    }


def _place(drawing: Drawing) -> dict[str, Any]:
    positions, radius = drawing.layout()
    points = [
        [x, y, visible(point.name), visible(point.label)]
        for (x, y), point in zip(positions.round(3).tolist(), drawing.points, strict=True)
    ]
    links = [[i, j, int(way), visible(label)] for i, j, way, label in drawing.links[:_MOST_LINKS]]
    return {"points": points, "links": links, "radius": round(radius, 3)}


def _kernel(whole: Kernel, notation: Notation) -> dict[str, Any]:
    width = min(whole.cells.shape[1], _MOST_COLUMNS) or 1
    kernel, cut = whole.corner(_MOST_ENTRIES_OF_A_KERNEL // width, width)
    return {
        "rows": _axis(kernel.rows),
        "columns": _axis(kernel.columns),
        "cells": kernel.cells.ravel().tolist(),
        "sums": [
            [term if term.prefix else term.weight for term in notation.terms(combination)]
            for combination in kernel.combinations
        ],
        "cut": cut,
    }


def _axis(axis: Axis) -> list[Any]:
    return [_texts(axis.labels), [[visible(name), size] for name, size in axis.parts]]


def _table(table: Table) -> dict[str, Any]:
    return {
        "title": visible(table.title),
        "headings": _texts([*table.labels, *table.numbers]),
        "labels": len(table.labels),
        "rows": [*map(_texts, table.rows)],
        "weights": list(table.weights),
    }


def _curve(curve: Curve) -> dict[str, Any]:
    """Keep points that are evenly spaced on a logarithmic axis, and the last kept class."""
    shares = list(curve.shares)
    steps = np.geomspace(1, len(shares) or 1, _STEPS_OF_A_CURVE).round().astype(int).tolist()
    counts = sorted(count for count in {*steps, curve.kept} if 0 < count <= len(shares))
    points = [[count, round(shares[count - 1], 4)] for count in counts]
    return {"name": visible(curve.name), "points": points, "kept": curve.kept}


def _texts(values: Iterable[object]) -> list[str]:
    return [*map(visible, values)]
