"""Kernels on graphs: each class's neighbourhood, beside the matrix that it applies."""

from math import ceil
from typing import Any

import numpy as np

from ..graph.labelling import layout
from ..graph.plan import dimensions
from ..graph.settings import CENTRE, SOURCE, TARGET
from ..graph.shapes import Shape
from ..graph.shared_kernel import SharedKernel
from ..graph.terms import kernel_between
from .sheets import Array, Choice, chosen, colours, new_figure, require_layer, title

_COLUMNS = 4
_MOST_NUMBERED = 16
_ENDS = {SOURCE: "#8fd19e", TARGET: "#ffd166", CENTRE: "#ffd166"}


def draw_filters(
    layer: Any, out_field: int = 0, in_field: int = 0, *, classes: Choice = None
) -> Any:
    """Draw the kernel of each class for one pair of fields, and return the matplotlib figure.

    `classes` is a number or a list, and by default the 12 most frequent. A kernel includes the
    shared one. Its rows are the members of the target (yellow), and its columns those of the
    source (green).
    """
    require_layer(layer, "package")
    kept = layer.package.catalogue.classes
    if not kept:
        raise ValueError("draw_filters expects a package in which some class has its own kernel.")
    numbers = chosen("classes", classes, len(kept), 12)
    (column,) = chosen("out_field", out_field, layer.out_fields, 1)
    (row,) = chosen("in_field", in_field, layer.in_fields, 1)
    weights = layer.weight[:, row, column].detach().cpu().double().numpy()
    kernels = _kernels(layer, weights, numbers)
    scale = colours(np.concatenate([matrix.ravel() for matrix, _, _ in kernels]))
    across, down = min(len(numbers), _COLUMNS), ceil(len(numbers) / _COLUMNS)
    figure = new_figure(max(3 * across + 1, 5.5), 1.7 * down + 0.5)
    panels = figure.subplots(down, 2 * across, squeeze=False).reshape(-1, 2)
    for axes in panels[len(numbers) :].flat:
        axes.set_axis_off()
    for number, (matrix, targets, sources), (left, right) in zip(
        numbers, kernels, panels, strict=False
    ):
        shape = kept[number].shape
        _draw_neighbourhood(left, shape)
        left.set_title(f"class {number}: {shape.kind}", fontsize=9)
        image = right.imshow(matrix, **scale)
        for axis, members in ((right.xaxis, sources), (right.yaxis, targets)):
            shown = members if len(shape.roles) <= _MOST_NUMBERED else members[:0]
            axis.set_ticks(range(len(shown)), shown, fontsize=7)
        right.tick_params(length=0)
    figure.colorbar(image, ax=panels.ravel().tolist(), shrink=0.8, pad=0.02, aspect=30)
    figure.suptitle(f"{title(layer)}, field {row} to {column}", fontsize=10)
    return figure


def _kernels(layer: Any, weights: Array, numbers: list[int]) -> list[tuple[Array, Array, Array]]:
    """Return each class's matrix over all the summands, and the members of its rows and columns."""
    catalogue, width = layer.package.catalogue, len(layer.source)
    blocks: list[list[Any]] = [[] for _ in numbers]
    for pair in layer.feature_pairs:
        own, shared = dimensions(catalogue, pair)
        *parts, under, weights = np.split(weights, np.cumsum([*own, shared]))
        shared_kernel = SharedKernel(catalogue.settings, pair)
        for number, found in zip(numbers, blocks, strict=True):
            kept = catalogue.classes[number]
            kernel = kernel_between(kept, catalogue.settings, pair)
            rows, columns = np.indices(kernel.pattern.shape).reshape(2, -1)
            terms = shared_kernel.at(kept.shape, kernel.targets[rows], kernel.sources[columns])
            sums = np.append(under, 0)[terms].sum(1).reshape(kernel.pattern.shape)
            found.append((parts[number][kernel.pattern] + sums, kernel.targets, kernel.sources))
    return [
        (
            np.block([list(matrices[i : i + width]) for i in range(0, len(matrices), width)]),
            np.concatenate(targets[::width]),
            np.concatenate(sources[:width]),
        )
        for matrices, targets, sources in (zip(*found, strict=True) for found in blocks)
    ]


def _draw_neighbourhood(axes: Any, shape: Shape) -> None:
    edges, count = shape.links[:, :2], len(shape.roles)
    places = layout(shape)
    axes.plot(*places[edges].transpose(2, 1, 0), color="0.6", linewidth=1, zorder=1)
    is_small = count <= _MOST_NUMBERED
    fills = [_ENDS.get(role, "0.9") for role in shape.roles]
    axes.scatter(*places.T, s=130 if is_small else 15, c=fills, zorder=2, clip_on=False)
    for member, place in enumerate(places if is_small else []):
        axes.text(*place, member, ha="center", va="center", fontsize=7)
    axes.margins(0.15)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
