"""Render a graph package: its layers, its classes, and kernels for the most frequent of those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..domains import GraphModel
from ..domains.model import GraphLayer
from ..runtime.graph.catalogue import CLASSES_FILE, Catalogue
from ..runtime.graph.plan import dimensions, feature_pairs, plan_name, unrolled_circuits
from ..runtime.graph.terms import Circuit, Members
from .assembly import PENDING, Package, assemble, exports
from .literals import literal
from .templates import render

# This list is closed. A layer that has the name of any other helper hides it.
_RESERVED = "Graph", "GraphType", "Prepare", "batch", "pool_graphs", "pool_nodes", "prepare"
_HELPERS = {
    "checking.graphs": ("check_equivariance",),
    "drawing.graphs": ("draw_filters",),
    "graph.layers": ("GraphType",),
    "graph.pooling": ("pool_graphs", "pool_nodes"),
    "graph.prepared": ("Graph",),
}
_PRIVATE = (
    ("graph.layers", "GraphConv"),
    ("graph.package", "Package"),
    ("graph.prepared", "batch"),
    ("graph.prepared", "prepare"),
)
_SHAPES = {"trivial": "[nodes, {}_fields]", "neighbours": "[rows, {}_fields]"}


@dataclass
class _End:
    """One end of a class: each slot as a sum of members x, and each member as one of slots t."""

    name: str
    summary: str
    slots: list[str]
    members: list[str]
    users: list[str] = field(default_factory=list)


class _Class(NamedTuple):
    summary: str
    ends: list[_End]
    pairs: list[tuple[int, int]]


def render_graph_package(model: GraphModel, catalogue: Catalogue) -> Package:
    """Render every file, in memory."""
    pairs = {pair for layer in model.layers for pair in feature_pairs(layer.source, layer.target)}
    ends: dict[tuple[Members, ...], _End] = {}
    plans = [_plan(catalogue, pair, ends) for pair in sorted(pairs, reverse=True)]
    files = {
        "__init__.py": render(
            "graph/layers.py.j2",
            name=model.name,
            classes_file=CLASSES_FILE,
            classes=len(catalogue.classes),
            shared=model.settings.shared,
            exports=exports(model.layers, _RESERVED, _HELPERS, _PRIVATE),
            layers=[_layer(layer, catalogue) for layer in model.layers],
            digest=PENDING,
        ),
        CLASSES_FILE: catalogue.dumps(),
        "_numba.py": render("graph/numba.py.j2", mixes=ends.values(), plans=plans, digest=PENDING),
        "_triton.py": render(
            "graph/triton.py.j2", plans=[plan for plan in plans if plan["classes"]], digest=PENDING
        ),
    }
    return assemble(model.name, files)


def _layer(layer: GraphLayer, catalogue: Catalogue) -> dict[str, Any]:
    sizes = [dimensions(catalogue, pair) for pair in feature_pairs(layer.source, layer.target)]
    counts = tuple((sum(own), shared) for own, shared in sizes)
    return layer._asdict() | {
        "inputs": ", ".join(_SHAPES[summand].format("in") for summand in layer.source),
        "outputs": ", ".join(_SHAPES[summand].format("out") for summand in layer.target),
        "own": sum(own for own, _ in counts),
        "shared": sum(shared for _, shared in counts),
        "source_literal": literal(layer.source, {}, 1),
        "target_literal": literal(layer.target, {}, 1),
        "dimensions": literal(counts, {}, 1),
    }


def _plan(
    catalogue: Catalogue, pair: tuple[bool, bool], ends: dict[tuple[Members, ...], _End]
) -> dict[str, Any]:
    name, classes, parts = plan_name(pair), [], []
    for number, circuit in unrolled_circuits(catalogue, pair).items():
        kept = catalogue.classes[number]
        both = [ends.setdefault(tuple(slots), _end(slots)) for slots in circuit.slots]
        for end in both:
            if (user := f"class {number}") not in end.users:
                end.users.append(user)
        size = len(kept.shape.roles)
        summary = f"class {number}: {kept.shape.kind}s with {size} members in the neighbourhood"
        classes.append(_Class(summary, both, circuit.pairs))
        parts += [_part(classes[-1], circuit, terms) for terms in circuit.parts()]
    directions = [
        {
            "name": "forward",
            "receivers": "targets",
            "column": "SOURCES",
            "classes": [(c, *c.ends, _by_slot_read(c.pairs, 0)) for c in classes],
        },
        {
            "name": "adjoint",
            "receivers": "sources",
            "column": "TARGETS",
            "classes": [(c, *c.ends[::-1], _by_slot_read(c.pairs, 1)) for c in classes],
        },
    ]
    return {"name": name, "classes": classes, "parts": parts, "directions": directions}


def _by_slot_read(pairs: list[tuple[int, int]], side: int) -> list[tuple[int, int, int]]:
    """List (slot read, slot written, matrix). Products into one slot would wait for each other."""
    return sorted((pair[side], pair[1 - side], term) for term, pair in enumerate(pairs))


def _part(whole: _Class, circuit: Circuit, terms: list[int]) -> dict[str, Any]:
    used = [sorted({circuit.pairs[term][side] for term in terms}) for side in range(2)]
    return {
        "summary": whole.summary,
        "terms": {term: circuit.pairs[term] for term in terms},
        "slots": [{slot: whole.ends[side].slots[slot] for slot in used[side]} for side in range(2)],
        "members": [
            sorted({max(m, ~m) for slot in used[side] for m in circuit.slots[side][slot]})
            for side in range(2)
        ],
    }


def _end(slots: list[Members]) -> _End:
    members = range(max(max(m, ~m) for slot in slots for m in slot) + 1)
    sums = [_sum("x", slot) for slot in slots]
    return _End(
        name="_".join("".join(f"{m:x}" if m >= 0 else f"m{~m:x}" for m in slot) for slot in slots),
        summary=", ".join(sums),
        slots=sums,
        members=[
            _sum("t", [n if m in s else ~n for n, s in enumerate(slots) if m in s or ~m in s])
            for m in members
        ],
    )


def _sum(letter: str, numbers: Sequence[int]) -> str:
    added = " + ".join(f"{letter}{number}" for number in numbers if number >= 0)
    return added + "".join(f" - {letter}{~number}" for number in numbers if number < 0)
