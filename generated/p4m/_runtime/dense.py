"""The vendor's dense convolution as a `Backend`, for "auto" to time beside the irrep kernels."""

from functools import cache
from typing import cast

import torch
from torch import Tensor

from .contraction import Convolution, Gradients, Needs, channel_sums
from .expansion import Expansion, dense_filter, filter_expansion
from .layouts import in_layout
from .plan import LayerPlan
from .windows import Window


@cache  # a captured CUDA graph keeps these addresses
def _expansion(
    plan: LayerPlan, fields: torch.Size, channels_last: bool, dtype: torch.dtype, on: torch.device
) -> Expansion:
    return filter_expansion(plan, torch.empty(fields, dtype=dtype, device=on), channels_last)


def _filter(conv: Convolution, x: Tensor, weight: Tensor) -> tuple[Tensor, Expansion]:
    fields = weight.shape[:2]
    expand = _expansion(conv.plan, fields, conv.channels_last, weight.dtype, weight.device)
    dense = dense_filter(conv.plan, weight, expand, conv.channels_last).to(x.dtype)
    return dense if conv.plan.stencil else dense[..., None, None], expand


class DenseBackend:
    """Expands the filter, and calls the kernels that torch's convolutions would."""

    def forward(self, conv: Convolution, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply the layer."""
        dense, _ = _filter(conv, x, weight)
        bias = None if bias is None else bias.to(x.dtype)
        y = torch.convolution(x, dense, bias, *cast(Window, conv.window)[1:4], False, [0], 1)
        return in_layout(y, conv.channels_last)

    def backward(
        self, conv: Convolution, gradient: Tensor, x: Tensor, weight: Tensor, needs: Needs
    ) -> Gradients:
        """Return the gradients that are needed."""
        dense, expand = _filter(conv, x, weight)
        x_gradient, dense_gradient, _ = torch.ops.aten.convolution_backward(
            gradient,
            x,
            dense,
            None,
            *cast(Window, conv.window)[1:4],
            False,
            [0],
            1,
            [*needs[:2], False],
        )
        weight_gradient = None
        if needs[1]:
            entries = dense_gradient.movedim(1, -1) if conv.channels_last else dense_gradient
            entries = entries.reshape(len(weight), -1).float()
            weight_gradient = (
                expand.pull_back(entries, weight[0].numel()).view_as(weight).to(weight)
            )
        return (
            in_layout(x_gradient, conv.channels_last) if needs[0] else None,
            weight_gradient,
            channel_sums(gradient, weight.dtype) if needs[2] else None,
        )
