"""What a careful user would write in plain torch for each module of a network, in several ways.

Each function takes the input, a weight and a bias. The last two have a number for each field.
"""

from collections.abc import Callable
from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kernelgen.runtime.layouts import in_layout, is_channels_last

Way = Callable[[Tensor, Tensor, Tensor], Tensor]

EPS = 1e-5

_BATCHES = torch.zeros((), dtype=torch.long)


class Plain(nn.Module):
    """Runs one way, and keeps the input's layout as the package's modules do."""

    def __init__(self, way: Way, fields: int, learnt: list[str]) -> None:
        super().__init__()
        self.way = way
        for name, value in (("weight", 1.0), ("bias", 0.0)):
            values = torch.full((fields,), value)
            setattr(self, name, nn.Parameter(values) if name in learnt else nn.Buffer(values))

    def forward(self, x: Tensor) -> Tensor:
        """Apply the function."""
        return in_layout(self.way(x, self.weight, self.bias), is_channels_last(x))  # type: ignore[arg-type]


def by_field(function: Callable[[Tensor, int, Tensor, Tensor], Tensor]) -> list[Way]:
    """Run `function(fields, axis, weight, bias)` with the components first, and with them last."""

    def first(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        fields = torch.unflatten(x, 1, (len(w), -1))
        return function(fields, 2, w.view(-1, 1, 1, 1), b.view(-1, 1, 1, 1)).flatten(1, 2)

    def last(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        fields = torch.unflatten(x.movedim(1, -1), 3, (len(w), -1))
        return function(fields, 4, w[:, None], b[:, None]).flatten(3).movedim(-1, 1)

    return [first, last]


def _each(x: Tensor, values: Tensor) -> Tensor:
    return values.repeat_interleave(x.shape[1] // len(values))


def batch_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """Share torch's statistics over each field."""
    _BATCHES.add_(1)
    fields, history = x.reshape(len(x), len(w), -1), (torch.zeros_like(w), torch.ones_like(w))
    return F.batch_norm(fields, *history, w, b, True).view(x.shape)


def vector_batch_norm(v: Tensor, axis: int, w: Tensor, _: Tensor) -> Tensor:
    """Divide by each field's root mean square, and keep a running mean of it."""
    _BATCHES.add_(1)
    squares = (v * v).mean([at for at in range(5) if at != axis - 1], keepdim=True)
    torch.ones_like(squares).lerp_(squares.detach(), 0.1)
    return v * (w * (squares + EPS).rsqrt())


def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """Use torch's kernel."""
    return F.layer_norm(x.movedim(1, -1), x.shape[1:2], _each(x, w), _each(x, b)).movedim(-1, 1)


def spelled_layer_norm(v: Tensor, axis: int, w: Tensor, b: Tensor) -> Tensor:
    """Follow the formula, which needs no change of layout."""
    v = v - v.mean((axis - 1, axis), keepdim=True)
    return torch.addcmul(b, v * ((v * v).mean((axis - 1, axis), keepdim=True) + EPS).rsqrt(), w)


def vector_layer_norm(v: Tensor, axis: int, w: Tensor, _: Tensor) -> Tensor:
    """Divide by each pixel's root mean square."""
    return v * ((v * v).mean((axis - 1, axis), keepdim=True) + EPS).rsqrt() * w


def group_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """Use torch's kernel, with two groups."""
    return F.group_norm(x, 2, _each(x, w), _each(x, b))


def vector_group_norm(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
    """Divide by the root mean square of each half."""
    halves = torch.unflatten(x, 1, (2, -1))
    scales = ((halves * halves).mean((2, 3, 4), keepdim=True) + EPS).rsqrt()
    return (halves * (scales * _each(x, w).view(2, -1, 1, 1))).flatten(1, 2)


def gate(v: Tensor, axis: int, *_: Tensor) -> Tensor:
    """Take fields of a scalar, a gate and a vector."""
    scalars, gates, vectors = v.split([1, 1, 2], axis)
    return torch.cat([F.silu(scalars), vectors * gates.sigmoid()], axis)


def norm_relu(v: Tensor, axis: int, _: Tensor, b: Tensor) -> Tensor:
    """Shift and rectify each length."""
    lengths = (v * v).sum(axis, keepdim=True).clamp_min(1e-8).sqrt()
    return v * ((lengths + b).relu() / lengths)


def lengths(v: Tensor, axis: int, *_: Tensor) -> Tensor:
    """Use torch's norm."""
    return torch.linalg.vector_norm(v, dim=axis, keepdim=True)  # type: ignore[no-any-return]


def dropout(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
    """Draw once for each field."""
    draws = F.dropout(x.new_ones(len(x), len(w), 1, 1))
    return x * draws.repeat_interleave(x.shape[1] // len(w), 1)


def shared_maxima(size: int, padding: int) -> list[Way]:
    """Pool at stride 2 with `amax`, whose ties share the gradient as `max_pool2d`'s do not."""

    def padded(x: Tensor) -> Tensor:
        return F.pad(x, [padding] * 4, value=-inf) if padding else x

    def unfolded(x: Tensor, *_: Tensor) -> Tensor:
        return padded(x).unfold(2, size, 2).unfold(3, size, 2).amax((4, 5))

    def viewed(x: Tensor, *_: Tensor) -> Tensor:
        return x.view(*x.shape[:2], x.shape[2] // 2, 2, -1, 2).amax((3, 5))

    return [unfolded, viewed] if size == 2 else [unfolded]


def off_grid_averages() -> list[Way]:
    """Average windows of 3 at stride 2 on an even size: in two pools, or with one filter."""
    weights = torch.tensor([1.0, 2, 2, 1]) / 6
    kernel = weights[:, None] * weights

    def filtered(x: Tensor, *_: Tensor) -> Tensor:
        return F.conv2d(x, kernel.to(x).expand(x.shape[1], 1, 4, 4), None, 2, 1, 1, x.shape[1])

    return [filtered, lambda x, *_: F.avg_pool2d(F.avg_pool2d(x, 2, 1, 1), 3, 2)]
