"""The view of a graph spec, whose layers all have the same classes."""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate, islice
from typing import Any

import numpy as np

from ...domains.model import GraphLayer
from ...graph_pipeline import GraphCompilation
from ...naming import cycles, permutation_group_name
from ...runtime.graph.arrays import Array
from ...runtime.graph.plan import feature_pairs
from ...runtime.graph.settings import FIRST_INNER, Settings
from ...runtime.graph.shared_kernel import SharedKernel
from ...runtime.graph.terms import Circuit, kernel_between
from ..notation import counted, shortened
from ..view import (
    Axis,
    ClassView,
    Combination,
    Curve,
    Drawing,
    Generator,
    Group,
    Kernel,
    LayerView,
    OnDemand,
    Saving,
    Table,
    View,
)
from .neighbourhoods import drawing, outline

_FEATURED = 3
_LARGEST_FEATURED = 12
_PARTS = ("always", "they are one node", "an edge from in to out", "an edge from out to in")


def graph_view(compilation: GraphCompilation, report: Mapping[str, Any]) -> View:
    """Describe the layers that `report`, the plain data, holds."""
    model, layers, census = compilation.model, report["layers"], report["census"]
    classes = _Classes(compilation, next(iter(layers.values()))["classes"])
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


class _Classes:
    """What the layers have in common is worked out once."""

    def __init__(self, compilation: GraphCompilation, found: list[dict[str, Any]]) -> None:
        self._solved, self._found = compilation.solved, found
        self._settings, self._unrolled = compilation.model.settings, compilation.catalogue.unrolled
        self._drawing, self._costs = cache(self._draw), cache(self._count)
        self._moves = [[*map(_moved, each.generators)] for each in self._solved]
        self._outlines = [shortened(outline(each), 32) for each in found]
        self._groups = [
            permutation_group_name([tuple(g.items()) for g in moves], each.automorphisms)
            for moves, each in zip(self._moves, self._solved, strict=True)
        ]

    def layer(self, layer: GraphLayer, report: Mapping[str, Any]) -> LayerView:
        pairs = feature_pairs(layer.source, layer.target)
        costs = np.array([self._costs(pair) for pair in pairs])
        shared = [SharedKernel(self._settings, pair) for pair in pairs]
        # Each pair of summands has its classes' weights, and then its shared ones.
        sizes = np.c_[costs[..., 0], [kernel.dimension for kernel in shared]]
        firsts = sizes.cumsum().reshape(sizes.shape) - sizes
        weights, entries, products = costs.sum(0).T
        counts = np.array([each.count for each in self._solved], np.int64)
        index = [
            [str(n), c["kind"], self._outlines[n], shortened(self._groups[n], 24)]
            + [c[key] for key in ("automorphisms", "members", "count", "dimension")]
            for n, c in enumerate(report["classes"])
        ]
        small = (
            n
            for n, c in enumerate(self._found)
            if c["kind"] == "edge" and c["members"] <= _LARGEST_FEATURED
        )
        labels, numbers = (
            ["class", "kind", "neighbourhood", "group"],
            ["order", "members", "count", "weights"],
        )
        return LayerView(
            layer.name,
            f"{report['in']} -> {report['out']}",
            OnDemand(
                len(index), lambda n: self._class(n, layer, shared, firsts[:, [n, -1]].tolist())
            ),
            Table("Classes", labels, numbers, index),
            featured=[*islice(small, _FEATURED)] or range(min(len(index), 1)),
            savings=[
                Saving("Weights of the kept classes", int(weights.sum()), int(entries.sum())),
                Saving(
                    "Multiply-adds for their messages",
                    int(products @ counts),
                    int(entries @ counts),
                ),
            ],
            tables=[_shared_table(self._settings, shared, firsts[:, -1].tolist())]
            * self._settings.shared,
        )

    def _count(self, pair: tuple[bool, bool]) -> Array:
        """Return each class's weights, entries and products."""
        kernels = (kernel_between(each.kept, self._settings, pair) for each in self._solved)
        costs = [
            (k.dimension, k.pattern.size, _products(k.pattern, n in self._unrolled))
            for n, k in enumerate(kernels)
        ]
        return np.array(costs, np.int64).reshape(-1, 3)

    def _draw(self, number: int) -> Drawing:
        return drawing(self._found[number], self._solved[number].kept.shape, self._settings)

    def _class(
        self, number: int, layer: GraphLayer, shared: list[SharedKernel], firsts: list[list[int]]
    ) -> ClassView:
        each, across = self._solved[number], len(layer.source)
        pairs = feature_pairs(layer.source, layer.target)
        blocks = [kernel_between(each.kept, self._settings, pair) for pair in pairs]
        outs, ins = [b.targets for b in blocks[::across]], [b.sources for b in blocks[:across]]
        own, under = [], []
        for block, kernel, (first, first_shared) in zip(blocks, shared, firsts, strict=True):
            own.append((block.pattern, np.arange(block.dimension)[:, None], first))
            targets, sources = np.meshgrid(block.targets, block.sources, indexing="ij")
            sums = kernel.at(each.kept.shape, targets.ravel(), sources.ravel())
            # An entry's first weight names its roles. The rest follow from which parts apply.
            keys = (sums[:, 0] << sums.shape[1]) + (sums >= 0) @ 2 ** np.arange(sums.shape[1])
            _, examples, cells = np.unique(keys, return_index=True, return_inverse=True)
            under.append((cells.reshape(targets.shape), sums[examples], first_shared))
        axes = _axis(layer.target, outs), _axis(layer.source, ins)
        generators = [
            Generator(cycles(g), g, _axis_moves(g, outs), _axis_moves(g, ins))
            for g in self._moves[number]
        ]
        return ClassView(
            str(number),
            each.kept.shape.kind,
            Group(self._groups[number], each.automorphisms, generators),
            _joined(*axes, own),
            self._drawing(number),
            _joined(*axes, under) if self._settings.shared else None,
        )


def _products(pattern: Array, is_unrolled: bool) -> int:
    is_free = pattern.max() + 1 == pattern.size
    return pattern.size if is_free else len(Circuit.of(pattern, signed=is_unrolled).terms)


def _moved(permutation: Array) -> dict[int, int]:
    return {i: j for i, j in enumerate(permutation.tolist()) if i != j}


def _axis(names: tuple[str, ...], members: list[Array]) -> Axis:
    parts = list(zip(names, map(len, members), strict=True))
    return Axis(parts, [str(member) for part in members for member in part.tolist()])


def _axis_moves(moves: dict[int, int], members: list[Array]) -> dict[int, str]:
    places = enumerate(np.concatenate(members).tolist())
    return {place: str(moves[member]) for place, member in places if member in moves}


def _joined(rows: Axis, columns: Axis, blocks: list[tuple[Array, Array, int]]) -> Kernel:
    """Join blocks of (cells, the weights that each number there sums or -1, their offset)."""
    combinations: list[Combination] = [()]
    starts = accumulate((len(sums) for _, sums, _ in blocks), initial=1)
    cells = [numbers.astype(np.int64) + next(starts) for numbers, _, _ in blocks]
    for _, sums, first in blocks:
        combinations += [tuple((first + w, 1) for w in terms if w >= 0) for terms in sums.tolist()]
    across = len(columns.parts)
    bands = [np.hstack(cells[start : start + across]) for start in range(0, len(cells), across)]
    return Kernel(rows, columns, np.vstack(bands), combinations)


def _shared_table(settings: Settings, kernels: list[SharedKernel], firsts: list[int]) -> Table:
    labels = settings.edge_labels.names if settings.edge_labels else ("any",)
    parts = _PARTS if settings.directed else (*_PARTS[:2], "they are adjacent")
    rows, weights = [], []
    for kernel, first in zip(kernels, firsts, strict=True):
        for variant, target, source, part in np.argwhere(kernel.weights >= 0).tolist():
            weights.append(first + int(kernel.weights[variant, target, source, part]))
            message = "self term" if settings.roles[target].is_of_node else "message"
            message = f"edge label {labels[variant - 1]}" if variant else message
            roles = _role(settings, target), _role(settings, source)
            rows.append([f"w{weights[-1]}", message, *roles, parts[part]])
    title = "The shared kernel (a member is named by its distances to the source and the target)"
    return Table(title, ["weight", "serves", "out", "in", "if"], [], rows, weights)


def _role(settings: Settings, number: int) -> str:
    if number < FIRST_INNER:
        return ("source", "target", "centre")[number]
    ways = ("", " out", " in", " both") if settings.directed else ()
    is_of_node, *relations = np.argwhere(settings.role_table == number)[0].tolist()
    distances = [f"{settings.distances[r]}{ways[r] if r < len(ways) else ''}" for r in relations]
    return f"member ({', '.join(distances[is_of_node:])})"
