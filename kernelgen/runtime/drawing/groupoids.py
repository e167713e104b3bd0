"""The kernels of a written groupoid, as a matrix for each class."""

from math import ceil, sqrt
from typing import Any

import numpy as np

from .sheets import Choice, chosen, colours, new_figure, require_layer, title

_CHANNELS = 24
_INCHES = 2.6


def draw_filters(
    layer: Any,
    out_fields: Choice = None,
    in_fields: Choice = None,
    *,
    classes: Choice = None,
) -> Any:
    """Draw the kernel K of each class that has weights, and return the matplotlib figure.

    `out_fields`, `in_fields` and `classes` are a number or a list, and by default the first few.
    """
    require_layer(layer, "dense_weight")
    terms = [layer.plan.terms[n] for n in chosen("classes", classes, len(layer.plan.terms), 12)]
    outs, ins = (
        chosen(name, choice, count, max(_CHANNELS // max(t.plan.widths[end] for t in terms), 1))
        for end, (name, choice, count) in enumerate(
            [
                ("out_fields", out_fields, layer.out_fields),
                ("in_fields", in_fields, layer.in_fields),
            ]
        )
    )
    dense, kernels = layer.dense_weight(), []
    for term in terms:
        height, width = term.plan.widths
        blocks = dense[term.name].detach().cpu().double().view(-1, height, layer.in_fields, width)
        kernels.append(blocks[outs][:, :, ins].reshape(len(outs) * height, -1).numpy())
    scale = colours(np.concatenate([kernel.ravel() for kernel in kernels]))
    across = ceil(sqrt(len(terms)))
    down = ceil(len(terms) / across)
    figure = new_figure(max(across * _INCHES + 1, 5), down * _INCHES + 0.5)
    for number, (term, kernel) in enumerate(zip(terms, kernels, strict=True)):
        axes = figure.add_subplot(down, across, number + 1)
        image = axes.imshow(kernel, extent=(0, len(ins), len(outs), 0), aspect="auto", **scale)
        axes.set_xticks(np.arange(len(ins)) + 0.5, ins)
        axes.set_yticks(np.arange(len(outs)) + 0.5, outs)
        axes.set(title=term.name, xlabel=f"in, at {term.source}", ylabel=f"out, at {term.target}")
    figure.colorbar(image, ax=figure.axes, shrink=0.8)
    figure.suptitle(title(layer), fontsize=10, wrap=True)
    return figure
