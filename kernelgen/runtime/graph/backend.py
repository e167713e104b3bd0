"""A graph layer as a multilinear form, and what a back end supplies for it.

The form sums, over the products,

    (sum of source rows of x) @ matrix(weight) . (factor[message] * sum of target rows of y)

Its derivative by y is the layer, and the other three are the gradients.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from ..forms import Operands, packed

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

    def __init__(
        self, backend: Callable[[], Backend], rows: torch.dtype, weight: torch.dtype
    ) -> None:
        self._backend, self._dtypes = backend, (rows, weight, rows, rows)
        self._first: tuple[Tensor, Tensor] | None = None

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """The operands are x, weight, y and factor."""
        backend = self._backend()
        x, weight, y, factor = map(packed, operands, self._dtypes)
        if hole == WEIGHT:
            return backend.weight_gradient(x, y, factor)
        if self._first is not None and self._first[0] is operands[WEIGHT]:
            matrices = self._first[1]
        else:
            matrices = backend.fold(weight, self._dtypes[X])
            # Any later weight is a gradient, whose graph may lead back here and never be freed.
            self._first = self._first or (operands[WEIGHT], matrices)
        if hole == FACTOR:
            return backend.factor_gradient(matrices, x, y)
        if hole == X:
            return backend.apply(matrices, y, factor, weight.shape[1], adjoint=True)
        return backend.apply(matrices, x, factor, weight.shape[2], adjoint=False)
