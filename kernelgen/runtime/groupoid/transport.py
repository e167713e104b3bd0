"""Let each row's own element act on its fields."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..matrices import Permutations
from ..plan import Feature, Summand
from .elements import Indices

_MOST_AT_ONCE = 32
"""Up to this many components, one product with a whole field beats splitting it."""

_FEW_VALUES = 2**16
"""Up to this many, a matrix for each row beats a product for each element."""


class Turns(NamedTuple):
    """An element for each row, of which `counts[i]` have `distinct[i]`.

    Unless they are sorted already, `orders` sort the rows by element and put them back.
    """

    elements: Tensor
    distinct: list[int]
    counts: list[int]
    orders: tuple[Tensor, ...]

    @staticmethod
    def of(elements: Indices, device: torch.device) -> "Turns":
        """Tabulate the elements."""
        distinct, counts = np.unique(elements, return_counts=True)
        order = elements.argsort(kind="stable")
        orders = (order, order.argsort()) if (np.diff(elements) < 0).any() else ()
        each, *moves = (torch.tensor(array, device=device) for array in (elements, *orders))
        return Turns(each, distinct.tolist(), counts.tolist(), tuple(moves))


class Transport(NamedTuple):
    """A field's components, in spans of some `sizes`.

    A span's table is [element, component] for the origins of permuted components, or else
    [element, in, out] for the matrices of a summand that the span repeats.
    """

    sizes: list[int]
    tables: list[Tensor]

    @staticmethod
    def of(feature: Feature, like: Tensor) -> "Transport":
        """Make the tables for tensors with the device and the dtype of `like`."""
        sizes, tables = zip(*_spans(feature), strict=True)
        tensors = [torch.from_numpy(table) for table in tables]
        return Transport([*sizes], [t.to(like if t.dim() == 3 else like.device) for t in tensors])

    def __call__(self, x: Tensor, turns: Turns) -> Tensor:
        """Turn [rows, ..., channels]."""
        if turns.distinct == [0] or not x.numel():
            return x
        fields = x.reshape(x.shape[0], -1, sum(self.sizes))
        if len(self.tables) == 1:
            return _turned(fields, self.tables[0], turns).view(x.shape)
        spans = zip(fields.split(self.sizes, 2), self.tables, strict=True)
        return torch.cat([_turned(*span, turns) for span in spans], 2).view(x.shape)


def _turned(x: Tensor, table: Tensor, turns: Turns) -> Tensor:
    if table.dim() == 2:
        if table.shape[1] == 1:
            return x
        return x.gather(2, table.index_select(0, turns.elements)[:, None].expand_as(x))
    table, size = table.to(x.dtype), table.shape[1]
    if x.shape[0] * size * max(size, x.shape[1]) <= _FEW_VALUES and size == x.shape[2]:
        return torch.bmm(x, table.index_select(0, turns.elements))
    rows = x.index_select(0, turns.orders[0]) if turns.orders else x
    runs = zip(rows.split(turns.counts), turns.distinct, strict=True)
    rows = torch.cat([run.reshape(-1, size) @ table[g] for run, g in runs]).view(x.shape)
    return rows.index_select(0, turns.orders[1]) if turns.orders else rows


@lru_cache(64)
def _spans(feature: Feature) -> list[tuple[int, NDArray[Any]]]:
    runs = [
        (mixing, list(run))
        for mixing, run in groupby(feature.summands, lambda s: None if s.is_permutation else s)
    ]
    if len(runs) > 1 and feature.dimension <= _MOST_AT_ONCE:
        return [(feature.dimension, feature.matrices().swapaxes(1, 2).copy())]
    return [
        (
            sum(part.dimension for part in run),
            np.array([np.transpose(m) for m in mixing.matrices], float)
            if mixing
            else _origins(run),
        )
        for mixing, run in runs
    ]


def _origins(summands: Sequence[Summand]) -> Indices:
    origins, start = [], 0
    for part in summands:
        if isinstance(part.matrices, Permutations):
            origins.append(start + np.argsort(part.matrices.images, 1))
        else:
            origins.append(start + np.array([np.argmax(m, 1) for m in part.matrices]))
        start += part.dimension
    return np.concatenate(origins, 1)
