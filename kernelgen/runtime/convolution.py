"""The module behind every generated grid layer."""

from math import sqrt
from typing import TYPE_CHECKING, ClassVar, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .choice import Choice, check_backend, choose
from .contraction import Convolution
from .cpu.costs import Estimate, estimate
from .expansion import Expansion, dense_filter, field_expansion, filter_expansion
from .fields import FieldType
from .layouts import is_channels_last
from .modules import BasisModule, autocast_dtype, check_operand
from .operators import Operators
from .plan import LayerPlan
from .sampling import PADDING_MODES, Setting, centred, symmetric_window, whole_number
from .windows import Window

if TYPE_CHECKING:
    from .gpu.tuning import Tuner


class _Tables(NamedTuple):
    filters: tuple[Expansion, Expansion]  # channels first, channels last
    bias: Expansion
    estimate: Estimate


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
        window = symmetric_window(plan.stencil, plan.source, stride, padding, dilation)
        self.stride, self.padding, self.dilation = window[1:]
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

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of white noise in every summand, and zero the bias."""
        with torch.no_grad():
            deviations = self.weight.new_tensor(self.plan.deviations) / sqrt(self.in_fields)
            self.weight.normal_().mul_(deviations)
            if self.bias is not None:
                self.bias.zero_()

    def dense_weight(self) -> Tensor:
        """Return the filter [out channels, in channels, height, width] that the weights stand for."""
        return dense_filter(self.plan, self.weight, self._tables.filters[False], False)

    def dense_bias(self) -> Tensor | None:
        """Return the bias of each output channel."""
        bias = self.bias
        return None if bias is None else self._tables.bias(bias).view(-1)

    def forward(self, x: Tensor) -> Tensor:
        """Map [batch, in channels, height, width] to [batch, out channels, height', width']."""
        if isinstance(x, Tensor) and x.dim() == len(self.stride) + 1:
            self.in_type.check(x, type(self).__name__, batched=False)
            return self.forward(x[None])[0]
        plan, weight, bias = self.plan, self.weight, self.dense_bias()
        dtype, choice = self._choose(x, weight)
        channels_last = is_channels_last(x)
        x, padding = centred(x, self._window(), self.padding_mode, type(self).__name__)
        if choice.backend == "torch":
            dense = dense_filter(plan, weight, self._tables.filters[channels_last], channels_last)
            return F.conv2d(x, dense, bias, self.stride, padding, self.dilation)

        # Weights stay in float32 under autocast: they are rounded once, as blocks.
        wide = torch.promote_types(dtype, torch.float32)
        x = x.to(wide if choice.backend == "numba" else dtype)
        bias = None if bias is None else bias.to(wide)
        settings = plan.name, choice.backend, self.stride, padding, self.dilation, channels_last
        y: Tensor = self.operators.convolve(x, weight.to(wide), bias, *settings)
        return y.to(dtype)

    def explain(self, x: Tensor) -> str:
        """Say which back end runs for this input, and why."""
        x = x[None] if x.dim() == len(self.stride) + 1 else x
        dtype, (backend, reason) = self._choose(x, self.weight)
        if backend == "auto":
            window, layout = self._window(), is_channels_last(x)
            x, padding = centred(x.detach(), window, self.padding_mode, type(self).__name__)
            conv = Convolution(self.plan, window._replace(padding=padding), layout)
            tuner = cast("Tuner", self.operators.backend("auto"))
            backend, reason = tuner.explain(conv, x.to(dtype), self.weight.detach().float())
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

    def _choose(self, x: Tensor, weight: Tensor) -> tuple[torch.dtype, Choice]:
        """Check an input, and return the dtype and back end that compute it."""
        name = type(self).__name__
        self.in_type.check(x, name)
        check_operand(name, x, weight)
        dtype = autocast_dtype(x) or x.dtype
        return dtype, choose(self.backend, x, weight, dtype, self._tables.estimate)

    def _window(self) -> Window:
        return Window(self.plan.stencil, self.stride, self.padding, self.dilation)

    def _make_tables(self) -> _Tables:
        plan, weight = self.plan, self.weight
        return _Tables(
            (filter_expansion(plan, weight, False), filter_expansion(plan, weight, True)),
            field_expansion(plan.target.invariants(), weight),
            estimate(plan, self._window(), self.in_fields, self.out_fields),
        )

    def _fingerprint(self) -> str:
        return self.plan.fingerprint
