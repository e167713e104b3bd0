"""The mean and variance of each channel, through the batch norm's own fast kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import is_recorded, is_transformed
from .layouts import is_channels_last


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and biased variance of each channel, in float32 or wider."""
    if x.is_cpu and not torch.compiler.is_compiling() and not is_transformed():
        moments: tuple[Tensor, Tensor] = _Moments.apply(x)  # type: ignore[no-untyped-call]
        return moments
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(wide, (0, *range(2, x.dim())), correction=0)
    return mean, variance


def plain_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """As `channel_moments`, without a gradient."""
    if x.dtype in (torch.float32, torch.float64):
        return torch.batch_norm_update_stats(x, None, None, 0.0)
    # The dtype of the running statistics decides that of the results.
    unused = x.new_zeros(2, x.shape[1], dtype=torch.float32)
    return torch.batch_norm_update_stats(x, unused[0], unused[1], 0.0)


def without_filler(
    mean: Tensor, variance: Tensor, filler: Tensor, share: float
) -> tuple[Tensor, Tensor]:
    """Return the moments of a `share` of the values, given that the others equal `filler`."""
    offset = mean - filler
    squares, offset = torch.addcmul(variance, offset, offset) / share, offset / share
    return filler + offset, torch.addcmul(squares, offset, offset, value=-1).clamp_min(0)


def channel_affine(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return `x * scale + shift` for each channel, in one pass and in the dtype of `x`."""
    if is_recorded() or is_transformed() or x.numel() == 0:
        shape = -1, *[1] * (x.dim() - 2)
        return (x * scale.view(shape) + shift.view(shape)).to(x.dtype)
    # With more axes, batch_norm's CPU gradient is wrong if one of length 1 has an unusual stride.
    is_last = x.dim() == 2 or is_channels_last(x)
    x = x.movedim(1, -1) if is_last else x
    flat = x.reshape(-1, len(scale)) if is_last else x.reshape(len(x), len(scale), -1)
    half = torch.full_like(scale, 0.5).detach()
    y = F.batch_norm(flat, torch.zeros_like(half), half, scale, shift, training=False, eps=0.5)
    return y.view(x.shape).movedim(-1, 1) if is_last else y.view(x.shape)


class _Moments(torch.autograd.Function):
    """On the CPU, `var_mean` and its gradient take several times as long as a whole batch norm."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = plain_moments(x)
        ctx.save_for_backward(x, mean)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_variance: Tensor) -> Tensor:
        x, mean = ctx.saved_tensors
        count = x.numel() // x.shape[1]
        slope = 2 * d_variance / count
        return channel_affine(x, slope, d_mean / count - slope * mean)
