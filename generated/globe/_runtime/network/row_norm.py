"""The batch norm of permuted fields whose channels are adjacent in memory.

No view makes a field one channel there. The CPU has kernels of its own, and elsewhere torch's run
on each channel, with their sums pooled in between.
"""

from typing import Any

import torch
from torch import Tensor

from ..backends import is_recorded, is_transformed, obstacle_to
from ..layouts import in_layout
from ..moments import plain_moments

States = tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]

_torchs_gradients: Any = torch.ops.aten.native_batch_norm_backward


def suits_row_norm(x: Tensor) -> bool:
    """Tell whether the kernels exist here, and nothing needs to see plain operations."""
    return (x.is_cpu or x.is_cuda) and not is_recorded() and not is_transformed()


def row_norm(x: Tensor, fields: int, states: States, momentum: float, eps: float) -> Tensor:
    """Normalise by the batch. `states` are the running mean and variance, the weight and bias."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    mean, variance, weight, bias = (
        x.new_full((fields, 1), value, dtype=dtype) if state is None else state
        for state, value in zip(states, (0, 1, 1, 0), strict=True)
    )
    operands = in_layout(x, True), weight.to(dtype).contiguous(), bias.to(dtype).contiguous()
    return _RowNorm.apply(*operands, (mean, variance), momentum, eps)  # type: ignore[no-untyped-call, no-any-return]


def _has_own_kernels(x: Tensor, states: tuple[Tensor, ...]) -> bool:
    """They check nothing, so every tensor must be just as they expect."""
    shape = states[0].shape
    return obstacle_to("numba", x) is None and all(
        s.is_cpu and s.dtype == x.dtype and s.shape == shape and s.is_contiguous() for s in states
    )


class _RowNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, history: Any, momentum: float, eps: float
    ) -> Tensor:
        ctx.eps, ctx.has_own_kernels = eps, _has_own_kernels(x, (weight, bias, *history))
        if ctx.has_own_kernels:
            from .row_kernels import normalise

            y, mean, inverse = normalise(x, weight, bias, history, momentum, eps)
        else:
            y, mean, inverse = _normalise(x, weight, bias, history, momentum, eps)
        ctx.save_for_backward(x, weight, mean, inverse)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        x, *states = ctx.saved_tensors
        if torch.is_grad_enabled() or not suits_row_norm(x):
            return *_differentiable_gradients(gradient, x, states, ctx.eps), None, None, None
        operands = in_layout(gradient, True), in_layout(x, True), *states
        if ctx.has_own_kernels:
            from .row_kernels import gradients

            return *gradients(*operands), None, None, None
        return *_gradients(*operands), None, None, None


def _by_channel(size: int, *columns: Tensor) -> tuple[Tensor, ...]:
    """Repeat [fields, 1] columns for each of a field's components."""
    return torch.stack(columns).expand(-1, -1, size).flatten(1).contiguous().unbind()


def _normalise(
    x: Tensor, weight: Tensor, bias: Tensor, history: Any, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    fields = len(weight)
    size, count = x.shape[1] // fields, x.numel() // fields
    means, variances = (moment.view(fields, size) for moment in plain_moments(x))
    between, mean = torch.var_mean(means, 1, correction=0, keepdim=True)
    variance = between.add_(variances.mean(1, keepdim=True))
    history[0].lerp_(mean.to(history[0]), momentum)
    history[1].mul_(1 - momentum).add_(variance, alpha=momentum * count / (count - 1))
    scales, shifts, means, variances = _by_channel(size, weight, bias, mean, variance)
    y, *_ = torch.native_batch_norm(x, scales, shifts, means, variances, False, 0.0, eps)
    return y, mean, variance.add_(eps).rsqrt_()


def _gradients(gradient: Tensor, x: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
    (weight, mean, inverse), channels = states, x.shape[1]
    size, count = channels // len(mean), x.numel() // len(mean)
    dy, rows = (t.as_strided((count // size, channels), (channels, 1)) for t in (gradient, x))
    gain = weight * inverse
    gains, means, inverses = _by_channel(size, gain, mean, inverse)
    wanted = [False, True, True]
    _, *sums = _torchs_gradients(dy, rows, gains, None, None, means, inverses, True, 0.0, wanted)
    d_weight, d_bias = (total.view(-1, size).sum(1, keepdim=True) for total in sums)
    step, half = gain / -count, torch.full_like(gain, 0.5)
    slopes, shifts, halves = _by_channel(size, d_weight * inverse * step, d_bias * step, half)
    dx, *_ = torch.native_batch_norm(rows, slopes, shifts, means, halves, False, 0.0, 0.5)
    return dx.addcmul_(dy, gains).as_strided(x.shape, x.stride()), d_weight, d_bias


def _differentiable_gradients(
    gradient: Tensor, x: Tensor, states: list[Tensor], eps: float
) -> tuple[Tensor, ...]:
    """Copy to the layout in which torch knows every derivative."""
    weight, mean, inverse = (state.view(-1) for state in states)
    dy, fields = (t.reshape(len(x), len(mean), -1).contiguous() for t in (gradient, x))
    dx, *sums = _torchs_gradients(
        dy, fields, weight, None, None, mean, inverse, True, eps, [True] * 3
    )
    return dx.reshape(x.shape), *(total[:, None] for total in sums)
