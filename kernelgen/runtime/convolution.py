"""The module behind every generated grid layer."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .contraction import Convolution
from .cpu.costs import profitable_sizes
from .eager import needed
from .expansion import Expansion, dense_filter, filter_expansion
from .fields import FieldType
from .layouts import in_layout, is_channels_last
from .modules import autocast_dtype
from .sampling import (
    PADDING_MODES,
    Setting,
    averaged,
    centred,
    is_ordinary,
    symmetric_window,
)
from .stencil_layers import Common, StencilLayer
from .windows import Sizes


class _Tables(NamedTuple):
    """What `forward` would otherwise work out each time.

    Lists are indexed by `int(channels_last)`: torch 2.11 cannot compile a bool as an index.
    """

    common: Common
    filters: list[Expansion]
    is_ordinary: bool


class GridConv(StencilLayer[_Tables]):
    """An equivariant convolution from `in_fields` fields of one feature to `out_fields` of another.

    Args:
        stride: Takes ceil(size / stride) samples on each axis, centred, so the symmetry holds.
        padding: A number of pixels, "valid" for none, or "same" to keep the size at stride 1.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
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
        *,
        stride: Setting = 1,
        padding: Setting | str = "same",
        dilation: Setting = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_fields, out_fields, bias, backend, device, dtype)
        plan = self.plan
        self._window = symmetric_window(plan.stencil, plan.source, stride, padding, dilation)
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {PADDING_MODES}, got {padding_mode!r}")
        self.padding_mode = padding_mode
        self._refresh_tables()

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.source, self.in_fields)

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.target, self.out_fields)

    @property
    def stride(self) -> Sizes:
        """The distance between samples on each axis."""
        return self._window.stride

    @property
    def padding(self) -> Sizes:
        """The pixels added at both ends of each axis."""
        return self._window.padding

    @property
    def dilation(self) -> Sizes:
        """The distance between taps on each axis."""
        return self._window.dilation

    def dense_weight(self) -> Tensor:
        """Return the filter [out channels, in channels, height, width] of these weights."""
        return dense_filter(self.plan, self.weight, self._tables.filters[0], False)

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, in channels, height, width] to [batch, out channels, height', width']."""
        plan, tables, window = self.plan, self._tables, self._window
        if not (isinstance(x, Tensor) and x.dim() == 4 and x.shape[1] == tables.common.in_channels):
            return self.forward(self._batched(x))[0]
        weight, bias = self.weight, self.dense_bias()
        channels_last = is_channels_last(x)
        backend, _ = self._choose(x, weight, channels_last)
        is_ordinary = tables.is_ordinary and self.padding_mode == "zeros" and x.numel()
        if not is_ordinary:
            x, window = centred(x, window, self.padding_mode, type(self).__name__)
            if backend != "numba":  # whose kernels average as they gather
                x, window = averaged(x, window)
        if (y := self._in_irreps(x, weight, bias, window, backend, channels_last)) is not None:
            return y
        dense = dense_filter(plan, weight, tables.filters[int(channels_last)], channels_last)
        y = F.conv2d(x, dense, bias, window.stride, window.padding, window.dilation)
        return y if is_ordinary else in_layout(y, channels_last)

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        x = self._batched(x)
        window, layout = self._window, is_channels_last(x)
        backend, reason = self._choose(x, self.weight, layout)
        if backend == "auto":
            x, window = averaged(*centred(x, window, self.padding_mode, self.plan.name))
            conv = Convolution(self.plan, window, layout)
            operands = x.to(autocast_dtype(x) or x.dtype), self.weight, self.dense_bias()
            verdict = self._tuner(backend).decide(conv, *operands, needed(*operands))
            backend, reason = "torch" if verdict.is_dense else "triton", verdict.reason
        return self._explained(backend, reason)

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, size={self.plan.stencil}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, bias={self.bias is not None}, "
            f"padding_mode={self.padding_mode!r}, backend={self.backend!r}"
        )

    def _batched(self, x: Tensor) -> Tensor:
        """Refuse a wrong shape, and give a single image a batch axis."""
        is_single = isinstance(x, Tensor) and x.dim() == 3
        self.in_type.check(x, type(self).__name__, batched=not is_single)
        return x[None] if is_single else x

    def _make_tables(self) -> _Tables:
        plan, weight, window = self.plan, self.weight, self._window
        fields, layouts = (self.out_fields, self.in_fields), (False, True)
        return _Tables(
            self._common(
                [profitable_sizes(plan, window, fields, weight.itemsize, at) for at in layouts]
            ),
            [filter_expansion(plan, weight, layout) for layout in layouts],
            is_ordinary(window),
        )
