"""A layer and both of its gradients, as uses of the one kernel that a back end provides."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .layouts import allocate, packed
from .plan import LayerPlan, Program
from .windows import Atlas, Route, Window

Needs = tuple[bool, bool, bool]
Gradients = tuple[Tensor | None, ...]
"""Both are in the order of the input, the weight and the bias."""


class Convolution(NamedTuple):
    """A call of a layer, apart from its tensors. `channels_last` is the layout of its results."""

    plan: LayerPlan
    window: Window | Atlas
    channels_last: bool

    @property
    def dimensions(self) -> int:
        """The number of axes of its tensors. An atlas has its nodes in one row of an image."""
        return 2 + len(self.window.stencil) if isinstance(self.window, Window) else 4

    def empty_output(self, x: Tensor, weight: Tensor) -> Tensor:
        """Allocate the result for an input."""
        channels = weight.shape[0] * self.plan.forward.target_dimension
        return allocate(x, channels, self.window.output_size(x.shape[2:]), self.channels_last)

    def empty_gradients(self, x: Tensor, weight: Tensor, needs: Needs) -> Gradients:
        """Allocate those that are needed of the gradients of `x` and `weight`."""
        return (
            allocate(x, x.shape[1], x.shape[2:], self.channels_last) if needs[0] else None,
            weight.new_empty(weight.shape) if needs[1] else None,
        )


class Backend(Protocol):
    """One way to compute a layer, outside autograd."""

    def forward(self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply the layer. `bias` has a value for each channel."""

    def backward(
        self, conv: Convolution, gradient: Tensor, x: Tensor, weight: Tensor, needs: Needs
    ) -> Gradients:
        """Return the gradients that are needed."""


def channel_sums(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the bias's gradient, given the result's."""
    return x.sum((0, *range(2, x.dim())), dtype=dtype)


class Contraction(NamedTuple):
    """One pass of a program over `source`, which fills `result`, `weight_gradient` or both.

    `result` is the convolution plus `bias`. `weight_gradient` is the derivative of
    <convolution, cotangent>. Both weight tensors are [target fields, source fields, dimension].
    `source_sum` takes the sum of each channel of the source, in float32.
    """

    program: Program
    route: Route
    source: Tensor
    weight: Tensor
    result: Tensor | None = None
    bias: Tensor | None = None
    cotangent: Tensor | None = None
    weight_gradient: Tensor | None = None
    source_sum: Tensor | None = None


class IrrepBackend(NamedTuple):
    """A `Backend` that computes in the irrep basis. `sums_source` says if it fills `source_sum`."""

    contract: Callable[[Contraction], None]
    sums_source: bool = False

    def forward(self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Run the forward program."""
        y = conv.empty_output(x, weight)
        route = Route(conv.window, x.shape[2:], adjoint=False)
        bias = None if bias is None else bias.contiguous()
        self.contract(
            Contraction(conv.plan.forward, route, packed(x), weight.contiguous(), y, bias)
        )
        return y

    def backward(
        self, conv: Convolution, gradient: Tensor, x: Tensor, weight: Tensor, needs: Needs
    ) -> Gradients:
        """Run the adjoint program for `x`, and whichever program is cheaper for `weight`."""
        x_gradient, weight_gradient = conv.empty_gradients(x, weight, needs)
        plan, window, size = conv.plan, conv.window, x.shape[2:]
        gradient, weight = packed(gradient), weight.contiguous()
        adjoint = Contraction(
            plan.adjoint, Route(window, size, True), gradient, weight.transpose(0, 1), x_gradient
        )
        if weight_gradient is not None and x_gradient is not None and prod(window.stride) == 1:
            # One gathered patch serves both gradients. With a stride, it is mostly zeros.
            transposed = weight_gradient.transpose(0, 1)
            adjoint = adjoint._replace(cotangent=packed(x), weight_gradient=transposed)
        elif weight_gradient is not None:
            forward = Contraction(plan.forward, Route(window, size, False), packed(x), weight)
            self.contract(forward._replace(cotangent=gradient, weight_gradient=weight_gradient))
        bias_gradient = None
        if needs[2] and needs[0] and self.sums_source:
            bias_gradient = gradient.new_empty(gradient.shape[1], dtype=torch.float32)
            adjoint = adjoint._replace(source_sum=bias_gradient)
        elif needs[2]:
            bias_gradient = channel_sums(gradient, weight.dtype)
        if x_gradient is not None:
            self.contract(adjoint)
        return x_gradient, weight_gradient, bias_gradient
