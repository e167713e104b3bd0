"""Tables that carry fields across the charts' borders, and to and from the corners."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .charts import border
from .geometry import CHARTS, Array, grid
from .plan import CorneredFeature


class Seam(NamedTuple):
    """Cell i of the borders shows `matrices[i]` times `vertices[i]`.

    The `cells`, and the ten `corners` in the charts without borders, are (chart, row, column).
    """

    vertices: Tensor
    cells: Tensor
    corners: Tensor
    matrices: Tensor


class Spokes(NamedTuple):
    """The 60 edges at the corners, corner by corner.

    `vertices` are the corners and then their distinct neighbours, and `ends` each edge's place
    among those. `at_corner` and `at_flat` turn an edge's frame into the two vertices' own.
    """

    vertices: Tensor
    ends: Tensor
    at_corner: Tensor
    at_flat: Tensor
    to_corner: Tensor
    from_corner: Tensor

    def at_neighbours(self, messages: Tensor) -> Tensor:
        """Sum [60, ...] for each distinct neighbour. At level 1, one is on two of the edges."""
        totals = messages.new_zeros(len(self.vertices) - 12, *messages.shape[1:])
        return totals.index_add(0, self.ends, messages)


class Transport(NamedTuple):
    """One feature's tables for one level. `live` zeroes what each of the `corners` lacks."""

    side: int
    corners: Tensor
    live: Tensor
    seam: Seam
    spokes: Spokes


def transport(
    feature: CorneredFeature, level: int, dtype: torch.dtype, device: torch.device
) -> Transport:
    """Return the tables, as plain tensors whatever is tracing the caller."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch(), _disable_current_modes():
        return _tables(feature, level, dtype, device)


# As `torch.compiler.assume_constant_result`, which would take a second to import.
transport._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _tables(
    feature: CorneredFeature, level: int, dtype: torch.dtype, device: torch.device
) -> Transport:
    def sent(*arrays: Array) -> list[Tensor]:
        tensors = [
            torch.tensor(a, dtype=dtype if a.dtype.kind == "f" else torch.long, device=device)
            for a in arrays
        ]
        for tensor in tensors:  # as `torch._dynamo.mark_static`
            tensor._dynamo_static_indices = set(range(tensor.dim()))  # type: ignore[attr-defined]
        return tensors

    whole, rim = grid(level), border(level)
    flat, corner = np.array(feature.matrices(), float), np.array(feature.corner, float)
    shape = np.array([CHARTS, whole.side, 2 * whole.side])
    cells = np.unravel_index(rim.cells, shape + np.array([0, 2, 2]))
    inside = np.unravel_index(whole.corners[:-2], shape)
    seam = sent(rim.vertices, np.array(cells), np.array(inside), flat[rim.turns])
    neighbours, ends = np.unique(whole.ring[whole.corners, :5], return_inverse=True)
    at_corner, at_flat = (
        np.tile(corner[:5], (12, 1, 1)),
        flat[whole.back[whole.corners, :5].ravel()],
    )
    spokes = sent(
        np.concatenate([whole.corners, neighbours]),
        ends.ravel(),
        at_corner,
        at_flat,
        at_corner @ np.array(feature.to_corner, float) @ at_flat.transpose(0, 2, 1),
        at_flat @ np.array(feature.from_corner, float) @ at_corner.transpose(0, 2, 1),
    )
    corners, live = sent(whole.corners, corner[np.zeros(12, int)])
    return Transport(whole.side, corners, live, Seam(*seam), Spokes(*spokes))


def turned(matrices: Tensor, values: Tensor) -> Tensor:
    """Apply a matrix [n, d, d] to each field of each row of [n, batch, fields * d]."""
    fields = torch.unflatten(values, 2, (-1, matrices.size(1))).flatten(1, 2)
    return (fields @ matrices.mT).view(values.shape)
