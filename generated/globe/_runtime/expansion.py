"""Expand free coefficients into the dense tensors that they stand for."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .plan import LayerPlan, Sparse

_SMALL = 2**12
"""Up to this many entries, multiplying by a field pair's basis beats gathering."""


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
    matrix: Tensor | None = None  # for a filter that needs no reordering: a product is faster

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

    def pull_back(self, gradient: Tensor, coefficients: int) -> Tensor:
        """Apply the transpose: map [rows, entries] to [rows, coefficients]."""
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
    shape = -1, plan.target.dimension, 1, plan.source.dimension, plan.taps
    columns, values = plan.basis.padded()
    columns = columns.reshape(shape) + np.arange(weight.shape[1])[:, None, None] * plan.dimension
    values = np.broadcast_to(values.reshape(shape), columns.shape)
    if channels_last:
        columns, values = np.moveaxis(columns, -1, 2), np.moveaxis(values, -1, 2)
    expansion = Expansion.of(columns, values, weight)
    fields_are_outermost = plan.target.dimension == 1 and (plan.taps == 1 or not channels_last)
    entries = plan.basis.shape[0]
    if not (fields_are_outermost or weight.shape[1] == 1) or entries * plan.dimension > _SMALL:
        return expansion
    first_field = np.s_[..., 0, :] if channels_last else np.s_[:, :, 0]
    matrix = np.zeros((plan.dimension, entries))
    for term, factors in zip(columns[first_field], values[first_field], strict=True):
        matrix[term.ravel(), np.arange(entries)] += factors.ravel()
    return replace(expansion, matrix=torch.from_numpy(matrix).to(weight))


def dense_filter(plan: LayerPlan, weight: Tensor, expand: Expansion, channels_last: bool) -> Tensor:
    """Return the filter [out channels, in channels, *stencil] that `conv2d` takes."""
    matrix = expand.matrix
    entries = expand(weight.flatten(1)) if matrix is None else weight @ matrix.to(weight)
    channels = weight.shape[1] * plan.forward.source_dimension
    if channels_last:
        return entries.view(-1, *plan.stencil, channels).permute(0, 3, 1, 2)
    return entries.view(-1, channels, *plan.stencil)
