"""Sum rows of a tensor in a fixed order. `index_add` on a GPU has none, so results would vary."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..forms import Operands, derivative
from .arrays import MOST_ENTRIES, Array, Bags


def on_device(table: Array, device: torch.device) -> Tensor:
    """Return a table of whole numbers as a tensor of int32."""
    if table.size > MOST_ENTRIES:
        raise MemoryError("a table would have over 2^31 entries. Use smaller graphs or batches.")
    return torch.from_numpy(np.ascontiguousarray(table, np.int32)).to(device)


class Sums(NamedTuple):
    """`Bags` on a device. Their factors are exact in float32."""

    starts: Tensor
    picks: Tensor
    factors: Tensor | None

    @staticmethod
    def of(bags: Bags, device: torch.device) -> "Sums":
        """Copy the tables."""
        factors = (
            None if bags.factors is None else torch.from_numpy(bags.factors).float().to(device)
        )
        return Sums(on_device(bags.starts, device), on_device(bags.picks, device), factors)

    def __call__(self, x: Tensor) -> Tensor:
        """Apply the matrix along the first axis, outside autograd."""
        shape = len(self.starts) - 1, *x.shape[1:]
        if not (x.numel() and len(self.picks)):
            return x.new_zeros(shape)
        sums = F.embedding_bag(
            self.picks,
            x.detach().reshape(len(x), -1).contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=None if self.factors is None else self.factors.to(x.dtype),
            include_last_offset=True,
        )
        return sums.view(shape).detach()  # autograd would forbid changing a view in place


class Pooling:
    """Sums rows by the number of their pool, as the form <pools, sums of rows>."""

    def __init__(self, pools: Array, count: int, device: torch.device) -> None:
        bags = Bags.of(pools, np.arange(len(pools)), count)
        self._sums = Sums.of(bags, device)
        self.pools = torch.from_numpy(pools.astype(np.int64)).to(device)
        self.sizes = self._sums.starts.diff()

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """The operands are the rows and the pools."""
        rows, pools = operands
        return self._sums(rows) if hole else pools.index_select(0, self.pools)

    def __call__(self, x: Tensor, mean: bool) -> Tensor:
        """Return each pool's sum or mean, which is zero if it has no rows."""
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        pooled = derivative(self, 1, (wide, None))
        return (pooled / by_row(self.sizes.clamp(min=1), x) if mean else pooled).to(x.dtype)


def by_row(values: Tensor, x: Tensor) -> Tensor:
    """Shape a vector to broadcast along the first axis of `x`."""
    return values.view(-1, *[1] * (x.dim() - 1))
