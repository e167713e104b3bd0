"""What convolutions with one stencil for all their nodes share: weights, and calling a back end."""

from math import sqrt
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, cast

import torch
from torch import Tensor, nn

from .backends import Choice, check_backend
from .choice import choose, suits_triton
from .contraction import Convolution
from .cpu.costs import Profitable, is_cheaper_restricted, profitable_sizes
from .eager import EagerConvolution, is_eager, needed
from .expansion import Expansion, field_expansion
from .layouts import is_channels_last
from .modules import BasisModule, autocast_dtype, check_operand, in_dtype, whole_number
from .operators import Operators
from .plan import LayerPlan
from .restricted import Restricted
from .windows import Window

if TYPE_CHECKING:
    from .gpu.tuning import Tuner


class Common(NamedTuple):
    """What `forward` would otherwise work out each time. The list is indexed by `channels_last`."""

    bias: Expansion
    weight_shape: tuple[int, int, int]
    in_channels: int
    profitable: list[Profitable]
    suits_triton: bool
    restricted: Restricted | None = None
    is_restricted_on_cpu: bool = False


class _HasCommon(Protocol):
    @property
    def common(self) -> Common: ...


Tables = TypeVar("Tables", bound=_HasCommon)


class StencilLayer(BasisModule[Tables]):
    """A subclass finishes its `__init__` with `_refresh_tables`."""

    plan: ClassVar[LayerPlan]
    operators: ClassVar[Operators]
    bias: nn.Parameter | None
    groups = 1

    def __init__(
        self,
        in_fields: int,
        out_fields: int,
        bias: bool,
        backend: str,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
        groups: int = 1,
    ) -> None:
        super().__init__()
        plan = self.plan
        self.in_fields = whole_number("in_fields", in_fields, 1)
        self.out_fields = whole_number("out_fields", out_fields, 1)
        self.backend = check_backend(backend)
        self.groups = whole_number("groups", groups, 1)
        if self.in_fields % self.groups or self.out_fields % self.groups:
            raise ValueError(
                f"groups must divide in_fields and out_fields, which count fields and not "
                f"channels, got groups={groups} for {in_fields} and {out_fields}"
            )
        shape = self.out_fields, self.in_fields // self.groups, plan.dimension
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        invariants = plan.target.invariants().shape[1] if bias else 0
        biases = nn.Parameter(self.weight.new_empty(self.out_fields, invariants))
        self.register_parameter("bias", biases if invariants else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weights that keep the variance of white noise in each summand; zero the bias."""
        with torch.no_grad():
            deviations = self.weight.new_tensor(self.plan.deviations) / sqrt(self.weight.shape[1])
            self.weight.normal_().mul_(deviations)
            if self.bias is not None:
                self.bias.zero_()

    def dense_bias(self) -> Tensor | None:
        """Return the bias of each output channel."""
        bias = self.bias
        return None if bias is None else self._tables.common.bias(bias).view(-1)

    def _common(self, profitable: list[Profitable]) -> Common:
        plan, fields = self.plan, (self.out_fields, self.in_fields // self.groups)
        return Common(
            field_expansion(plan.target.invariants(), self.weight),
            (*fields, plan.dimension),
            self.in_fields * plan.source.dimension,
            profitable,
            suits_triton(plan, fields),
        )

    def _estimated(self, window: Window) -> Common:
        """Return the tables for the CPU's fixed estimate, and those of a subgroup's kernels."""
        plan, restriction, weight = self.plan, self.plan.restriction, self.weight
        fields = len(weight), weight.shape[1]
        on_cpu = is_cheaper_restricted(plan, window, fields, weight.itemsize)
        moved = 0
        if restriction is not None and on_cpu:
            moved = restriction.moved(fields)
            plan, fields = restriction.plan, restriction.widened(fields)
        sizes = [
            profitable_sizes(plan, window, fields, weight.itemsize, at, moved)
            for at in (False, True)
        ]
        restricted = None if restriction is None else Restricted.of(restriction, weight)
        return self._common(sizes)._replace(restricted=restricted, is_restricted_on_cpu=on_cpu)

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
        plan, restricted, groups = self.plan, self._restricted(backend), self.groups
        if restricted is not None:
            plan, (x, weight, bias) = restricted.plan, restricted.operands(x, weight, bias)
        if groups == 1:
            y = self._run(plan, x, weight, bias, window, backend, channels_last)
        else:
            biases = [None] * groups if bias is None else bias.chunk(groups)
            parts = zip(x.chunk(groups, 1), weight.chunk(groups), biases, strict=True)
            results = [self._run(plan, *part, window, backend, channels_last) for part in parts]
            y = torch.cat(cast(list[Tensor], results), 1)
        return y if y is None or restricted is None else restricted.result(y)

    def _restricted(self, backend: str) -> Restricted | None:
        common = self._tables.common
        return common.restricted if backend != "numba" or common.is_restricted_on_cpu else None

    def _run(
        self,
        plan: LayerPlan,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        window: Any,
        backend: str,
        channels_last: bool,
    ) -> Tensor | None:
        # Weights keep their dtype under autocast: they are rounded once, as blocks.
        dtype = autocast_dtype(x) or x.dtype
        settings = plan.name, backend, *window[1:], channels_last
        if backend == "numba":
            wide = torch.float64 if dtype == torch.float64 else torch.float32
            bias = bias if bias is None else in_dtype(bias, wide)
            y = self.operators.convolve(in_dtype(x, wide), in_dtype(weight, wide), bias, *settings)
            return in_dtype(y, dtype)
        x = in_dtype(x, dtype)
        if not is_eager(x, weight):
            return cast(Tensor, self.operators.convolve(x, weight, bias, *settings))
        conv, needs = Convolution(plan, window, channels_last), needed(x, weight, bias)
        verdict = self._tuner(backend).decide(conv, x, weight, bias, needs)
        if verdict.is_dense:
            return None
        if not any(needs):
            return verdict.forward.forward(conv, x, weight, bias)
        call = conv, verdict, self.operators, settings
        return cast(Tensor, EagerConvolution.apply(x, weight, bias, call))  # type: ignore[no-untyped-call]

    def _tuner(self, backend: str) -> "Tuner":
        return cast("Tuner", self.operators.backend(backend))

    def _timed(self, choice: Choice, x: Tensor, window: Window) -> Choice:
        """Replace "auto" by what the timing of its candidates decides."""
        if choice.backend != "auto":
            return choice
        plan, restricted = self.plan, self._restricted("auto")
        operands: tuple[Tensor, Tensor, Tensor | None]
        operands = x.to(autocast_dtype(x) or x.dtype), self.weight, self.dense_bias()
        if restricted is not None:
            plan, operands = restricted.plan, restricted.operands(*operands)
        conv = Convolution(plan, window, is_channels_last(x))
        verdict = self._tuner("auto").decide(conv, *operands, needed(*operands))
        return Choice("torch" if verdict.is_dense else "triton", verdict.reason)

    def _explained(self, backend: str, reason: str) -> str:
        plan, restriction = self.plan, self.plan.restriction
        products, how = plan.dense_products if backend == "torch" else plan.products, ""
        if backend != "torch" and restriction is not None and self._restricted(backend):
            products = restriction.plan.products * restriction.fields[0] * restriction.fields[1]
            how = f", in the irreps of a subgroup of order {restriction.order}"
        return (
            f"{backend}: {reason}. It takes {products} multiply-adds for each pixel and pair of "
            f"fields{how} (dense: {plan.dense_products}, irrep basis: {plan.products})."
        )

    def _fingerprint(self) -> str:
        return self.plan.fingerprint
