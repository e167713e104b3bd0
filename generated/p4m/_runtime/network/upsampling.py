"""Upsampling that puts each pixel back where a centred stride took it from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..fields import FieldType
from ..layouts import is_channels_last
from ..modules import TableModule
from ..sampling import Setting, box_average, on_both_sides
from ..transposed import read_size
from ..windows import Sizes
from .parts import Array, Constant, Parts, is_hexagonal, laid_out, one_of, without_autocast
from .pools import per_axis, require_grid
from .windowed import filtered, hexagonal_distances

_LINEAR = "linear", "bilinear", "trilinear"


class _Hexagons(NamedTuple):
    """A coarse pixel's share in the fine ones about it, and a pixel with its six neighbours."""

    shares: Constant
    ring: Constant


class Upsample(TableModule[tuple[Parts, _Hexagons | None]]):
    """Enlarge an image by a whole factor about its centre, for any feature.

    Args:
        in_type: The input's field type, such as `conv.out_type`.
        mode: "nearest", which averages pixels that are equally near, or "linear". torch's names
            "bilinear" and "trilinear" mean the same.
    """

    def __init__(
        self, in_type: FieldType, scale_factor: Setting | float = 2, mode: str = "nearest"
    ) -> None:
        super().__init__()
        self.in_type = self.out_type = require_grid(in_type, "Upsample")
        factor: Any = scale_factor  # which torch takes as a float
        is_whole = isinstance(factor, float) and factor.is_integer()
        self.scale_factor = per_axis("scale_factor", int(factor) if is_whole else factor, in_type)
        self.mode = one_of("mode", mode, ("nearest", *_LINEAR))
        if getattr(in_type, "periodic", False) and self.scale_factor[0] % 2 == 0:
            raise ValueError(
                "a periodic hexagonal grid has an odd size, so scale_factor must be odd, got "
                f"{scale_factor}"
            )
        self._refresh_tables()

    def forward(self, x: Tensor, output_size: int | Sequence[int] | None = None) -> Tensor:
        """Enlarge [batch, channels, *space]. `output_size` may be a skip connection's shape."""
        parts, hexagons = self._tables
        parts.check(x, "Upsample")
        wanted = None if output_size is None else self._checked(x, output_size)
        y = (
            self._rectangular(x, wanted)
            if hexagons is None
            else self._hexagonal(x, wanted, hexagons)
        )
        return laid_out(y, is_channels_last(x))

    def extra_repr(self) -> str:
        """Describe the type and settings."""
        return f"{self.in_type}, scale_factor={self.scale_factor}, mode={self.mode!r}"

    def _checked(self, x: Tensor, output_size: int | Sequence[int]) -> Sizes:
        """Allow each size that a stride or a pool by this factor takes to that of `x`."""
        parts, hexagons = self._tables
        is_shape = isinstance(output_size, torch.Size) and len(output_size) >= parts.axes
        # Reading a shape's entries as numbers would tie a compiled graph to them.
        sizes = output_size if is_shape else read_size(output_size, parts.axes)
        wanted: Sizes = tuple(sizes)[-parts.axes :]  # type: ignore[arg-type]
        for pixels, size, factor in zip(wanted, x.shape[2:], self.scale_factor, strict=True):
            least, most = factor * (size - 1) + 1, factor * (size + 1) - 1
            if hexagons is not None and not parts.is_masked:
                least = most = factor * size
            if not least <= pixels <= most:
                raise ValueError(
                    f"Upsample cannot give {list(wanted)} from an image of {list(x.shape[2:])}: a "
                    f"factor of {factor} takes {size} pixels to between {least} and {most}."
                )
        if hexagons is not None and (wanted[0] != wanted[1] or wanted[0] % 2 == 0):
            raise ValueError(f"a hexagonal output_size must be an odd square, got {list(wanted)}")
        return wanted

    def _rectangular(self, x: Tensor, wanted: Sizes | None) -> Tensor:
        sizes, factors = x.shape[2:], self.scale_factor
        whole = [size * factor for size, factor in zip(sizes, factors, strict=True)]
        if wanted is None:
            return self._interpolated(x, whole)
        # Half a pixel off, an axis has pixels on the old ones, which aligned corners give.
        first, second = [], []
        for size, factor, full, pixels in zip(sizes, factors, whole, wanted, strict=True):
            is_aligned = (pixels - full) % 2 == 1 and (self.mode != "nearest" or factor == 2)
            first.append(size if is_aligned else full)
            second.append(full - factor + 1 if is_aligned else full)
        if first != list(sizes):
            x = self._interpolated(x, first)
        if second != first:
            x = F.interpolate(x, second, mode=_LINEAR[len(sizes) - 1], align_corners=True)
        lacks = [pixels - size for pixels, size in zip(wanted, second, strict=True)]
        borders = [(pixels + 1) // 2 for pixels in lacks]
        if min(borders) < 0:
            x = F.pad(x, on_both_sides([min(pixels, 0) for pixels in borders]))
        if max(borders) > 0:
            x = F.pad(x, on_both_sides([max(pixels, 0) for pixels in borders]), "replicate")
        box = tuple([2 if pixels % 2 == 1 else 1 for pixels in lacks])
        return box_average(x, box, (0,) * len(box))

    def _interpolated(self, x: Tensor, size: list[int]) -> Tensor:
        mode = _LINEAR[len(size) - 1]
        if self.mode == "nearest":  # whose rounding in float32 is safe only for powers of two
            is_safe = all(factor & (factor - 1) == 0 for factor in self.scale_factor)
            mode = "nearest" if is_safe else "nearest-exact"
        return F.interpolate(x, size, mode=mode)

    def _hexagonal(self, x: Tensor, wanted: Sizes | None, hexagons: _Hexagons) -> Tensor:
        parts, factor = self._tables[0], self.scale_factor[0]
        side = factor * (x.shape[-1] - 1) + 1
        if not parts.is_masked:
            x, side = F.pad(x, [1] * 4, "circular"), factor * x.shape[-1]
        elif wanted is not None and wanted[0] > side:
            # One more ring, each pixel the mean of its neighbours in the hexagon.
            inside = F.pad(parts.masked(x.new_ones(1, 1, *x.shape[2:])), [1] * 4)
            x, side = F.pad(parts.masked(x), [1] * 4), wanted[0]
            counts = filtered(inside, hexagons.ring, (1, 1), (1, 1)).clamp_min(1)
            x = torch.addcmul(x, filtered(x, hexagons.ring, (1, 1), (1, 1)), (1 - inside) / counts)
        else:
            x = parts.masked(x)
        crop = (factor * (x.shape[-1] + 1) - 1 - side) // 2
        with without_autocast(x):
            filters = hexagons.shares.like(x).expand(parts.channels, 1, -1, -1)
            y = F.conv_transpose2d(x, filters, None, factor, crop, 0, parts.channels)
        return parts.masked(y)

    def _make_tables(self) -> tuple[Parts, _Hexagons | None]:
        if not is_hexagonal(self.in_type):
            return Parts(self.in_type), None
        factor = self.scale_factor[0]
        tent = (1 - hexagonal_distances(factor - 1) / factor).clip(0)
        shares = _nearest_shares(factor) if self.mode == "nearest" else tent
        ring = (hexagonal_distances(1) <= 1).astype(float)
        return Parts(self.in_type), _Hexagons(Constant(shares), Constant(ring))


def _nearest_shares(factor: int) -> Array:
    """Give each fine pixel to the nearest coarse ones, and return what the central one gets."""
    sites = factor * np.mgrid[-1:2, -1:2].reshape(2, 9, 1, 1)
    rows, columns = np.mgrid[1 - factor : factor, 1 - factor : factor][:, None] - sites
    squares = rows**2 + rows * columns + columns**2
    is_nearest = squares == squares.min(0)
    shares: Array = is_nearest[4] / is_nearest.sum(0)
    return shares
