"""Filters on a grid, as small images."""

from typing import Any

import numpy as np

from .sheets import Choice, draw_sheet, require_layer

_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
_ANGLES = np.arange(6) * np.pi / 3
_HEXAGON = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], 1) / np.sqrt(3)


def draw_filters(
    layer: Any, out_fields: Choice = None, in_fields: Choice = None, *, axes: Any = None
) -> Any:
    """Draw a layer's filter for each pair of channels, and return the matplotlib figure.

    `out_fields` and `in_fields` are a number or a list, and by default the first few. A filter
    with three axes is drawn as slices along the first, side by side.
    """
    require_layer(layer, "dense_weight")
    filters = layer.dense_weight()
    if getattr(layer, "transposed", False):  # torch keeps that filter reversed, as [in, out]
        filters = filters.transpose(0, 1).flip([*range(2, filters.dim())])
    stencil = (1, 1, 1, *filters.shape[2:])[-3:]
    slices, rows, columns = np.indices(stencil).reshape(3, -1)
    corners = np.stack([slices * (stencil[2] + 0.3) + columns, rows], 1)[:, None] + _SQUARE
    filters = filters.reshape(*filters.shape[:2], -1)
    if hasattr(layer.in_type, "periodic"):
        taps = np.flatnonzero(abs(rows + columns - stencil[2] + 1) <= stencil[2] // 2)
        centres = np.stack([columns + rows / 2, rows * np.sqrt(3) / 2], 1)
        filters, corners = filters[..., taps], centres[taps, None] + _HEXAGON
    return draw_sheet(layer, filters, corners, out_fields, in_fields, axes)
