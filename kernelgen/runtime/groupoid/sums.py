"""Sums of rows, with derivatives of every order and no atomics."""

from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..backends import is_transformed
from .elements import Indices

_FEW_VALUES = 2**16


class _Lists(NamedTuple):
    """Row i sums the rows `members[starts[i]:starts[i + 1]]`. With no `starts`, it has just one."""

    members: Tensor
    starts: Tensor | None

    @staticmethod
    def of(rows: Indices, members: Indices, height: int, device: torch.device) -> "_Lists":
        counts = np.bincount(rows, minlength=height)
        starts = torch.tensor(counts.cumsum() - counts, device=device)
        ordered = torch.tensor(members[rows.argsort(kind="stable")], device=device)
        return _Lists(ordered, None if (counts == 1).all() else starts)

    def __call__(self, x: Tensor) -> Tensor:
        if self.starts is None:
            return x.index_select(0, self.members)
        return torch.embedding_bag(x.detach().contiguous(), self.members, self.starts)[0]


class Sum(NamedTuple):
    """Row `columns[i]` of the input goes to row `rows[i]` of the result, for each i.

    `rows` or `columns` is None if it only counts up. `lists` hold the matrix and its transpose.
    """

    height: int
    rows: Tensor | None
    columns: Tensor | None
    lists: tuple[_Lists, _Lists]

    @staticmethod
    def of(rows: Indices, columns: Indices, shape: tuple[int, int], device: torch.device) -> "Sum":
        """Take the heights of the result and of the input as `shape`."""
        to, of = (
            None if np.array_equal(index, np.arange(size)) else torch.tensor(index, device=device)
            for index, size in zip((rows, columns), shape, strict=True)
        )
        forward = _Lists.of(rows, columns, shape[0], device)
        return Sum(shape[0], to, of, (forward, _Lists.of(columns, rows, shape[1], device)))

    def __call__(self, x: Tensor, total: Tensor | None = None) -> Tensor:
        """Return the sums, or add them to `total`, which may be overwritten."""
        rows, columns, is_plain = self.rows, self.columns, is_transformed() or not x.numel()
        if rows is None and columns is None:
            y = x
        elif is_plain or self._suits_indexing(x, total):
            y = x if columns is None else x.index_select(0, columns)
            if rows is not None:
                total = y.new_zeros(self.height, *y.shape[1:]) if total is None else total
                return total.index_add(0, rows, y) if is_plain else total.index_add_(0, rows, y)
        else:
            y = _apply(x.flatten(1), *self.lists)
            y = y if x.dim() == 2 else y.view(-1, *x.shape[1:])
        return y if total is None else total + y

    def _suits_indexing(self, x: Tensor, total: Tensor | None) -> bool:
        """On a CPU `index_add_` keeps its order too. It starts sooner, and skips idle rows."""
        if not x.is_cpu or x.dtype.itemsize < 4:  # in half precision it rounds after each term
            return False
        if self.rows is None:
            return self.height * x.numel() <= _FEW_VALUES * x.shape[0]
        is_short = x.numel() <= _FEW_VALUES or 2 * x.shape[0] <= self.height
        return total is not None and is_short


def _apply(x: Tensor, lists: _Lists, transposed: _Lists) -> Tensor:
    if not (x.requires_grad and torch.is_grad_enabled()):
        return lists(x)
    return cast(Tensor, _Product.apply(x, lists, transposed))  # type: ignore[no-untyped-call]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lists: _Lists, transposed: _Lists) -> Tensor:
        ctx.lists = transposed, lists
        return lists(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _apply(gradient, *ctx.lists), None, None
