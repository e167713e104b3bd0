"""Pooling over space: in windows that are centred as a layer's strides are, or over everything."""

from functools import reduce
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..backends import is_recorded
from ..fields import FieldType, require_field_type
from ..layouts import is_channels_last
from ..modules import TableModule
from ..sampling import PADDING_MODES, Setting, averaged, centred, symmetric_window
from ..windows import Sizes, Window
from .parts import (
    Constant,
    Parts,
    is_hexagonal,
    is_spherical,
    laid_out,
    one_of,
    require_permutations,
)
from .windowed import filtered, hexagonal_distances, window_maximum

_AVERAGES = F.avg_pool1d, F.avg_pool2d
_MOST_FOR_TWO_POOLS = 2**14
"""Up to this many values, two pools on a CPU end before a convolution has started."""


def require_grid(in_type: FieldType, user: str) -> FieldType:
    """Refuse a type whose pixels are not those of a flat grid."""
    if not require_field_type(in_type, user).axes or is_spherical(in_type):
        raise ValueError(f"this {user} needs a flat grid, and {in_type} does not lie on one")
    return in_type


def per_axis(name: str, value: Setting, in_type: FieldType) -> tuple[int, ...]:
    """Read a positive number for each axis, which must be equal where the group mixes axes."""
    ones = (1,) * len(in_type.axes)
    try:
        sizes = symmetric_window(ones, in_type.feature, value, 0, 1).stride
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("stride", name)) from None
    if is_hexagonal(in_type) and len(set(sizes)) > 1:
        raise ValueError(f"{name} must be equal on both hexagonal axes, got {value}")
    return sizes


class _Tables(NamedTuple):
    """`filters` has a window's weights for each box, and `known` the windows of plain sizes."""

    parts: Parts
    window: Window
    is_hexagonal: bool
    filters: dict[Sizes, Constant]
    known: dict[Sizes, Window]


class _Pool(TableModule[_Tables]):
    """Takes the arguments of torch's pools, and the `padding_mode` of a layer.

    By default it halves the image: with windows of 2, or with hexagons of 3 on a hexagonal grid.
    There the padding defaults to half the window, and wraps round if the type is periodic.
    """

    def __init__(
        self,
        in_type: FieldType,
        kernel_size: Setting | None = None,
        stride: Setting | None = None,
        padding: Setting | str | None = None,
        padding_mode: str | None = None,
    ) -> None:
        super().__init__()
        self.in_type = self.out_type = require_grid(in_type, type(self).__name__)
        hexagonal = is_hexagonal(in_type)
        if stride is None:
            stride = 2 if kernel_size is None else kernel_size
        size = per_axis(
            "kernel_size", 2 + hexagonal if kernel_size is None else kernel_size, in_type
        )
        if hexagonal and size[0] % 2 == 0:
            raise ValueError(
                f"a hexagonal window has a centre, so kernel_size must be odd, got {size[0]}. "
                "Leave it out to halve the image."
            )
        if padding is None:
            padding = "same" if hexagonal else 0
        window = symmetric_window(size, in_type.feature, stride, padding, 1)
        self.kernel_size, self.padding = size, window.padding
        self.stride = per_axis("stride", stride, in_type)
        if any(2 * pixels > extent for pixels, extent in zip(self.padding, size, strict=True)):
            raise ValueError(f"padding must be at most half of kernel_size {size}, got {padding}")
        usual = "circular" if getattr(in_type, "periodic", False) else "zeros"
        modes = (usual,) if hexagonal else PADDING_MODES
        self.padding_mode = one_of("padding_mode", padding_mode or usual, modes)
        if hexagonal and self.padding[0] != self.padding[1]:
            raise ValueError(f"padding must be equal on both hexagonal axes, got {padding}")
        if usual == "circular" and (self.stride[0] % 2 == 0 or self.padding[0] != size[0] // 2):
            raise ValueError(
                "a periodic hexagonal grid has an odd size, so a pool needs an odd stride and "
                f"padding='same', got stride={stride} and padding={padding!r}"
            )
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, channels, *space] to the size that a layer with these settings gives."""
        parts, name = self._tables.parts, type(self).__name__
        parts.check(x, name)
        channels_last = is_channels_last(x)
        x, window = self._centred(self._filled(x) if parts.is_masked else x, name)
        return laid_out(parts.masked(self._pool(x, window)), channels_last)

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return (
            f"{self.in_type}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, padding_mode={self.padding_mode!r}"
        )

    def _filled(self, x: Tensor) -> Tensor:
        return self.in_type.masked(x)

    def _centred(self, x: Tensor, name: str) -> tuple[Tensor, Window]:
        """Working out a window takes as long as a small pool, so remember it."""
        tables, is_eager = self._tables, not is_recorded()
        if is_eager and (known := tables.known.get(x.shape[2:])):
            return x, known
        y, window = centred(x, tables.window, self.padding_mode, name, tables.is_hexagonal)
        if is_eager and y is x:
            tables.known[x.shape[2:]] = window
        return y, window

    def _pool(self, x: Tensor, window: Window) -> Tensor:
        raise NotImplementedError

    def _make_tables(self) -> _Tables:
        size, ones = self.kernel_size, (1,) * len(self.stride)
        if hexagonal := is_hexagonal(self.in_type):
            weights = {ones: hexagonal_distances(size[0] // 2) <= size[0] // 2}
        else:
            weights = {box: _overlaps(size, box) for box in product((1, 2), repeat=len(size))}
        filters = {box: Constant(values / values.sum()) for box, values in weights.items()}
        window = Window(size, self.stride, self.padding, ones, ones)
        return _Tables(Parts(self.in_type), window, hexagonal, filters, {})


def _overlaps(size: Sizes, box: Sizes) -> NDArray[Any]:
    """Count how many of a box of neighbouring windows hold each pixel."""
    lines = [np.convolve(np.ones(n), np.ones(m)) for n, m in zip(size, box, strict=True)]
    return reduce(np.multiply.outer, lines)


def _lowest_outside(kind: FieldType, x: Tensor) -> Tensor:
    support = kind.support(x)
    return x if support is None else torch.where(support, x, -inf)


class MaxPool(_Pool):
    """Take the maximum of centred windows, for features that the group permutes.

    A window that falls between pixels takes every pixel that it touches. Ties share the gradient.
    """

    def _filled(self, x: Tensor) -> Tensor:
        return _lowest_outside(self.in_type, x)

    def _pool(self, x: Tensor, window: Window) -> Tensor:
        size = tuple([n + box - 1 for n, box in zip(window.stencil, window.box, strict=True)])
        return window_maximum(x, size, window.stride, window.padding, self._tables.is_hexagonal)

    def _make_tables(self) -> _Tables:
        require_permutations(self.in_type, "maximum", "AvgPool")
        return super()._make_tables()


class AvgPool(_Pool):
    """Average centred windows, counting the padding as torch does.

    A window that falls between pixels is the mean of the two beside it.
    """

    def _pool(self, x: Tensor, window: Window) -> Tensor:
        size, stride, padding, _, box = window
        # torch's own pools are slower where windows overlap, and some mishandle their padding.
        are_tiles = size == stride and max(box) == 1 and max(padding) == 0
        if are_tiles and len(size) < 3 and not (self._tables.is_hexagonal or x.is_mps):
            return _AVERAGES[len(size) - 1](x, size)
        is_small = not is_recorded() and x.is_cpu and x.numel() <= _MOST_FOR_TWO_POOLS
        if is_small and len(size) == 2 and not self._tables.is_hexagonal:
            x, rest = averaged(x, window)
            return F.avg_pool2d(x, size, rest.stride, rest.padding)
        return filtered(x, self._tables.filters[box], stride, padding)


class GlobalPool(TableModule[Parts]):
    """Reduce each channel over all of space, to an image of one pixel.

    Args:
        in_type: The input's field type. On the icosahedral grid it must be trivial, and the
            result's channels are invariant, so that `out_type` is None.
        reduce: "mean" or "sum" for any feature, or "max" for those that the group permutes.
    """

    def __init__(self, in_type: FieldType, reduce: str = "mean") -> None:
        super().__init__()
        self.in_type = require_field_type(in_type, "GlobalPool")
        self.out_type = None if is_spherical(in_type) else in_type
        self.reduce = one_of("reduce", reduce, ("mean", "sum", "max"))
        if not in_type.axes:
            raise ValueError(f"GlobalPool pools over space, and {in_type} has none. Use GroupPool.")
        summands = in_type.feature.summands
        if is_spherical(in_type) and any(s.dimension > 1 or not s.invariants for s in summands):
            raise ValueError(
                f"each vertex has its own frame, so GlobalPool cannot combine {in_type} over the "
                "sphere. Put GroupPool before it."
            )
        if reduce == "max":
            require_permutations(in_type, "maximum", "reduce='mean'")
        self._refresh_tables()

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, channels, *space] to [batch, channels, 1, ...]."""
        parts = self._tables
        parts.check(x, "GlobalPool", batched=False)
        space = (-3, -2, -1)[-parts.axes :]
        if self.reduce == "max":
            return _lowest_outside(self.in_type, x).amax(space, keepdim=True)
        if self.reduce == "sum":
            return parts.masked(x).sum(space, keepdim=True)
        if x.dtype == torch.float16:  # whose sum would overflow
            return parts.masked(x).mean(space, keepdim=True) / parts.share(x)
        # Unlike a mean's, the gradient of a sum is a view, which takes no pass.
        count = prod(x.shape[-parts.axes :]) * parts.share(x)  # a traced numel() is a constant
        return parts.masked(x).sum(space, keepdim=True) / count

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, reduce={self.reduce!r}"

    def _make_tables(self) -> Parts:
        return Parts(self.in_type)
