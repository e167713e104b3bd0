"""Filters on the icosahedral grid, as a flat vertex and its ring."""

from typing import Any

import numpy as np

from ..expansion import filter_expansion
from ..icosahedral.lattice import TAPS
from .sheets import Choice, draw_sheet, require_layer


def draw_filters(
    layer: Any, out_fields: Choice = None, in_fields: Choice = None, *, axes: Any = None
) -> Any:
    """Draw a flat vertex's filter for each pair of channels, and return the matplotlib figure.

    `out_fields` and `in_fields` are a number or a list, and by default the first few. Neighbour 0
    is on the right, and the others follow anticlockwise.
    """
    require_layer(layer, "plan")
    plan, weight = layer.plan, layer.weight
    filters = filter_expansion(plan, weight, channels_last=True).of_pairs(weight)
    filters = filters.view(layer.out_type.size, plan.taps, -1).transpose(1, 2)
    turn = np.exp(-1j * np.pi / 3)  # the sheet's second axis points down
    centres = np.array([0 if k is None else turn**k for k in (TAPS if plan.taps > 1 else [None])])
    corners = centres[:, None] + turn ** (np.arange(6) + 0.5) / np.sqrt(3)
    tiles = np.stack([corners.real, corners.imag], -1)
    return draw_sheet(layer, filters, tiles, out_fields, in_fields, axes)
