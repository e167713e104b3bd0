"""Filters on a mesh, as a vertex in a flat ring of neighbours."""

from typing import Any

import numpy as np
import torch

from .sheets import Choice, draw_sheet, require_layer

_WEDGES = 36


def draw_filters(
    layer: Any, out_fields: Choice = None, in_fields: Choice = None, *, axes: Any = None
) -> Any:
    """Draw the self kernel inside the neighbours' at each angle, and return the matplotlib figure.

    `out_fields` and `in_fields` are a number or a list, and by default the first few. The gauges'
    first axis points right, and the second up. A `message` module is left out.
    """
    require_layer(layer, "aggregation")
    own, around = layer.dense_weight().detach().cpu().double()
    around = around.view(layer.out_fields, -1, layer.in_fields, layer.plan.kernel.source.dimension)
    step = 2 * np.pi / _WEDGES
    angles = step * np.arange(_WEDGES)
    outs, ins = (
        torch.stack([kind.representation(angle) for angle in angles])
        for kind in (layer.out_type, layer.in_type)
    )
    ring = torch.einsum("wat,otis,wbs->oaibw", outs, around, ins).reshape(*own.shape, _WEDGES)
    sides = np.exp(-1j * (angles[:, None] + step * np.array([-0.5, 0.5, 0.5, -0.5])))
    corners = np.concatenate([sides * [0, 0, 0.4, 0.4], sides * [0.5, 0.5, 1, 1]])
    filters = torch.cat([own[..., None].expand_as(ring), ring], 2)
    tiles = np.stack([corners.real, corners.imag], -1)
    return draw_sheet(layer, filters, tiles, out_fields, in_fields, axes)
