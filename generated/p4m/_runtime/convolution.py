"""The module behind every generated grid layer."""

from math import sqrt
from typing import TYPE_CHECKING, ClassVar, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .backends import Choice, check_backend
from .choice import choose, suits_triton
from .contraction import Convolution
from .cpu.costs import Profitable, profitable_sizes
from .eager import EagerConvolution, is_eager, needed
from .expansion import Expansion, dense_filter, field_expansion, filter_expansion
from .fields import FieldType
from .layouts import in_layout, is_channels_last
from .modules import BasisModule, autocast_dtype, check_operand
from .operators import Operators
from .plan import LayerPlan
from .sampling import (
    PADDING_MODES,
    Setting,
    averaged,
    centred,
    is_ordinary,
    symmetric_window,
    whole_number,
)
from .windows import Sizes

if TYPE_CHECKING:
    from .gpu.tuning import Tuner


class _Tables(NamedTuple):
    """What `forward` would otherwise work out each time.

    Lists are indexed by `int(channels_last)`: torch 2.11 cannot compile a bool as an index.
    """

    filters: list[Expansion]
    bias: Expansion
    weight_shape: tuple[int, int, int]
    in_channels: int
    is_ordinary: bool
    profitable: list[Profitable]
    suits_triton: bool


class GridConv(BasisModule[_Tables]):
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

    plan: ClassVar[LayerPlan]
    operators: ClassVar[Operators]
    bias: nn.Parameter | None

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
        super().__init__()
        plan = self.plan
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        self._window = symmetric_window(plan.stencil, plan.source, stride, padding, dilation)
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {PADDING_MODES}, got {padding_mode!r}")
        self.padding_mode = padding_mode
        self.backend = check_backend(backend)

        shape = self.out_fields, self.in_fields, plan.dimension
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        invariants = plan.target.invariants().shape[1] if bias else 0
        biases = nn.Parameter(self.weight.new_empty(self.out_fields, invariants))
        self.register_parameter("bias", biases if invariants else None)
        self.reset_parameters()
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

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of white noise in each summand; zero the bias."""
        with torch.no_grad():
            deviations = self.weight.new_tensor(self.plan.deviations) / sqrt(self.in_fields)
            self.weight.normal_().mul_(deviations)
            if self.bias is not None:
                self.bias.zero_()

    def dense_weight(self) -> Tensor:
        """Return the filter [out channels, in channels, height, width] of these weights."""
        return dense_filter(self.plan, self.weight, self._tables.filters[0], False)

    def dense_bias(self) -> Tensor | None:
        """Return the bias of each output channel."""
        bias = self.bias
        return None if bias is None else self._tables.bias(bias).view(-1)

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, in channels, height, width] to [batch, out channels, height', width']."""
        plan, tables, window = self.plan, self._tables, self._window
        if not (isinstance(x, Tensor) and x.dim() == 4 and x.shape[1] == tables.in_channels):
            return self.forward(self._batched(x))[0]
        weight, bias = self.weight, self.dense_bias()
        channels_last = is_channels_last(x)
        backend, _ = self._choose(x, weight, channels_last)
        is_ordinary = tables.is_ordinary and self.padding_mode == "zeros" and x.numel()
        if not is_ordinary:
            x, window = centred(x, window, self.padding_mode, type(self).__name__)
            if backend != "numba":  # whose kernels average as they gather
                x, window = averaged(x, window)
        if backend != "torch":
            # Weights keep their dtype under autocast: they are rounded once, as blocks.
            dtype = autocast_dtype(x) or x.dtype
            settings = plan.name, backend, *window[1:], channels_last
            if backend == "numba":
                wide = torch.float64 if dtype == torch.float64 else torch.float32
                bias = bias if bias is None else _cast(bias, wide)
                y = self.operators.convolve(_cast(x, wide), _cast(weight, wide), bias, *settings)
                return _cast(y, dtype)
            x = _cast(x, dtype)
            if not is_eager(x, weight):
                return cast(Tensor, self.operators.convolve(x, weight, bias, *settings))
            conv, needs = Convolution(plan, window, channels_last), needed(x, weight, bias)
            verdict = self._tuner(backend).decide(conv, x, weight, bias, needs)
            if not verdict.is_dense:
                if not any(needs):
                    return verdict.forward.forward(conv, x, weight, bias)
                call = conv, verdict, self.operators, settings
                y = EagerConvolution.apply(x, weight, bias, call)  # type: ignore[no-untyped-call]
                return cast(Tensor, y)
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
        program = self.plan.forward
        products = program.dense_products if backend == "torch" else program.products
        return (
            f"{backend}: {reason}. It takes {products} multiply-adds for each pixel and pair of "
            f"fields (dense: {program.dense_products}, irrep basis: {program.products})."
        )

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

    def _tuner(self, backend: str) -> "Tuner":
        return cast("Tuner", self.operators.backend(backend))

    def _choose(self, x: Tensor, weight: Tensor, channels_last: bool) -> Choice:
        if weight.shape != self._tables.weight_shape:
            raise ValueError(
                f"{type(self).__name__} expects a weight of shape "
                f"{list(self._tables.weight_shape)}, got {list(weight.shape)}"
            )
        if x.dtype != weight.dtype or not (x.is_cpu and weight.is_cpu):
            check_operand(type(self).__name__, x, weight)
        return choose(
            self.backend,
            x,
            weight,
            self._tables.profitable[int(channels_last)],
            self._tables.suits_triton,
        )

    def _make_tables(self) -> _Tables:
        plan, weight, window = self.plan, self.weight, self._window
        fields, layouts = (self.out_fields, self.in_fields), (False, True)
        return _Tables(
            [filter_expansion(plan, weight, layout) for layout in layouts],
            field_expansion(plan.target.invariants(), weight),
            (*fields, plan.dimension),
            self.in_type.size,
            is_ordinary(window),
            [profitable_sizes(plan, window, fields, weight.itemsize, layout) for layout in layouts],
            suits_triton(plan, fields),
        )

    def _fingerprint(self) -> str:
        return self.plan.fingerprint


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.to(dtype)
