"""The form's derivatives in plain torch, for a chunk of the edges at a time."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .blocks import add_rows, expanded, pull_back
from .form import RADIAL, SOURCE_FRAMES, WEIGHT, Work
from .plan import Kernel, Side

_VALUES_IN_A_CHUNK = {"cpu": 2**20}
_VALUES_ON_OTHER_DEVICES = 2**26


def contract(work: Work) -> None:
    """Fill the results."""
    kernel, weight, radial = work.kernel, work.like(WEIGHT), work.like(RADIAL)
    middle = (_Mixing if weight.dim() == 4 else _EachField)(work)
    widest = max(len(kernel.terms), *(side.dimension for side in kernel.sides))
    values = widest * max(weight.shape[2:]) * (radial.shape[1] if weight.dim() == 4 else 1)
    step = max(_VALUES_IN_A_CHUNK.get(weight.device.type, _VALUES_ON_OTHER_DEVICES) // values, 256)
    with torch.autocast(weight.device.type, enabled=False):
        for start in range(0, len(work.links), step):
            _chunk(work, middle, slice(start, start + step))
        middle.finish()


def _chunk(work: Work, middle: "_EachField", edges: slice) -> None:
    sides, results = work.kernel.sides, work.results
    nodes = [ends[edges] for ends in work.links.ends]
    rows: list[Any] = [
        x if x is None else x[at] for x, at in zip(work.operands, nodes, strict=False)
    ]
    frames: list[Any] = [x if x is None else x[edges] for x in work.operands[2:4]]
    turned: list[Any] = [
        None if x is None or table is None else _turned(side, table, x)
        for side, table, x in zip(sides, frames, rows, strict=True)
    ]
    for end, side in enumerate(sides):
        total, slopes = results[end], results[SOURCE_FRAMES + end]
        if total is None and slopes is None:
            continue
        slots = middle.mixed(end, turned[1 - end], edges)
        mixed = slots.new_zeros(len(slots), side.dimension, slots.shape[2])
        mixed[:, list(side.slots)] = slots
        if slopes is not None:
            for span, matrices in zip(side.spans, _matrices(side, slopes[edges]), strict=True):
                matrices += mixed[:, span] @ rows[end][:, span].mT
        if total is not None:
            add_rows(total, nodes[end], _multiplied(side, frames[end], mixed, transposed=True))
    if results[WEIGHT] is not None or results[RADIAL] is not None:
        middle.correlate(turned, edges)


def _matrices(side: Side, frames: Tensor) -> list[Tensor]:
    firsts = [(side.column(irrep), irrep.size) for irrep in side.irreps]
    return [frames[:, first : first + size**2].unflatten(1, (size, size)) for first, size in firsts]


def _multiplied(side: Side, frames: Tensor, x: Tensor, transposed: bool) -> Tensor:
    parts = [
        (matrices.mT if transposed else matrices) @ x[:, span]
        for span, matrices in zip(side.spans, _matrices(side, frames), strict=True)
    ]
    return torch.cat(parts, 1)


def _turned(side: Side, frames: Tensor, x: Tensor) -> Tensor:
    return _multiplied(side, frames, x, transposed=False)[:, list(side.slots)]


@lru_cache(maxsize=256)
def _terms(kernel: Kernel, dtype: torch.dtype, on: torch.device) -> list[tuple[Tensor, Tensor]]:
    """For each side's slots and for the weights: each term's, and the matrix that sums terms."""
    weights, sources, targets, values = zip(*kernel.terms, strict=True)
    with torch.inference_mode(False):
        indices = [torch.tensor(index, device=on) for index in (sources, targets, weights)]
        factors = torch.tensor(values, dtype=dtype, device=on)
        return [(index, torch.nn.functional.one_hot(index).T * factors) for index in indices]


class _EachField:
    """The kernel's part in the form, where each field has its own weights."""

    def __init__(self, work: Work) -> None:
        self._work, self._weight, self._radial = work, work.like(WEIGHT), work.like(RADIAL)
        self._terms = _terms(work.kernel, self._weight.dtype, self._weight.device)

    def mixed(self, end: int, other: Tensor, edges: slice) -> Tensor:
        """Return one side's slots, from the other's."""
        weights = torch.einsum("er,wrc->ewc", self._radial[edges], self._weight)
        terms = weights[:, self._terms[2][0]] * other[:, self._terms[1 - end][0]]
        return self._terms[end][1] @ terms

    def correlate(self, turned: Sequence[Tensor], edges: slice) -> None:
        """Add to the results of the weight and the radial features."""
        (sources, _), (targets, _), (_, sums) = self._terms
        slopes = sums @ (turned[0][:, sources] * turned[1][:, targets])
        if (weight := self._work.results[WEIGHT]) is not None:
            weight += torch.einsum("er,ewc->wrc", self._radial[edges], slopes)
        if (radial := self._work.results[RADIAL]) is not None:
            radial[edges] = torch.einsum("wrc,ewc->er", self._weight, slopes)

    def finish(self) -> None:
        """Complete the results."""


class _Mixing(_EachField):
    """The same, where the weights mix fields."""

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        kernel, features = work.kernel, self._radial.shape[1]
        self._sizes = [
            [block[end] * self._weight.shape[2 + end] for block in kernel.blocks]
            for end in range(2)
        ]
        self._matrices = [expanded(kernel, self._weight, end, features) for end in range(2)]
        self._slopes = torch.zeros_like(self._matrices[1])

    def _blocks(self, end: int, matrices: Tensor) -> list[Tensor]:
        depths, sizes, features = self._sizes[1 - end], self._sizes[end], self._radial.shape[1]
        parts = matrices.split([d * features * s for d, s in zip(depths, sizes, strict=True)])
        return [part.view(depth, features, -1) for part, depth in zip(parts, depths, strict=True)]

    def _products(self, end: int, other: Tensor) -> Tensor:
        """Return one side's [edges, radial feature, slot and field], from the other's slots."""
        parts = other.flatten(1).split(self._sizes[1 - end], 1)
        blocks = self._blocks(end, self._matrices[end])
        return torch.cat([torch.tensordot(*pair, 1) for pair in zip(parts, blocks, strict=True)], 2)

    def mixed(self, end: int, other: Tensor, edges: slice) -> Tensor:
        slots = self._radial[edges, None] @ self._products(end, other)
        return slots.view(len(slots), -1, self._weight.shape[2 + end])

    def correlate(self, turned: Sequence[Tensor], edges: slice) -> None:
        if (radial := self._work.results[RADIAL]) is not None:
            radial[edges] = (self._products(1, turned[0]) @ turned[1].flatten(1)[..., None])[..., 0]
        if self._work.results[WEIGHT] is not None:
            parts = (turned[end].flatten(1).split(self._sizes[end], 1) for end in range(2))
            for slopes, source, target in zip(self._blocks(1, self._slopes), *parts, strict=True):
                slopes += torch.tensordot(
                    source.T, self._radial[edges, :, None] * target[:, None], 1
                )

    def finish(self) -> None:
        if (weight := self._work.results[WEIGHT]) is not None:
            pull_back(self._work.kernel, self._slopes, self._radial.shape[1], weight)
