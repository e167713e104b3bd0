"""What convolutions with one stencil for all their nodes share: weights, and calling a back end."""

from math import sqrt
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, cast

import torch
from torch import Tensor, nn

from .backends import Choice, check_backend
from .choice import choose, suits_triton
from .contraction import Convolution
from .cpu.costs import Profitable
from .eager import EagerConvolution, is_eager, needed
from .expansion import Expansion, field_expansion
from .modules import BasisModule, autocast_dtype, check_operand, in_dtype, whole_number
from .operators import Operators
from .plan import LayerPlan

if TYPE_CHECKING:
    from .gpu.tuning import Tuner


class Common(NamedTuple):
    """What `forward` would otherwise work out each time. The list is indexed by `channels_last`."""

    bias: Expansion
    weight_shape: tuple[int, int, int]
    in_channels: int
    profitable: list[Profitable]
    suits_triton: bool


class _HasCommon(Protocol):
    @property
    def common(self) -> Common: ...


Tables = TypeVar("Tables", bound=_HasCommon)


class StencilLayer(BasisModule[Tables]):
    """A subclass finishes its `__init__` with `_refresh_tables`."""

    plan: ClassVar[LayerPlan]
    operators: ClassVar[Operators]
    bias: nn.Parameter | None

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        bias: bool,
        backend: str,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        plan = self.plan
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        self.backend = check_backend(backend)
        shape = self.out_fields, self.in_fields, plan.dimension
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        invariants = plan.target.invariants().shape[1] if bias else 0
        biases = nn.Parameter(self.weight.new_empty(self.out_fields, invariants))
        self.register_parameter("bias", biases if invariants else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of white noise in each summand; zero the bias."""
        with torch.no_grad():
            deviations = self.weight.new_tensor(self.plan.deviations) / sqrt(self.in_fields)
            self.weight.normal_().mul_(deviations)
            if self.bias is not None:
                self.bias.zero_()

    def dense_bias(self) -> Tensor | None:
        """Return the bias of each output channel."""
        bias = self.bias
        return None if bias is None else self._tables.common.bias(bias).view(-1)

    def _common(self, profitable: list[Profitable]) -> Common:
        plan, fields = self.plan, (self.out_fields, self.in_fields)
        return Common(
            field_expansion(plan.target.invariants(), self.weight),
            (*fields, plan.dimension),
            self.in_fields * plan.source.dimension,
            profitable,
            suits_triton(plan, fields),
        )

    def _choose(self, x: Tensor, weight: Tensor, channels_last: bool) -> Choice:
        common = self._tables.common
        if weight.shape != common.weight_shape:
            raise ValueError(
                f"{type(self).__name__} expects a weight of shape "
                f"{list(common.weight_shape)}, got {list(weight.shape)}"
            )
        if x.dtype != weight.dtype or not (x.is_cpu and weight.is_cpu):
            check_operand(type(self).__name__, x, weight)
        return choose(
            self.backend, x, weight, common.profitable[int(channels_last)], common.suits_triton
        )

    def _in_irreps(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        window: Any,
        backend: str,
        channels_last: bool,
    ) -> Tensor | None:
        """Run the generated kernels, or return None if the dense convolution is to run."""
        if backend == "torch":
            return None
        # Weights keep their dtype under autocast: they are rounded once, as blocks.
        dtype = autocast_dtype(x) or x.dtype
        settings = self.plan.name, backend, *window[1:], channels_last
        if backend == "numba":
            wide = torch.float64 if dtype == torch.float64 else torch.float32
            bias = bias if bias is None else in_dtype(bias, wide)
            y = self.operators.convolve(in_dtype(x, wide), in_dtype(weight, wide), bias, *settings)
            return in_dtype(y, dtype)
        x = in_dtype(x, dtype)
        if not is_eager(x, weight):
            return cast(Tensor, self.operators.convolve(x, weight, bias, *settings))
        conv, needs = Convolution(self.plan, window, channels_last), needed(x, weight, bias)
        verdict = self._tuner(backend).decide(conv, x, weight, bias, needs)
        if verdict.is_dense:
            return None
        if not any(needs):
            return verdict.forward.forward(conv, x, weight, bias)
        call = conv, verdict, self.operators, settings
        return cast(Tensor, EagerConvolution.apply(x, weight, bias, call))  # type: ignore[no-untyped-call]

    def _tuner(self, backend: str) -> "Tuner":
        return cast("Tuner", self.operators.backend(backend))

    def _explained(self, backend: str, reason: str) -> str:
        program = self.plan.forward
        products = program.dense_products if backend == "torch" else program.products
        return (
            f"{backend}: {reason}. It takes {products} multiply-adds for each pixel and pair of "
            f"fields (dense: {program.dense_products}, irrep basis: {program.products})."
        )

    def _fingerprint(self) -> str:
        return self.plan.fingerprint
