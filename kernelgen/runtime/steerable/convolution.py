"""The module behind the layers of a group that the grid has only in part."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import fields
from ..convolution import GridConv
from .plan import SteerableFeature


@dataclass(frozen=True, repr=False)
class FieldType(fields.FieldType):
    """`elements` lists the exact symmetries. The methods take any matrix of the whole group too."""

    def representation(self, element: Any) -> Tensor:
        """Return the float64 matrix by which an element acts on one field."""
        feature = self.feature
        if self._is_listed(element) or not isinstance(feature, SteerableFeature):
            return super().representation(element)
        return torch.from_numpy(feature.action(_matrix(element).numpy()))

    def transform(self, x: Tensor, element: Any) -> Tensor:
        """Move the pixels of `x` about its centre, and mix its channels.

        Pixels that land between others are interpolated, by cubics in the plane and linearly in
        space. The size then stays, and what comes from outside is zero.
        """
        if self._is_listed(element) or not isinstance(self.feature, SteerableFeature):
            return super().transform(x, element)
        self.check(x, "transform", batched=False)
        mixing, size = self.representation(element).to(x), x.shape[-len(self.axes) :]
        lines = [torch.arange(n, dtype=torch.float64, device="cpu") - (n - 1) / 2 for n in size]
        origins = torch.stack(torch.meshgrid(lines, indexing="ij"), -1) @ _matrix(element)
        grid = (2 * origins / origins.new_tensor(size)).flip(-1)[None].to(x)
        mode = "bicubic" if len(size) == 2 else "bilinear"
        moved = F.grid_sample(x.reshape(1, -1, *size), grid, mode, align_corners=False)
        return (mixing @ moved.view(-1, len(mixing), size.numel())).view(x.shape)

    def _is_listed(self, element: Any) -> bool:
        if isinstance(element, Integral):
            return True
        matrix = _matrix(element)
        return any(
            torch.allclose(matrix, g, 0, 1e-7) for g in self.elements if g.shape == matrix.shape
        )


def _matrix(element: Any) -> Tensor:
    return torch.as_tensor(element, dtype=torch.float64, device="cpu").detach()


class SteerableConv(GridConv):
    """As `GridConv`. Its weights belong to rings and harmonics, sampled on the taps."""

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.source, self.in_fields)

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.target, self.out_fields)
