"""A program's constant tables, on the device."""

from functools import cache
from math import ceil, log2, prod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..plan import Butterfly, Program
from ..windows import Route
from .frames import frame


class Table(NamedTuple):
    """Entry (line, place) of a sample is `lines[line] + places[place]`."""

    lines: Tensor
    places: Tensor
    line_count: int
    line_length: int


class Layout(NamedTuple):
    """A `Frame` on the device. A member of a target's patch is row `origin + offsets[member]`.

    Members are numbered through the program's butterflies, the chunks of 16 fields, and the uses.
    """

    sources: Table
    origins: Table
    cells: Table
    offsets: Tensor
    seams: Tensor | None


class Constants(NamedTuple):
    """What depends on the program alone. A shrink is the power of two that undoes a mix's gain."""

    to_blocks: tuple[Tensor, Tensor]
    to_weights: tuple[Tensor, Tensor]
    first_components: tuple[Tensor, ...]
    patch_shrink: float
    target_shrink: float
    turns: Tensor


# Never evicted: a captured CUDA graph keeps these addresses.
@cache
def layout(program: Program, route: Route, chunks: int, device: torch.device) -> Layout:
    """Tabulate where a sample is staged, and where its patches are."""
    *tables, taps, seams = frame(route)
    cells, dimension = prod(map(len, tables[-1])), program.source_dimension
    offsets = []
    for butterfly in program.patch:
        tap, component = np.divmod(np.ravel(butterfly.uses), dimension)
        planes = np.arange(chunks)[:, None] * dimension + component
        offsets.append(np.ravel(planes * cells + taps[tap]))

    def sent(values: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(values.astype(np.int32)).to(device)

    sources, origins, filled = (Table(sent(a), sent(b), len(a), len(b)) for a, b in tables)
    copies = sent(np.stack(seams)) if seams and len(seams.cells) else None
    return Layout(sources, origins, filled, sent(np.concatenate(offsets)), copies)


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
    shrinks = _shrink(program.patch), _shrink(program.target)
    turns = torch.tensor(program.turns, dtype=torch.float32, device=device)
    return Constants(to_blocks, to_weights, firsts, *shrinks, turns)


def _shrink(butterflies: tuple[Butterfly, ...]) -> float:
    gain = max(sum(map(abs, row)) for butterfly in butterflies for row in butterfly.matrix)
    return 2.0 ** -ceil(log2(gain))
