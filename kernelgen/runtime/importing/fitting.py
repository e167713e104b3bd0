"""Apply sparse matrices along an axis, and find coefficients in a sparse basis."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from ..plan import Sparse

_CONVERGED = 1e-28
"""The share of its first squared residual at which a solve has reached float64's rounding."""


def along(matrix: Sparse) -> Callable[[Tensor, int], Tensor]:
    """Return the function that multiplies a tensor by a matrix along one axis."""
    columns, values = map(torch.from_numpy, matrix.padded())

    def product(x: Tensor, axis: int) -> Tensor:
        shape = -1, *[1] * (x.dim() - 1 - axis % x.dim())
        terms: Iterator[Tensor] = (
            x.index_select(axis, places) * factors.view(shape)
            for places, factors in zip(columns.to(x.device), values.to(x), strict=True)
        )
        return reduce(torch.add, terms)

    return product


def least_squares(basis: Sparse, targets: Tensor) -> tuple[Tensor, float]:
    """Fit [..., entries]. Also return the greatest misfit, as a share of the greatest entry.

    Conjugate gradients take one step where no two columns share an entry, as for regular fields.
    """
    expand, project = along(basis), along(basis.transposed())
    wanted = targets.flatten(0, -2).T.contiguous()
    squares = np.bincount(basis.columns, np.square(basis.values), basis.shape[1])
    diagonal = torch.from_numpy(squares)[:, None]
    residual = project(wanted, 0)
    solution, direction = torch.zeros_like(residual), residual / diagonal
    first = size = (residual * direction).sum()
    for _ in range(4 * basis.shape[1]):
        if size <= _CONVERGED * first:
            break
        image = project(expand(direction, 0), 0)
        step = size / (direction * image).sum()
        solution, residual = solution + step * direction, residual - step * image
        before, size = size, (residual.square() / diagonal).sum()
        direction = residual / diagonal + size / before * direction
    misfit = (expand(solution, 0) - wanted).abs().max() / (wanted.abs().max() or 1)
    return solution.T.reshape(*targets.shape[:-1], -1), float(misfit)
