"""A layer as blocks on each vertex's fan, read towards the targets or towards the sources."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..framed.plan import FramedPlan, Irrep

Entries = NDArray[np.int64]
"""A block's [components in, components out, (weight, sign)]."""


class Fans(NamedTuple):
    """The records of `cpu_kernels.Job`.

    The matrices are `signs` times some `rows` of the weights [dimension * fields in, fields out].
    """

    slots: Tensor
    waves: Tensor
    blocks: Tensor
    rows: Tensor
    signs: Tensor


@lru_cache(maxsize=256)
def fans_of(plan: FramedPlan, end: int, fields_in: int, fields_out: int) -> Fans:
    """Tabulate the way to the sources (0) or to the targets (1)."""
    given, wanted = plan.kernel.sides[1 - end], plan.kernel.sides[end]
    places = [
        (irrep, span.start, row)
        for irrep, span in zip(given.irreps, given.spans, strict=True)
        for row in range(irrep.size)
    ]
    # Under O2, just the odd slots reach odd components, so they can bear those components' sign.
    slots = [
        (first, i.size, given.column(i) + 2 * row, plan.space.has_mirrors and (i.is_pseudo or row))
        for i, first, row in (places[at] for at in given.slots)
    ]
    columns = {column for irrep in wanted.irreps for column in _columns(plan, irrep)}
    waves, blocks, rows, signs, size = sorted(columns), [], [], [], 0
    for summand, (irrep, span) in enumerate(zip(wanted.irreps, wanted.spans, strict=True)):
        fan = given.dimension + waves.index(_columns(plan, irrep)[0]) * len(slots)
        for first, entries in [(fan, _around(plan, end, span)), *_own(plan, end, summand)]:
            depth, width = len(entries) * fields_in, irrep.size * fields_out
            blocks.append((first * fields_in, depth, span.start * fields_out, width, size))
            size += depth * width
            rows.append(entries[:, None, :, 0] * fields_in + np.arange(fields_in)[:, None])
            signs.append(np.broadcast_to(entries[:, None, :, 1], rows[-1].shape))
    flat = (np.concatenate(parts, None) for parts in (rows, signs))
    with torch.inference_mode(False):
        return Fans(
            *(torch.from_numpy(np.array(x, np.int64)) for x in (slots, waves, blocks, *flat))
        )


def _columns(plan: FramedPlan, irrep: Irrep) -> range:
    first = plan.kernel.source.column(irrep) if irrep.degree else 0
    return range(first, first + irrep.size)


def _around(plan: FramedPlan, end: int, span: slice) -> Entries:
    sides, size = plan.kernel.sides, span.stop - span.start
    entries = np.zeros((size, len(sides[1 - end].slots), size, 2), np.int64)
    for term in plan.kernel.terms:
        ends, weight = (term.source, term.target), len(plan.own) + term.weight
        row, at = sides[end].slots[ends[end]] - span.start, entries[:, ends[1 - end]]
        if row == 0:
            at[range(size), range(size)] = weight, term.value
        elif row == 1 and size == 2:  # the edge's second axis is a quarter turn further
            at[0, 1], at[1, 0] = (weight, term.value), (weight, -term.value)
    return entries.reshape(-1, size, 2)


def _own(plan: FramedPlan, end: int, summand: int) -> Iterator[tuple[int, Entries]]:
    found: dict[int, Entries] = {}
    for weight, (pair, matrix) in enumerate(plan.own):
        if pair[end] == summand:
            signs = np.array(matrix, np.int64).T if end else np.array(matrix, np.int64)
            first = plan.kernel.sides[1 - end].spans[pair[1 - end]].start
            found[first] = found.get(first, 0) + np.stack([weight * abs(signs), signs], 2)
    yield from found.items()
