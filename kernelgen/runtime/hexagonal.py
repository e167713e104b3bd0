"""The hexagonal grid: an odd square in axial coordinates, with its centre as the origin.

A sixth of a turn maps the inscribed hexagon to itself, and so it does the whole square if that
wraps round. So everything keeps to the hexagon, unless the padding is circular.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from . import fields
from .backends import is_recorded, is_transformed
from .convolution import GridConv
from .windows import Sizes

_SELECT = torch.ops.aten.threshold_backward.default


@dataclass(frozen=True, repr=False)
class FieldType(fields.FieldType):
    """`fields` copies of a feature on a hexagon, or if `periodic` on a square that wraps."""

    periodic: bool = False

    def support(self, x: Tensor) -> Tensor | None:
        """Return the [side, side] mask of the inscribed hexagon, unless all pixels count."""
        return None if self.periodic else _hexagon(x.shape[-1], x.device)

    def moved(self, x: Tensor, element: int) -> Tensor:
        """Move the pixels about the centre."""
        side, ((a, b), (c, d)) = x.shape[-1], self.feature.elements[element]
        offsets = torch.arange(side, device=x.device) - side // 2
        rows, columns = offsets[:, None], offsets
        sign = a * d - b * c
        origins = sign * (d * rows - b * columns), sign * (a * columns - c * rows)
        return x[..., (origins[0] + side // 2) % side, (origins[1] + side // 2) % side]

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type, or is no odd square."""
        super().check(x, user, batched)
        _check_size(x.shape[-2:], user)


def _hexagon(side: int, device: torch.device) -> Tensor:
    offsets = torch.arange(side, device=device) - side // 2
    return (offsets[:, None] + offsets).abs() <= side // 2


@cache  # a captured CUDA graph keeps these addresses
def _kept_hexagon(side: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return _hexagon(side, device).to(dtype)


def _masked(x: Tensor) -> Tensor:
    """Put zeros outside the hexagon, whatever is there. A product would keep a NaN."""
    side = x.shape[-1]
    if is_recorded() or is_transformed() or type(x) is not Tensor:
        return x.where(_hexagon(side, x.device), 0)
    if not x.is_cpu:
        return x.where(_kept_hexagon(side, torch.bool, x.device), 0)
    # This selects too, and unlike `where` it is vectorised.
    return cast(Tensor, _SELECT(x, _kept_hexagon(side, x.dtype, x.device), 0))


def _check_size(size: Sizes, user: str) -> None:
    if size[0] != size[1] or size[0] % 2 == 0:
        raise ValueError(
            f"{user} expects a hexagonal grid as an odd square, which has a centre, got "
            f"{list(size)}. Pad it to {[max(size) | 1] * 2}."
        )


class HexagonalConv(GridConv):
    """As `GridConv`, but zero outside the hexagon. A stride keeps the pixels through the centre."""

    _through_centre = True

    def __init__(self, in_fields: int, out_fields: int, **settings: Any) -> None:
        super().__init__(in_fields, out_fields, **settings)
        if any(len(set(sizes)) > 1 for sizes in self._window):
            raise ValueError("stride, padding and dilation must be equal on both hexagonal axes")
        if self.padding_mode not in ("zeros", "circular"):
            raise ValueError(
                f"padding_mode={self.padding_mode!r} has no hexagonal symmetry. "
                "Use 'zeros' or 'circular'."
            )
        same = self.dilation[0] * (self.plan.stencil[0] // 2)
        if self.padding_mode == "circular" and self.padding[0] != same:
            raise ValueError(
                f"circular padding is exact on a hexagonal grid only if it keeps the size: "
                f"use padding={same}, or 'same'."
            )

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.source, self.in_fields, self.padding_mode == "circular")

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.target, self.out_fields, self.padding_mode == "circular")

    def _convolve(self, x: Tensor, output_size: Sizes | None) -> Tensor:
        _check_size(x.shape[2:], type(self).__name__)
        if output_size is not None:
            _check_size(output_size, f"the output_size of {type(self).__name__}")
        if self.padding_mode == "circular":
            if self.stride[0] % 2 == 0:
                raise ValueError(
                    f"{type(self).__name__} with circular padding needs an odd stride, since a "
                    f"hexagonal grid has an odd size, got {self.stride[0]}."
                )
            return super()._convolve(x, output_size)
        return _masked(super()._convolve(_masked(x), output_size))
