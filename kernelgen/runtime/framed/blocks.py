"""Weights that mix fields, as dense matrices that give one side's slots from the other's.

They lie end to end: for each block of the kernel and each `run` of radial features, a matrix
[(other slot, field), (radial feature, slot, field)].
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from .plan import Kernel


@lru_cache(maxsize=256)
def _rows(
    kernel: Kernel,
    end: int,
    features: int,
    run: int,
    depth: int,
    like: tuple[torch.dtype, torch.device],
) -> tuple[Tensor, Tensor]:
    """Return, for each row of fields in the matrices, the weight's that it copies, and a sign."""
    weights, sources, targets, values = np.array(kernel.terms).T
    tables = np.zeros((2, *(len(side.slots) for side in kernel.sides)), np.int64)
    tables[:, sources, targets] = weights, values
    places = np.arange(features).reshape(-1, 1, 1, run, 1) * depth + np.arange(depth)[:, None, None]
    rows, signs, left, top = [], [], 0, 0
    for width, height in kernel.blocks:
        block = tables[:, left : left + width, top : top + height]
        numbers, factors = (block if end else block.swapaxes(1, 2))[:, :, None, None]
        both = np.broadcast_arrays(numbers * features * depth + places, factors)
        rows.append(both[0].ravel())
        signs.append(both[1].ravel())
        left, top = left + width, top + height
    with torch.inference_mode(False):
        index, factor = (torch.from_numpy(np.concatenate(each)) for each in (rows, signs))
        return index.to(like[1]), factor.to(like[1], like[0])[:, None]


def expanded(kernel: Kernel, weight: Tensor, end: int, run: int) -> Tensor:
    """Return the matrices that give the source's slots, or the target's if `end` is 1."""
    weight = weight if end else weight.mT
    rows, signs = _rows(
        kernel, end, weight.shape[1], run, weight.shape[2], (weight.dtype, weight.device)
    )
    return weight.flatten(0, 2).index_select(0, rows).mul_(signs).view(-1)


def pull_back(kernel: Kernel, slopes: Tensor, run: int, gradient: Tensor) -> None:
    """Add the derivative by the target's matrices to that by the weight."""
    _, features, depth, fields = gradient.shape
    rows, signs = _rows(kernel, 1, features, run, depth, (gradient.dtype, gradient.device))
    add_rows(gradient.view(-1, fields), rows, slopes.view(-1, fields) * signs)


def add_rows(total: Tensor, places: Tensor, rows: Tensor) -> None:
    """Of torch's two ways, take the one that has a fixed order on this device."""
    if total.is_cpu:
        total.index_add_(0, places, rows)
    else:
        total.index_put_((places,), rows, accumulate=True)
