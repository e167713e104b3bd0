"""A graph layer as a multilinear form, and what a back end supplies for it.

The form sums, over the products,

    (sum of source rows of x) @ matrix(weight) . (factor[message] * sum of target rows of y)

Its derivative by y is the layer, and the other three are the gradients.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from .forms import Operands

X, WEIGHT, Y, FACTOR = range(4)


class Backend(Protocol):
    """One way to compute the products of one graph. Operands are contiguous and not empty."""

    def fold(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the matrices that the graph uses, for operands of a dtype."""

    def apply(
        self, matrices: Tensor, rows: Tensor, factor: Tensor | None, width: int, adjoint: bool
    ) -> Tensor:
        """Map x to y of this width, or with `adjoint` y to x."""

    def weight_gradient(self, x: Tensor, y: Tensor, factor: Tensor | None) -> Tensor:
        """Return [weights, in, out], in float32 or float64."""

    def factor_gradient(self, matrices: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Return [messages, out]."""


class LayerForm:
    """One call of a layer. It keeps the forward pass's matrices for the backward pass."""

    def __init__(self, backend: Callable[[], Backend]) -> None:
        self._backend = backend
        self._folded: tuple[Tensor, Tensor] | None = None

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """The operands are x, weight, y and factor."""
        backend, weight = self._backend(), operands[WEIGHT]
        packed: Operands = [None if t is None else t.contiguous() for t in operands]
        x, weight_values, y, factor = packed
        if hole == WEIGHT:
            return backend.weight_gradient(x, y, factor)
        rows = y if hole == X else x
        if self._folded is None or self._folded[0] is not weight:
            self._folded = weight, backend.fold(weight_values, rows.dtype)
        if hole == FACTOR:
            return backend.factor_gradient(self._folded[1], x, y)
        width = weight.shape[1 if hole == X else 2]
        return backend.apply(self._folded[1], rows, factor, width, adjoint=hole == X)
