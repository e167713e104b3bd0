"""Checkpoints carry their classes, so they load into a package that numbers them differently.

The description is zlib-compressed JSON. A class is its members' marks (0 source, 1 target, 2 a
node's centre, 3 any other), their labels' numbers, and rows (i, j, link from i to j). Its weights
are numbered by their first entries, row by row, with the members in this order.
"""

import json
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from .arrays import Array, starts_of
from .catalogue import Catalogue, KeptClass
from .labelling import canonical
from .plan import dimensions
from .settings import CODE_BITS, CODE_MASK, FIRST_LABEL, Labels
from .shapes import Shape
from .shared_kernel import SharedKernel
from .terms import kernel_between, pivots

FORMAT = 1

Pairs = Sequence[tuple[bool, bool]]


class BasisMismatch(ValueError):
    """Saved weights mean something that this layer cannot express."""


def _header(catalogue: Catalogue, pairs: Pairs) -> dict[str, Any]:
    settings = catalogue.settings
    return {
        "format": FORMAT,
        "hops": "all" if settings.hops is None else settings.hops,
        "directed": settings.directed,
        "unseen": "shared" if settings.shared else "error",
        "labels": [settings.node_labels is not None, settings.edge_labels is not None],
        "features": [list(pair) for pair in pairs],
    }


def _names(labels: Labels | None) -> list[str]:
    return list(labels.names) if labels else [""]


@cache
def describe(catalogue: Catalogue, pairs: Pairs) -> bytes:
    """Describe what the weights of a layer mean."""
    settings = catalogue.settings
    description = _header(catalogue, pairs) | {
        "node_labels": _names(settings.node_labels),
        "edge_labels": _names(settings.edge_labels),
        "classes": [
            [part.tolist() for part in (kept.shape.marks, kept.shape.labels, kept.shape.links)]
            for kept in catalogue.classes
        ],
    }
    return zlib.compress(json.dumps(description, separators=(",", ":")).encode())


def new_places(saved: bytes, catalogue: Catalogue, pairs: Pairs) -> Array:
    """Return the place here of each weight that was saved under a description."""
    try:
        description = json.loads(zlib.decompress(saved))
    except zlib.error:
        raise BasisMismatch("they are not those of a graph layer") from None
    for key, value in _header(catalogue, pairs).items():
        if description[key] != value:
            raise BasisMismatch(f"they have {key}: {description[key]}, and it has {value}")
    settings = catalogue.settings
    node_labels = _renumbering(description["node_labels"], _names(settings.node_labels))
    edge_labels = _renumbering(description["edge_labels"], _names(settings.edge_labels))
    matches = _matches(description["classes"], node_labels, edge_labels, catalogue)
    places, first = [], 0
    for pair in pairs:
        firsts = first + starts_of(np.array(dimensions(catalogue, pair)[0], int))
        for number, as_saved in matches:
            pattern = kernel_between(as_saved, settings, pair).pattern
            places.append(firsts[number] + pivots(pattern).argsort())
        shared = SharedKernel(settings, pair)
        places.append(firsts[-1] + _shared_places(shared, edge_labels, settings.hops is None))
        first = firsts[-1] + shared.dimension
    return np.concatenate(places)


def _renumbering(saved: list[str], known: list[str]) -> Array:
    numbers = {name: number for number, name in enumerate(known)}
    return np.array([numbers.get(name, -1) for name in saved], int)


def _matches(
    classes: list[Any], node_labels: Array, edge_labels: Array, catalogue: Catalogue
) -> list[tuple[int, KeptClass]]:
    """Return each saved class's number here, and that class with its members in the saved order."""
    numbers = {catalogue.canonical(n)[0]: n for n in range(len(catalogue.classes))}
    codes = np.r_[np.arange(FIRST_LABEL), edge_labels + FIRST_LABEL]
    matches = []
    for marks, labels, links in (Shape.of(*parts) for parts in classes):
        links[:, 2] = codes[links[:, 2] & CODE_MASK] | codes[links[:, 2] >> CODE_BITS] << CODE_BITS
        certificate, order = canonical(Shape(marks, node_labels[labels], links))
        if (number := numbers.get(certificate)) is not None:
            kept = catalogue.classes[number]
            members = catalogue.canonical(number)[1][order.argsort()]
            columns, rows = kept.shape.restricted(members, catalogue.settings)
            shape, pattern = kept.shape.reordered(members), kept.pattern[rows][:, columns]
            matches.append((number, KeptClass(shape, kept.invariant, pattern)))
    if lost := len(classes) - len(matches):
        raise BasisMismatch(
            f"{lost} of their {len(classes)} classes have no kernel in this package"
        )
    if not catalogue.settings.shared and (bare := len(numbers) - len(matches)):
        raise BasisMismatch(f"{bare} of this package's classes have no weights among them")
    return matches


def _shared_places(shared: SharedKernel, edge_labels: Array, joins_all_pairs: bool) -> Array:
    if len(edge_labels) > 1 or joins_all_pairs:
        if shared.dimension and (edge_labels < 0).any():
            raise BasisMismatch("they have an edge label that this package lacks")
        variants = [0, *(edge_labels + 1 if shared.dimension else ())]
    else:
        variants = [0]
    weights = shared.weights[variants]
    places: Array = weights[weights >= 0]
    return places
