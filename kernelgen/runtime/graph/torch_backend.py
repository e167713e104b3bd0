"""The back end for any device and dtype: sum the rows, then one `mm` for each matrix."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .arrays import Bags, ranges, starts_of
from .products import MESSAGE, SOURCES, TARGETS, Products
from .sums import Pooling, Sums


class TorchBackend:
    """A `Backend` for products without unrolled groups."""

    def __init__(self, products: Products, device: torch.device) -> None:
        self._products, self._device = products, device
        products.reserve_entries()
        self._counts = products.counts.tolist()
        records = products.records[products.by_group]
        self._messages = Pooling(records[:, MESSAGE], len(products.graph.sources), device)
        sides = [
            Bags(starts_of(counts), products.rows[ranges(firsts, counts)])
            for side in (SOURCES, TARGETS)
            for firsts, counts in [records[:, side : side + 2].T]
        ]
        self._gather = [Sums.of(bags, device) for bags in sides]
        self._scatter = [
            Sums.of(bags.transposed(height), device)
            for bags, height in zip(sides, products.heights, strict=True)
        ]
        self._fold = Sums.of(products.fold, device)

    @cached_property
    def _unfold(self) -> Sums:
        return Sums.of(self._products.unfold(np.arange(len(self._counts))), self._device)

    def fold(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the matrices that the graph uses."""
        return self._fold(weight).to(dtype)

    def apply(
        self, matrices: Tensor, rows: Tensor, factor: Tensor | None, width: int, adjoint: bool
    ) -> Tensor:
        """Map x to y, or y to x."""
        if adjoint:
            sums = self._scaled(self._gather[1](rows), factor)
            return self._scatter[0](self._multiply(sums, matrices.mT))
        messages = self._multiply(self._gather[0](rows), matrices)
        return self._scatter[1](self._scaled(messages, factor))

    def weight_gradient(self, x: Tensor, y: Tensor, factor: Tensor | None) -> Tensor:
        """Return [weights, in, out]."""
        sums = self._gather[0](x), self._scaled(self._gather[1](y), factor)
        wide = torch.promote_types(x.dtype, torch.float32)
        gradient = x.new_empty(len(self._counts), x.shape[1], y.shape[1], dtype=wide)
        sources, targets = (side.to(wide).split(self._counts) for side in sums)
        for left, right, out in zip(sources, targets, gradient, strict=True):
            torch.mm(left.T, right, out=out)
        return self._unfold(gradient)

    def factor_gradient(self, matrices: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Return [messages, out]."""
        messages = self._multiply(self._gather[0](x), matrices)
        return self._messages.derivative(1, (messages.mul_(self._gather[1](y)), None))

    def _multiply(self, sums: Tensor, matrices: Tensor) -> Tensor:
        results = sums.new_empty(len(sums), matrices.shape[2])
        groups = sums.split(self._counts), matrices, results.split(self._counts)
        for rows, matrix, out in zip(*groups, strict=True):
            torch.mm(rows, matrix, out=out)
        return results

    def _scaled(self, sums: Tensor, factor: Tensor | None) -> Tensor:
        return sums if factor is None else sums.mul_(factor[self._messages.pools])
