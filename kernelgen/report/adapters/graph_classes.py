"""The layers of a graph spec, which all have the same classes."""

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
from ...runtime.graph.shared_kernel import SharedKernel
from ...runtime.graph.terms import Circuit, kernel_between
from ..notation import shortened
from ..view import (
    Axis,
    ClassView,
    Combination,
    Drawing,
    Generator,
    Group,
    Kernel,
    LayerView,
    OnDemand,
    Saving,
    Table,
)
from .graph_roles import shared_table
from .neighbourhoods import drawing, outline

_FEATURED = 3
_LARGEST_FEATURED = 12


class Classes:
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
        """Describe a layer, of which `report` is the plain data."""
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
            tables=[shared_table(self._settings, shared, firsts[:, -1].tolist())]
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
