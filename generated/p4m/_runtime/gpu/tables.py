"""A program's constant tables, on the device."""

from functools import cache
from math import ceil, log2
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..plan import Butterfly, Program
from ..windows import ABSENT, Route, neighbours


class Members(NamedTuple):
    """Member m of the patch of target (line, place) is row `lines[line, m] + places[place, m]`.

    Members are numbered through the program's butterflies and their uses. A row is one component
    of one source node, and a negative row is outside the image.
    """

    lines: Tensor
    places: Tensor
    sample_rows: int


class Constants(NamedTuple):
    """What depends on the program alone. A shrink is the power of two that undoes a mix's gain."""

    to_blocks: tuple[Tensor, Tensor]
    to_weights: tuple[Tensor, Tensor]
    first_components: tuple[Tensor, ...]
    patch_shrink: float
    target_shrink: float


# Never evicted: a captured CUDA graph keeps these addresses.
@cache
def members(program: Program, route: Route, device: torch.device) -> Members:
    """Look up the tap of every member, so that a kernel needs one level of indirection less."""
    table, dimension = neighbours(route), program.source_dimension
    if table.sources * dimension >= -ABSENT:
        raise ValueError(f"Triton expects under 2^30 values in a sample's field, got {route.size}")
    numbers = np.concatenate([np.ravel(butterfly.uses) for butterfly in program.patch])
    taps, components = np.divmod(numbers, dimension)
    lines, places = (
        torch.from_numpy(np.where(term < 0, ABSENT, term * dimension + offset).astype("i4", "C"))
        for term, offset in ((table.lines[:, taps], 0), (table.places[:, taps], components))
    )
    return Members(lines.to(device), places.to(device), table.sources * dimension)


@cache
def constants(program: Program, device: torch.device) -> Constants:
    """Copy a program's coefficients to the device."""
    to_blocks, to_weights = (
        (torch.from_numpy(columns).to(device), torch.from_numpy(values).to(device, torch.float32))
        for columns, values in (
            program.coefficients.padded(),
            program.coefficients.transposed().padded(),
        )
    )
    firsts = tuple(
        torch.tensor([use[0] for use in butterfly.uses], dtype=torch.int32, device=device)
        for butterfly in program.target
    )
    return Constants(to_blocks, to_weights, firsts, _shrink(program.patch), _shrink(program.target))


def _shrink(butterflies: tuple[Butterfly, ...]) -> float:
    gain = max(sum(map(abs, row)) for butterfly in butterflies for row in butterfly.matrix)
    return 2.0 ** -ceil(log2(gain))
