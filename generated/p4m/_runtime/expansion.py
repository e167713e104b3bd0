"""Expand free coefficients into the dense tensors that they stand for."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .plan import LayerPlan, Sparse

_SMALL = 2**12
"""Up to this many entries, multiplying by a field pair's basis beats gathering."""

_MANY_TERMS = 4
_MOST_IN_A_PRODUCT = 2**22
"""So it does up to this many, if an entry sums many weights."""

_CHEAPER = 64
"""A term that is gathered, scaled and summed costs about this many of a product."""


@dataclass(frozen=True)
class Expansion:
    """A sparse matrix, applied to the rows of a tensor with a single gather.

    `values` is None if they are all 1, as for features that are permutations.
    """

    terms: int
    rows: int
    row: Tensor
    columns: Tensor  # `row`, expanded once for all calls
    values: Tensor | None
    is_identity: bool = False
    matrix: Tensor | None = None  # one pair of fields' dense basis, where a product is faster
    parts: tuple[int, ...] = ()  # the axes of that product, if the source fields must move inward

    @staticmethod
    def of(columns: NDArray[np.int64], values: NDArray[np.float64], like: Tensor) -> "Expansion":
        """Take arrays [term, ...] for tensors with the rows, device and dtype of `like`."""
        factors = None if (values == 1).all() else torch.from_numpy(values.flatten()).to(like)
        index = torch.from_numpy(columns.flatten()).to(like.device)
        return Expansion(len(columns), len(like), index, index.expand(len(like), -1), factors)

    def __call__(self, rows: Tensor) -> Tensor:
        """Map [rows, coefficients] to [rows, entries]."""
        if self.is_identity:
            return rows
        # Export stores only whole tensors, and DataParallel moves parameters unannounced.
        is_ready = not torch.compiler.is_compiling() and self.row.device == rows.device
        columns = self.columns if is_ready else self.row.to(rows.device).expand(self.rows, -1)
        entries = rows.gather(1, columns)
        if self.values is not None:
            is_ready = is_ready and self.values.dtype == rows.dtype
            entries = entries * (self.values if is_ready else self.values.to(rows))
        return entries if self.terms == 1 else entries.unflatten(1, (self.terms, -1)).sum(1)

    def of_pairs(self, weight: Tensor) -> Tensor:
        """Map [target fields, source fields, weights] to the entries, in the order of memory."""
        if self.matrix is None:
            return self(weight.flatten(1))
        entries = weight @ self.matrix.to(weight)
        if not self.parts:
            return entries
        return torch.unflatten(entries, 2, self.parts).transpose(1, 2).contiguous()

    def pull_back(self, gradient: Tensor, coefficients: int) -> Tensor:
        """Apply the transpose: map [rows, entries] to [rows, coefficients]."""
        if self.matrix is not None:
            outer, inner = self.parts or (1, self.matrix.shape[1])
            entries = gradient.view(len(gradient), outer, -1, inner).transpose(1, 2)
            return (entries.flatten(2) @ self.matrix.to(gradient).T).flatten(1)
        terms = gradient.repeat(1, self.terms) if self.terms > 1 else gradient
        if self.values is not None:
            terms = terms * self.values
        total = gradient.new_zeros(len(gradient), coefficients)
        return total.scatter_add_(1, self.columns, terms)


def field_expansion(matrix: Sparse, like: Tensor) -> Expansion:
    """Return the expansion by a matrix that acts on each field alone."""
    expansion = Expansion.of(*matrix.padded(), like)
    return replace(expansion, is_identity=matrix.shape == (1, 1) and matrix.values == (1,))


def filter_expansion(plan: LayerPlan, weight: Tensor, channels_last: bool) -> Expansion:
    """Return the expansion from an output field's weights to its filters, in memory order."""
    shape = plan.target.dimension, plan.source.dimension, plan.taps
    return pair_expansion(plan.basis, shape, weight, channels_last)


def pair_expansion(
    basis: Sparse, shape: tuple[int, int, int], weight: Tensor, channels_last: bool
) -> Expansion:
    """Expand each pair of fields to [out, in, taps], with the source fields just outside `in`."""
    (height, width, taps), (entries, dimension) = shape, basis.shape
    outer = height * (taps if channels_last else 1)
    is_in_order = outer == 1 or weight.shape[1] == 1
    is_small = is_in_order and entries * dimension <= _SMALL
    terms = np.bincount(basis.rows).max(initial=0)
    is_filled = entries * dimension <= _MOST_IN_A_PRODUCT and (
        len(basis.values) > _MANY_TERMS * entries or (terms > 1 and dimension <= _CHEAPER * terms)
    )
    places = np.arange(entries).reshape(height, 1, width, taps)
    places = np.moveaxis(places, -1, 1) if channels_last else places
    if is_small or is_filled:
        matrix = np.zeros(basis.shape)
        matrix[basis.rows, basis.columns] = basis.values
        product = torch.from_numpy(matrix[places.ravel()].T.copy()).to(weight)
        nothing = Expansion.of(np.zeros((1, 0), np.int64), np.ones(0), weight)
        return replace(
            nothing, matrix=product, parts=() if is_in_order else (outer, entries // outer)
        )
    (columns, values), order = basis.padded(), places.reshape(outer, 1, -1)
    columns = columns[:, order] + np.arange(weight.shape[1])[:, None] * dimension
    return Expansion.of(columns, np.broadcast_to(values[:, order], columns.shape), weight)


def dense_filter(plan: LayerPlan, weight: Tensor, expand: Expansion, channels_last: bool) -> Tensor:
    """Return the filter [out channels, in channels, *stencil] that torch's convolutions take."""
    entries = expand.of_pairs(weight)
    channels = weight.shape[1] * plan.widths[1]
    if channels_last:
        return entries.view(-1, *plan.stencil, channels).movedim(-1, 1)
    return entries.view(-1, channels, *plan.stencil)
