"""The mean and variance of each channel, through the batch norm's own fast kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import is_transformed


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and biased variance of each channel, in float32 or wider."""
    if x.is_cpu and not torch.compiler.is_compiling() and not is_transformed():
        moments: tuple[Tensor, Tensor] = _Moments.apply(x)  # type: ignore[no-untyped-call]
        return moments
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(wide, (0, *range(2, x.dim())), correction=0)
    return mean, variance


def channel_affine(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return `x * scale + shift` for each channel, in one pass and in the dtype of `x`."""
    if not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last):
        # batch_norm's CPU gradient is wrong unless axes of length 1 have their usual strides.
        x = x.to(memory_format=torch.channels_last)
    half = torch.full_like(scale, 0.5).detach()
    return F.batch_norm(x, torch.zeros_like(half), half, scale, shift, training=False, eps=0.5)


class _Moments(torch.autograd.Function):
    """On the CPU, `var_mean` and its gradient take several times as long as a whole batch norm."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        # The dtype of the running statistics decides that of the results.
        unused = x.new_zeros(2, x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
        mean, variance = torch.batch_norm_update_stats(x, unused[0], unused[1], 0.0)
        ctx.save_for_backward(x, mean)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_variance: Tensor) -> Tensor:
        x, mean = ctx.saved_tensors
        count = x.numel() // x.shape[1]
        slope = 2 * d_variance / count
        return channel_affine(x, slope, d_mean / count - slope * mean)
