"""Call a GPU back end without the dispatcher, which takes longer than a small layer's kernels."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .backends import is_recorded
from .contraction import Convolution, Needs

if TYPE_CHECKING:
    from .gpu.tuning import Verdict
    from .operators import Operators


def is_eager(x: Tensor, weight: Tensor) -> bool:
    """Tell whether these are ordinary tensors, and nothing is recording the operators."""
    return (
        not is_recorded()
        and type(x) is Tensor
        and type(weight) in (Tensor, torch.nn.Parameter)
        and torch._C._has_storage(x)
    )


def needed(x: Tensor, weight: Tensor, bias: Tensor | None) -> Needs:
    """Tell which gradients a later backward pass may ask for."""
    if not torch.is_grad_enabled():
        return False, False, False
    return x.requires_grad, weight.requires_grad, bias is not None and bias.requires_grad


class EagerConvolution(torch.autograd.Function):
    """A layer, on the back ends that the tuner chose."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        call: tuple[Convolution, "Verdict", "Operators", tuple[Any, ...]],
    ) -> Tensor:
        """Apply the layer."""
        conv, verdict, *_ = ctx.call = call
        ctx.save_for_backward(x, weight)
        return verdict.forward.forward(conv, x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients that are needed."""
        (conv, verdict, operators, settings), (x, weight) = ctx.call, ctx.saved_tensors
        needs = ctx.needs_input_grad[:3]
        if torch.is_grad_enabled() or not is_eager(gradient, weight):
            return *operators.gradients(settings, gradient, x, weight, needs), None
        return *verdict.backward.backward(conv, gradient, x, weight, needs), None
