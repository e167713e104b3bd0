"""Maxima and weighted sums over windows of any shape, channel by channel."""

from collections.abc import Sequence
from itertools import product
from math import inf
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends import is_recorded, is_transformed
from ..layouts import in_layout
from ..sampling import on_both_sides
from ..windows import Sizes
from .parts import Array, Constant, without_autocast

Tap = tuple[Any, ...]

_MAXIMA = F.max_pool1d, F.max_pool2d, F.max_pool3d
_CONVOLUTIONS = F.conv1d, F.conv2d, F.conv3d
_CHANNELS_TO_VECTORISE = 8


def hexagonal_distances(radius: int) -> Array:
    """Return the steps from the centre to each pixel of a square in axial coordinates."""
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distances: Array = (abs(rows) + abs(columns) + abs(rows + columns)) / 2
    return distances


def filtered(x: Tensor, kernel: Constant, stride: Sizes, padding: Sizes) -> Tensor:
    """Correlate each channel of an image with one kernel."""
    with without_autocast(x):
        filters = kernel.like(x).expand(x.shape[1], 1, *[-1] * len(stride))
        return _CONVOLUTIONS[len(stride) - 1](x, filters, None, stride, padding, 1, x.shape[1])


def window_maximum(x: Tensor, size: Sizes, stride: Sizes, padding: Sizes, hexagon: bool) -> Tensor:
    """Return each window's maximum. Ties share its gradient, where torch favours the first."""
    needs_gradient = torch.is_grad_enabled() and x.requires_grad
    if torch.onnx.is_in_onnx_export():  # which keeps no gradients
        needs_gradient = False
    is_plain = is_recorded() or is_transformed()
    if not (hexagon or needs_gradient or is_transformed()) and (is_plain or not x.is_cpu):
        y: Tensor = _MAXIMA[len(size) - 1](x, size, stride, padding)
        return y
    if x.is_cpu and not is_plain and x.shape[1] >= _CHANNELS_TO_VECTORISE:
        x = in_layout(x, channels_last=True)  # or a stride keeps each pass from vectorising
    if any(padding):
        x = F.pad(x, on_both_sides(padding), value=-inf)
    taps = _taps(x.shape[2:], size, stride, hexagon)
    if is_plain:
        return torch.stack([x[tap] for tap in taps]).amax(0)
    return _SharedMaximum.apply(x, taps)  # type: ignore[no-untyped-call, no-any-return]


def _taps(image: Sequence[int], size: Sizes, stride: Sizes, hexagon: bool) -> list[Tap]:
    """Return the index that takes one member of every window, for each member."""
    axes = [
        [slice(at, pixels - extent + at + 1, step) for at in range(extent)]
        for pixels, extent, step in zip(image, size, stride, strict=True)
    ]
    radius = size[0] // 2
    return [
        (..., *tap)
        for tap in product(*axes)
        if not hexagon or radius <= tap[0].start + tap[1].start <= 3 * radius
    ]


class _SharedMaximum(torch.autograd.Function):
    """Autograd's own gradient of each slice would fill and add a whole image."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: list[Tap]) -> Tensor:
        y = torch.maximum(x[taps[0]], x[taps[-1]])
        for tap in taps[1:-1]:
            torch.maximum(y, x[tap], out=y)
        ctx.taps = taps
        ctx.save_for_backward(x, y)
        return y.clone()  # which an activation may overwrite

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, y = (saved.detach() for saved in ctx.saved_tensors)
        ties = [torch.eq(x[tap], y, out=torch.empty_like(y)) for tap in ctx.taps]
        counts = ties[0].clone()
        for tie in ties[1:]:
            counts += tie
        shares, total = counts.reciprocal_() * gradient, torch.zeros_like(x)
        for tap, tie in zip(ctx.taps, ties, strict=True):
            total[tap].addcmul_(tie, shares)
        return total, None
