"""Weights that mix fields, as one dense matrix for each block of a kernel and radial feature."""

from functools import lru_cache

import torch
from torch import Tensor

from .plan import Kernel


@lru_cache(maxsize=256)
def _tables(
    kernel: Kernel, dtype: torch.dtype, device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    """Return, for each block, its weights and their basis [weight, source slot, target slot]."""
    tables, left, top = [], 0, 0
    with torch.inference_mode(False):
        for width, height in kernel.blocks:
            terms = [term for term in kernel.terms if left <= term.source < left + width]
            weights = sorted({term.weight for term in terms})
            basis = torch.zeros(len(weights), width, height, dtype=dtype, device="cpu")
            for weight, source, target, value in terms:
                basis[weights.index(weight), source - left, target - top] = value
            tables.append((torch.tensor(weights, device=device), basis.to(device)))
            left, top = left + width, top + height
    return tables


def expanded(kernel: Kernel, weight: Tensor) -> list[Tensor]:
    """Return [radial feature, source slot and field, target slot and field] for each block."""
    return [
        torch.einsum("wst,wrio->rsito", basis, weight[weights]).flatten(3).flatten(1, 2)
        for weights, basis in _tables(kernel, weight.dtype, weight.device)
    ]


def pull_back(kernel: Kernel, blocks: list[Tensor], gradient: Tensor) -> None:
    """Add the blocks' gradients to the weight's."""
    tables = _tables(kernel, gradient.dtype, gradient.device)
    for block, (weights, basis) in zip(blocks, tables, strict=True):
        parts = block.view(len(block), basis.shape[1], -1, basis.shape[2], gradient.shape[3])
        gradient[weights] += torch.einsum("wst,rsito->wrio", basis, parts)
