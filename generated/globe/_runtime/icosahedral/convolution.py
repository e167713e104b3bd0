"""The module behind every generated icosahedral layer."""

from dataclasses import replace
from math import inf
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends import Choice, is_transformed
from ..cpu.costs import Profitable
from ..cpu.machine import HAS_HALF_MATRIX_UNITS
from ..expansion import Expansion, filter_expansion
from ..layouts import in_layout, is_channels_last
from ..modules import in_dtype, whole_number
from ..stencil_layers import Common, StencilLayer
from .charts import ChartWindow
from .fields import FieldType
from .geometry import level_of
from .plan import IcosahedralPlan
from .signals import added, padded_charts, patches, picked, signal, subsampled, values_at
from .transport import Spokes, Transport, transport, turned

_CORNERS = 12
_CPU_LEAST_CHANNELS = {1: 128, 7: 36}
"""By the number of taps."""

_GPU_LEAST_FIELDS = 32
_TRITON = Choice("triton", "a fixed rule takes it for wide layers, without timing")


class _Tables(NamedTuple):
    common: Common
    filter: Expansion
    corners: Expansion | None


class IcosahedralConv(StencilLayer[_Tables]):
    """A gauge equivariant convolution from `in_fields` fields of a feature to `out_fields`.

    Args:
        stride: 2 keeps the vertices of the level below.
        bias: Whether to add a learnt invariant vector, if the output feature has any.
        backend: "auto", "triton", "numba" or "torch". One asked for by name runs or raises.

    Attributes:
        weight: [out_fields, in_fields, dimension], the coefficients in the exact basis.
        bias: [out_fields, invariants], or None.
    """

    plan: ClassVar[IcosahedralPlan]

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        *,
        stride: int = 1,
        bias: bool = True,
        backend: str = "auto",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_fields, out_fields, bias, backend, device, dtype)
        self.stride = whole_number("stride", stride, 1)
        if self.stride > 2:
            raise ValueError(f"stride must be 1, or 2 for the level below, got {stride}")
        self._refresh_tables()

    @property
    def in_type(self) -> FieldType:
        """What the input's channels mean."""
        return FieldType(self.plan.source, self.in_fields)

    @property
    def out_type(self) -> FieldType:
        """What the output's channels mean."""
        return FieldType(self.plan.target, self.out_fields)

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, in channels, vertices] to [batch, out channels, vertices']."""
        if isinstance(x, Tensor) and x.dim() == 2:
            return self.forward(x[None])[0]
        plan, level = self.plan, self._level(x)
        x, weight, bias = x[:, :, None], self.weight, self.dense_bias()
        channels_last = is_channels_last(x)
        backend, _ = self._choose(x, weight, channels_last)
        source = transport(plan.source, level, weight.dtype, x.device)
        target = transport(plan.target, level + 1 - self.stride, weight.dtype, x.device)
        x, values = picked(x, source.spokes.vertices if plan.taps > 1 else source.corners)
        values = in_dtype(values, weight.dtype)
        window = ChartWindow(plan.stencil, (self.stride,))
        y, present = self._in_irreps(x, weight, bias, window, backend, channels_last), bias
        if y is None:
            y, present = self._dense(x, weight, bias, values, source, target)

        # Replace what the flat kernel left at the corners: exactly, and in the gradient too.
        changes = -values_at(y.detach(), target.corners)
        if present is not None:
            changes = changes + (present.detach() - present)
        if self._tables.corners is None:
            return added(y, target.corners, changes).squeeze(2)
        kernels = self._tables.corners.of_pairs(weight).view(y.shape[1], -1, x.shape[1]).unbind(1)
        own, vertices = F.linear(values[:_CORNERS], kernels[0], bias), target.corners
        if plan.taps > 1:
            spokes = transport(plan.target, level, weight.dtype, x.device).spokes
            own = own + _inward(values, kernels[1], source.spokes, spokes)
        changes = changes + own
        if plan.taps > 1 and self.stride == 1:
            outward = _outward(values, kernels[2], source.spokes, spokes)
            changes, vertices = torch.cat([changes, outward]), spokes.vertices
        return added(y, vertices, changes).squeeze(2)

    def _dense(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        corners: Tensor,
        source: Transport,
        target: Transport,
    ) -> tuple[Tensor, Tensor | None]:
        """Apply the flat kernel as a dense filter. Also return what that gives at the corners."""
        channels_last, taps = is_channels_last(x), self.plan.taps
        dense = self._tables.filter.of_pairs(weight).view(-1, taps * x.shape[1])
        if taps == 1:
            rows = x if self.stride == 1 else subsampled(x, source.side)
            return _product(rows, dense, bias, channels_last), F.linear(corners, dense, bias)
        if taps * x.shape[1] <= len(dense):  # copying the taps is then cheaper than the output
            rows = patches(padded_charts(x, source, False), target)
            rows, corners = picked(rows, target.corners)
            return _product(rows, dense, bias, channels_last), F.linear(corners, dense, bias)
        dense = F.pad(dense, (x.shape[1],) * 2).view(len(dense), 3, 3, -1).permute(0, 3, 1, 2)
        charts = padded_charts(x, source, True)
        charts = F.conv2d(
            charts if self.stride == 1 else charts[:, :, 1:], dense, bias, self.stride
        )
        return signal(charts, target, channels_last), None

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        x = x[None] if x.dim() == 2 else x
        self._level(x)
        return self._explained(*self._choose(x, self.weight, is_channels_last(x)))

    def extra_repr(self) -> str:
        """Describe the types and settings."""
        return (
            f"{self.in_type} -> {self.out_type}, taps={self.plan.taps}, stride={self.stride}, "
            f"bias={self.bias is not None}, backend={self.backend!r}"
        )

    def _level(self, x: Tensor) -> int:
        name = type(self).__name__
        self.in_type.check(x, name)
        if self.stride > 1:
            return level_of(x.shape[2], name, 1, ", for its stride")
        return level_of(x.shape[2], name, int(self.plan.taps > 1), ", where no two corners touch")

    def _choose(self, x: Tensor, weight: Tensor, channels_last: bool) -> Choice:
        choice = super()._choose(x, weight, channels_last)
        return _TRITON if choice.backend == "auto" else choice

    def _make_tables(self) -> _Tables:
        plan, weight = self.plan, self.weight
        channels = self.in_type.size, self.out_type.size
        sizes = (0.0, inf) if min(channels) >= _CPU_LEAST_CHANNELS[plan.taps] else (inf, 0.0)
        halves = (torch.bfloat16, torch.float16) * HAS_HALF_MATRIX_UNITS
        common = self._common([Profitable(sizes, dict.fromkeys(halves, (inf, 0.0)))] * 2)
        is_wide = min(self.in_fields, self.out_fields) >= _GPU_LEAST_FIELDS and self.stride == 1
        classes = plan.corner_basis.shape[0] // (plan.source.dimension * plan.target.dimension)
        corners = replace(plan, stencil=(classes,), basis=plan.corner_basis)
        return _Tables(
            common._replace(suits_triton=common.suits_triton and is_wide),
            filter_expansion(plan, weight, channels_last=True),
            filter_expansion(corners, weight, channels_last=True) if classes else None,
        )


def _product(x: Tensor, matrix: Tensor, bias: Tensor | None, channels_last: bool) -> Tensor:
    """Map each vertex alone. Channels first, `conv2d` would reorder both sides."""
    if channels_last and not is_transformed():
        return F.conv2d(in_layout(x, True), matrix[..., None, None], bias)
    rows, matrices = x.squeeze(2), matrix.expand(x.shape[0], -1, -1)
    y = matrices @ rows if bias is None else torch.baddbmm(bias[:, None], matrices, rows)
    return y[:, :, None]


def _inward(values: Tensor, kernel: Tensor, source: Spokes, target: Spokes) -> Tensor:
    """Sum each corner's five messages."""
    messages = turned(source.at_flat.mT, values[_CORNERS:][source.ends]) @ kernel.T
    return torch.unflatten(turned(target.at_corner, messages), 0, (_CORNERS, 5)).sum(1)


def _outward(values: Tensor, kernel: Tensor, source: Spokes, target: Spokes) -> Tensor:
    """Sum the corners' messages to each of their neighbours."""
    messages = turned(source.at_corner.mT, values[:_CORNERS].repeat_interleave(5, 0)) @ kernel.T
    return target.at_neighbours(turned(target.at_flat, messages))
