"""The module behind every generated layer of a group with no space."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from . import fields
from .expansion import Expansion, dense_filter, filter_expansion
from .stencil_layers import Common, StencilLayer
from .windows import Sizes, Window

_POINT = Window((1, 1), (1, 1), (0, 0), (1, 1), (1, 1))


def point_window(*_: Sizes) -> Window:
    """Return the window of the kernels, which take each row as an image of one pixel."""
    return _POINT


@dataclass(frozen=True, repr=False)
class FieldType(fields.FieldType):
    """`fields` copies of a feature, as [..., channels]."""

    @property
    def axes(self) -> tuple[str, ...]:
        """No axis follows the channels."""
        return ()

    def moved(self, x: Tensor, element: int) -> Tensor:
        """Return `x`, which has no pixels to move."""
        return x

    def check(self, x: Tensor, user: str, batched: bool = True) -> None:
        """Refuse a tensor that is not of this type. Any axes may lead."""
        super().check(x, user, batched=False)


class _Tables(NamedTuple):
    common: Common
    matrix: Expansion


class GroupLinear(StencilLayer[_Tables]):
    """An equivariant linear map from `in_fields` fields of one feature to `out_fields` of another.

    Args:
        bias: Whether to add a learnt invariant vector, if the output feature has any.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [out_fields, in_fields, dimension], the coefficients in the exact basis.
        bias: [out_fields, invariants], or None.
    """

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        bias: bool = True,
        *,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_fields, out_fields, bias, backend, device, dtype)
        self._refresh_tables()

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.source, self.in_fields)

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.target, self.out_fields)

    def dense_weight(self) -> Tensor:
        """Return the matrix [out channels, in channels] of these weights."""
        return dense_filter(self.plan, self.weight, self._tables.matrix, False)

    def forward(self, x: Tensor) -> Tensor:
        """Map [..., in channels] to [..., out channels]."""
        self._check(x)
        return self.product(x, self.weight, self.dense_bias())

    def product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply other weights of the same shape, and a bias for each channel."""
        backend, _ = self._choose(x, weight, True)
        if backend != "torch":
            y = self._in_irreps(_as_images(x), weight, bias, _POINT, backend, True)
            if y is not None:
                return y.reshape(*x.shape[:-1], y.shape[1])
        return F.linear(x, dense_filter(self.plan, weight, self._tables.matrix, False), bias)

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        self._check(x)
        return self._explained(
            *self._timed(self._choose(x, self.weight, True), _as_images(x), _POINT)
        )

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, bias={self.bias is not None}, "
            f"backend={self.backend!r}"
        )

    def _check(self, x: Tensor) -> None:
        if not (isinstance(x, Tensor) and x.shape[-1:] == (self._tables.common.in_channels,)):
            self.in_type.check(x, type(self).__name__)

    def _make_tables(self) -> _Tables:
        return _Tables(self._estimated(_POINT), filter_expansion(self.plan, self.weight, False))


def _as_images(x: Tensor) -> Tensor:
    return x.reshape(-1, 1, 1, x.shape[-1]).permute(0, 3, 1, 2)
