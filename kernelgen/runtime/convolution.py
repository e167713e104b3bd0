"""The module behind every generated grid layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import Choice
from .expansion import Expansion, dense_filter, filter_expansion
from .fields import FieldType
from .layouts import in_layout, is_channels_last
from .sampling import (
    PADDING_MODES,
    Setting,
    averaged,
    centred,
    is_ordinary,
    on_both_sides,
    symmetric_window,
)
from .stencil_layers import Common, StencilLayer
from .transposed import (
    TransposedFilter,
    at_stride_one,
    dense_transposed,
    read_size,
    spare_pixels,
    spare_round_a_circle,
    spread,
)
from .windows import Sizes, Window

_CONVOLUTIONS = F.conv1d, F.conv2d, F.conv3d
_GROUPED = Choice("torch", "groups of fields are too narrow for the irrep basis to pay")
_TRANSPOSED = Choice("torch", "its transposed kernel skips the zeros between the samples")


class _Tables(NamedTuple):
    """What `forward` would otherwise work out each time.

    Lists are indexed by `int(channels_last)`: torch 2.11 cannot compile a bool as an index.
    """

    common: Common
    filters: list[Expansion]
    is_ordinary: bool
    transposed: TransposedFilter | None


class GridConv(StencilLayer[_Tables]):
    """An equivariant convolution from `in_fields` fields of one feature to `out_fields` of another.

    Args:
        stride: Takes ceil(size / stride) samples on each axis, centred, so the symmetry holds.
        padding: A number of pixels, "valid" for none, or "same" to keep the size at stride 1.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        groups: Splits the fields into this many sets that do not meet. `in_fields` is depthwise.
        transposed: Whether to be the adjoint of such a layer, so that a stride enlarges the image.
        bias: Whether to add a learnt invariant vector, if the output feature has any.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [out_fields, in_fields / groups, dimension], the coefficients in the exact basis.
        bias: [out_fields, invariants], or None.
    """

    transposed = False
    _through_centre = False

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        *,
        stride: Setting = 1,
        padding: Setting | str = "same",
        dilation: Setting = 1,
        groups: int = 1,
        transposed: bool = False,
        bias: bool = True,
        padding_mode: str = "zeros",
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_fields, out_fields, bias, backend, device, dtype, groups)
        plan = self.plan
        self._window = symmetric_window(plan.stencil, plan.source, stride, padding, dilation)
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {PADDING_MODES}, got {padding_mode!r}")
        if transposed and padding_mode not in ("zeros", "circular"):
            raise ValueError(
                f"a transposed layer pads with 'zeros' or 'circular', got {padding_mode!r}"
            )
        reaches = [d * (k - 1) for d, k in zip(self.dilation, plan.stencil, strict=True)]
        if transposed and padding_mode == "circular" and [2 * p for p in self.padding] != reaches:
            raise ValueError("a transposed layer with circular padding needs padding='same'")
        self.padding_mode, self.transposed = padding_mode, bool(transposed)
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
        """Return the filter that torch's convolution, or its transposed one, would take."""
        if (transposed := self._tables.transposed) is not None:
            return transposed(self.weight)
        return dense_filter(self.plan, self.weight, self._tables.filters[0], False)

    def forward(self, x: Tensor, output_size: int | Sequence[int] | None = None) -> Tensor:
        """Map [batch, in channels, *space] to [batch, out channels, *space'].

        `output_size` chooses among the sizes that a transposed layer with a stride can give.
        """
        axes, channels = len(self.plan.stencil), self._tables.common.in_channels
        if not (isinstance(x, Tensor) and x.dim() == axes + 2 and x.shape[1] == channels):
            return self.forward(self._batched(x), output_size)[0]
        if output_size is None:
            return self._convolve(x, None)
        if not self.transposed:
            raise ValueError(
                f"{type(self).__name__} takes an output_size only with transposed=True"
            )
        return self._convolve(x, read_size(output_size, axes))

    def _convolve(self, x: Tensor, output_size: Sizes | None) -> Tensor:
        weight, bias, channels_last = self.weight, self.dense_bias(), is_channels_last(x)
        backend, _ = self._choose(x, weight, channels_last)
        if not self.transposed:
            return self._correlate(x, weight, bias, self._window, backend, channels_last)
        window, name = self._window, type(self).__name__
        spare = spare_pixels(x.shape[2:], window, output_size, self._through_centre, name)
        if self.padding_mode == "circular":
            spare = spare_round_a_circle(x.shape[2:], window.stride, output_size, name)
        elif backend == "torch" and max(window.stride) > 1:
            y = dense_transposed(x, self.dense_weight(), bias, window, spare, self.groups)
            return in_layout(y, channels_last)
        inner, crops = at_stride_one(window)
        x = spread(x, window.stride, spare)
        y = self._correlate(x, weight, bias, inner, backend, channels_last)
        return in_layout(F.pad(y, on_both_sides(crops)) if any(crops) else y, channels_last)

    def _correlate(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        window: Window,
        backend: str,
        channels_last: bool,
    ) -> Tensor:
        """Pad, apply the kernels, and sample."""
        plan, tables, mode, groups = self.plan, self._tables, self.padding_mode, self.groups
        is_ordinary = tables.is_ordinary and mode == "zeros" and x.numel()
        if not is_ordinary:
            x, window = centred(x, window, mode, type(self).__name__, self._through_centre)
            if backend != "numba":  # whose kernels average as they gather
                x, window = averaged(x, window)
        if (y := self._in_irreps(x, weight, bias, window, backend, channels_last)) is not None:
            return y
        dense = dense_filter(plan, weight, tables.filters[int(channels_last)], channels_last)
        y = _CONVOLUTIONS[len(plan.stencil) - 1](x, dense, bias, *window[1:4], groups)
        return y if is_ordinary else in_layout(y, channels_last)

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        x = self._batched(x)
        choice, window = self._choose(x, self.weight, is_channels_last(x)), self._window
        if choice.backend == "auto":
            window = at_stride_one(window)[0] if self.transposed else window
            x, window = centred(x, window, self.padding_mode, self.plan.name, self._through_centre)
            choice = self._timed(choice, *averaged(x, window))
        return self._explained(*choice)

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, size={self.plan.stencil}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, "
            + f"groups={self.groups}, " * (self.groups > 1)
            + "transposed=True, " * self.transposed
            + f"bias={self.bias is not None}, padding_mode={self.padding_mode!r}, "
            f"backend={self.backend!r}"
        )

    def _choose(self, x: Tensor, weight: Tensor, channels_last: bool) -> Choice:
        choice = super()._choose(x, weight, channels_last)
        if self.backend == "auto" and self.groups > 1:
            return _GROUPED
        is_sparse = self.transposed and max(self.stride) > 1 and self.padding_mode == "zeros"
        return _TRANSPOSED if self.backend == "auto" and is_sparse else choice

    def _batched(self, x: Tensor) -> Tensor:
        """Refuse a wrong shape, and give a single image a batch axis."""
        is_single = isinstance(x, Tensor) and x.dim() == len(self.plan.stencil) + 1
        self.in_type.check(x, type(self).__name__, batched=not is_single)
        return x[None] if is_single else x

    def _make_tables(self) -> _Tables:
        window = at_stride_one(self._window)[0] if self.transposed else self._window
        return _Tables(
            self._estimated(window),
            [filter_expansion(self.plan, self.weight, layout) for layout in (False, True)],
            is_ordinary(window),
            TransposedFilter.of(self.plan, self.weight, self.groups) if self.transposed else None,
        )
