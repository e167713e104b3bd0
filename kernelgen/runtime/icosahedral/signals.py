"""Rearrange signals with one copy each way, and touch a few vertices with none.

Autograd's own gradients of slicing and indexing fill and add whole tensors, which takes longer than
a narrow convolution. Signals are [batch, channels, 1, vertices] here, so that they keep either
memory layout, and charts are [batch * 5, channels, rows, columns].
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from ..backends import is_recorded, is_transformed
from ..layouts import is_channels_last
from .geometry import CHARTS
from .lattice import OFFSETS
from .transport import Transport, turned

Map = Callable[[Tensor], Tensor]


def _is_watched() -> bool:
    """Tell whether a tracer, a transform or a dispatch mode needs to see plain operations."""
    return is_recorded() or is_transformed()


def _with_own_gradient(function: Any, plain: Callable[..., Any], *arguments: Any) -> Any:
    if _is_watched() or not torch.is_grad_enabled():
        return plain(*arguments)
    return function.apply(*arguments)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Map, transpose: Map) -> Tensor:
        ctx.maps = transpose, forward
        return forward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _linear(gradient, *ctx.maps), None, None


def _linear(x: Tensor, forward: Map, transpose: Map) -> Tensor:
    return cast(Tensor, _with_own_gradient(_Linear, lambda x, f, _: f(x), x, forward, transpose))


def values_at(x: Tensor, vertices: Tensor) -> Tensor:
    """Return [vertices, batch, channels]."""
    return x[:, :, 0].permute(2, 0, 1)[vertices]


def _add(x: Tensor, vertices: Tensor, values: Tensor) -> Tensor:
    places = vertices.expand(*x.shape[:3], -1)
    add = x.scatter_add if _is_watched() else x.scatter_add_
    return add(3, places, values.permute(1, 2, 0)[:, :, None].to(x.dtype))


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, vertices: Tensor, values: Tensor) -> Tensor:
        ctx.vertices = vertices
        return _add(x.detach(), vertices, values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        return gradient, None, values_at(gradient, ctx.vertices)


def added(x: Tensor, vertices: Tensor, values: Tensor) -> Tensor:
    """Add [vertices, batch, channels] to a signal that has no other use, in its own memory."""
    return cast(Tensor, _with_own_gradient(_Add, _add, x, vertices, values))


def _pick(x: Tensor, vertices: Tensor) -> tuple[Tensor, Tensor]:
    return x.view_as(x), values_at(x, vertices)


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, vertices: Tensor) -> tuple[Tensor, Tensor]:
        ctx.vertices = vertices
        return _pick(x, vertices)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, few: Tensor) -> tuple[Tensor, None]:
        is_shared = torch.is_grad_enabled() or gradient._is_zerotensor()
        return _add(gradient.clone() if is_shared else gradient, ctx.vertices, few), None


def picked(x: Tensor, vertices: Tensor) -> tuple[Tensor, Tensor]:
    """Return `x`, for one further use whose gradient is a new tensor, and `values_at`."""
    return cast(tuple[Tensor, Tensor], _with_own_gradient(_Pick, _pick, x, vertices))


def _by_chart(charts: Tensor) -> Tensor:
    """View charts as [chart, row, column, batch, channels]."""
    return torch.unflatten(charts, 0, (charts.shape[0] // CHARTS, CHARTS)).permute(1, 3, 4, 0, 2)


def _in_charts(x: Tensor, side: int) -> Tensor:
    """View a signal, without its poles, in the same way."""
    return torch.unflatten(x[:, :, 0, :-2].permute(2, 0, 1), 0, (CHARTS, side, 2 * side))


def _empty(like: Tensor, batch: int, size: tuple[int, int], channels_last: bool) -> Tensor:
    """Allocate through `like`, so that `vmap` adds its axis."""
    if channels_last:
        return like.new_empty(batch, *size, like.shape[1]).movedim(3, 1)
    return like.new_empty(batch, like.shape[1], *size)


def _new_charts(x: Tensor, size: tuple[int, int], channels_last: bool) -> Tensor:
    return _empty(x, x.shape[0] * CHARTS, size, channels_last)


def _to_signal(charts: Tensor, tables: Transport, channels_last: bool) -> Tensor:
    x = _empty(charts, charts.shape[0] // CHARTS, (1, 10 * tables.side**2 + 2), channels_last)
    _in_charts(x, tables.side).copy_(_by_chart(charts))
    x[..., tables.corners] = 0
    return x


def _fill(charts: Tensor, x: Tensor, tables: Transport) -> Tensor:
    _by_chart(charts).copy_(_in_charts(x, tables.side))
    _by_chart(charts)[tables.seam.corners.unbind()] = 0
    return charts


def signal(charts: Tensor, tables: Transport, channels_last: bool) -> Tensor:
    """Turn charts without borders into a new signal, whose corners are zero."""
    size = tables.side, 2 * tables.side
    return _linear(
        charts,
        lambda charts: _to_signal(charts, tables, channels_last),
        lambda x: _fill(_new_charts(x, size, True), x, tables),
    )


def padded_charts(x: Tensor, tables: Transport, channels_last: bool) -> Tensor:
    """Return the charts in their borders, with every cell in its chart's frame and corners zero."""
    seam, side, layout = tables.seam, tables.side, is_channels_last(x)

    def pad(x: Tensor) -> Tensor:
        padded = _new_charts(x, (side + 2, 2 * side + 2), channels_last)
        padded[:, :, :: side + 1] = padded[..., :: 2 * side + 1] = 0
        _fill(padded[:, :, 1:-1, 1:-1], x, tables)
        values = turned(seam.matrices.to(x.dtype), values_at(x, seam.vertices))
        _by_chart(padded)[seam.cells.unbind()] = values.to(x.dtype)
        return padded

    def unpad(padded: Tensor) -> Tensor:
        x = _to_signal(padded[:, :, 1:-1, 1:-1], tables, layout)
        return _add(
            x,
            seam.vertices,
            turned(seam.matrices.mT.to(x.dtype), _by_chart(padded)[seam.cells.unbind()]),
        )

    return _linear(x, pad, unpad)


def patches(padded: Tensor, target: Transport) -> Tensor:
    """Return the targets' taps as a signal of [tap, channel]. A corner's have no meaning."""
    shape, side = padded.shape, target.side
    stride = (shape[2] - 2) // side

    def taps(charts: Tensor) -> list[Tensor]:
        whole = _by_chart(charts)
        return [
            whole[:, stride + i :: stride, 1 + j :: stride][:, :side, : 2 * side]
            for i, j in OFFSETS
        ]

    def gather(charts: Tensor) -> Tensor:
        x = charts.new_empty(
            charts.shape[0] // CHARTS, len(OFFSETS) * shape[1], 1, 10 * side**2 + 2
        )
        for tap, shifted in enumerate(taps(charts)):
            _in_charts(x.narrow(1, tap * shape[1], shape[1]), side).copy_(shifted)
        x[..., -2:] = 0
        return x

    def scatter(x: Tensor) -> Tensor:
        charts = x.new_zeros(shape)
        for part, shifted in zip(x.split(shape[1], 1), taps(charts), strict=True):
            shifted += _in_charts(part, side)
        return charts

    return _linear(padded, gather, scatter)


def subsampled(x: Tensor, side: int) -> Tensor:
    """Keep the vertices of the level below."""
    inner = x[..., :-2].unflatten(3, (CHARTS, side, 2 * side))[..., 1::2, ::2].flatten(3)
    return torch.cat([inner, x[..., -2:]], 3)
