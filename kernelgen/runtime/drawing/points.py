"""The kernel of a layer of points, as a matrix in the edge's frame."""

import copy
from math import ceil, sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .sheets import Choice, chosen, colours, new_figure, require_layer, title

_CHANNELS = 24
_MOST_PANELS = 12
_INCHES = 2.6


def draw_filters(
    layer: Any, out_fields: Choice = None, in_fields: Choice = None, *, radial: Any = None
) -> Any:
    """Draw what an edge along its frame's axis does to the channels, and return the figure.

    `out_fields` and `in_fields` are a number or a list, and by default the first few. There is a
    panel for each row of `radial`, such as the features of some lengths, and by default for each
    of the first radial features alone. A `message` function is left out.
    """
    require_layer(layer, "radial_features")
    count = layer.radial_features
    rows = torch.eye(count)[:4] if radial is None else torch.as_tensor(radial)
    if rows.shape[1:] != (count,) or not 0 < len(rows) <= _MOST_PANELS:
        raise ValueError(f"radial must be [1 to {_MOST_PANELS}, {count}], got {list(rows.shape)}")
    outs = _channels(layer.out_type, "out_fields", out_fields)
    ins = _channels(layer.in_type, "in_fields", in_fields)
    kernels = _kernels(layer, np.concatenate(ins), rows)[:, np.concatenate(outs)].numpy()
    across = ceil(sqrt(len(rows)))
    down = ceil(len(rows) / across)
    figure = new_figure(max(across * _INCHES + 1, 5), down * _INCHES + 0.5)
    for number, kernel in enumerate(kernels):
        axes = figure.add_subplot(down, across, number + 1)
        image = axes.imshow(kernel, aspect="auto", **colours(kernels))
        for parts, kind, axis, rule in (
            (ins, layer.in_type, axes.xaxis, axes.axvline),
            (outs, layer.out_type, axes.yaxis, axes.axhline),
        ):
            ends = np.cumsum([0, *map(len, parts)]) - 0.5
            axis.set_ticks((ends[1:] + ends[:-1]) / 2, [irrep.name for irrep in kind.summands])
            for end in ends[1:-1]:
                rule(end, color="0.6", linewidth=0.6)
        name = "radial feature" if radial is None else "row"
        axes.set(title=f"{name} {number}", xlabel="in", ylabel="out")
    figure.colorbar(image, ax=figure.axes, shrink=0.8)
    figure.suptitle(title(layer), fontsize=10, wrap=True)
    return figure


def _channels(kind: Any, name: str, choice: Choice) -> list[Any]:
    """Return each summand's channels in the chosen fields, of those that it has."""
    components = sum(irrep.size for irrep in kind.summands)
    fields = chosen(name, choice, max(kind.fields), max(_CHANNELS // components, 1))
    parts = kind.split(torch.arange(kind.size, device="cpu"))
    return [part[[n for n in fields if n < len(part)]].flatten().numpy() for part in parts]


@torch.no_grad()
def _kernels(layer: Any, channels: Any, rows: Tensor) -> Tensor:
    """Return [row, out channel, chosen in channel], from an edge for each row and channel."""
    linear, like, axes = copy.copy(layer), layer.weight, layer.in_type.space.axes
    vars(linear).update(message=None, backend="torch")
    x = like.new_zeros(len(channels), layer.in_type.size)
    x[np.arange(len(channels)), channels] = 1
    x, radial = x.repeat(len(rows), 1), rows.to(like).repeat_interleave(len(channels), 0)
    loops = torch.arange(len(x), device=like.device).expand(2, -1)
    y: Tensor = linear(x, loops, torch.eye(axes).to(like)[axes - 2].expand(len(x), -1), radial)
    return y.view(len(rows), len(channels), -1).mT.cpu().double()
