"""Run the form on a GPU. Every sum has a fixed order, and nothing needs atomics."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..graph.gpu_tiles import precision
from ..integers import cdiv, next_power_of_2, round_up
from .form import RADIAL, SOURCE_FRAMES, WEIGHT, Work
from .gpu_kernels import add_rests
from .gpu_tiles import Sizes, sizes_of

_PROGRAMS = 1024
"""Enough to fill an H100 a few times over."""

_SHORTEST_WALK, _LONGEST_WALK = 8, 64
_LEAST_PIECE = 128


class Kernels(NamedTuple):
    """A kernel's generated programs, and how many parts and groups they have. Pairs are by side."""

    sums: tuple[Any, Any]
    frames: tuple[Any, Any]
    radial: Any
    weight: Any
    parts: tuple[int, int]
    groups: int


class _Launcher:
    """Launches again without Triton's inspection of the arguments, on a grid of any size."""

    def __init__(self, kernel: Any, warps: int, *constants: Any) -> None:
        self._kernel, self._constants = kernel, constants
        self._options = {"num_warps": warps, "num_stages": 1}
        self._compiled: Any = None  # which the interpreter leaves so

    def __call__(self, programs: int, *arguments: Any) -> None:
        grid = programs, 1, 1
        if self._compiled is None:
            self._compiled = self._kernel[grid](*arguments, *self._constants, **self._options)
        else:
            self._compiled[grid](*arguments, *self._constants)


class _Passes:
    """The launches for one shape of weight, on one device."""

    def __init__(self, kernels: Kernels, sizes: Sizes) -> None:
        def launcher(kernel: Any) -> _Launcher:
            return _Launcher(kernel, sizes.warps, sizes)

        self._kernels, self._sizes = kernels, sizes
        self._tiles = cdiv(sizes.sources, sizes.fields), cdiv(sizes.targets, sizes.fields)
        self._sums, self._frames = [*map(launcher, kernels.sums)], [*map(launcher, kernels.frames)]
        whole = sizes if sizes.mixes else replace(sizes, step=sizes.slopes)
        self._radial = _Launcher(kernels.radial, sizes.warps, whole)
        self._weight = launcher(kernels.weight)
        self._rests = []
        for pitch in (sizes.source_pitch, sizes.target_pitch):
            tile = min(next_power_of_2(pitch), 512)
            self._rests.append((cdiv(pitch, tile), _Launcher(add_rests, 4, pitch, tile)))

    def run(self, work: Work) -> None:
        sizes, results, count = self._sizes, work.results, len(work.links)
        # A result stands in for a missing operand, and is not read.
        job = *(_aligned(work.like(i)) for i in range(len(results))), *work.links.ends, count
        blocks = cdiv(count, sizes.edges)
        for side in range(2):
            if (out := results[side]) is not None:
                self._sum_at_nodes(job, side, out, *work.links.grouping(side))
            if (out := results[SOURCE_FRAMES + side]) is not None:
                self._frames[side](blocks, *job, out)
        if (out := results[RADIAL]) is not None:
            self._radial(blocks * cdiv(sizes.features, sizes.slopes), *job, out)
        if (out := results[WEIGHT]) is not None:
            self._sum_over_edges(job, out)

    def _sum_at_nodes(
        self, job: tuple[Any, ...], side: int, out: Tensor, order: Tensor, starts: Tensor
    ) -> None:
        count, rows = job[-1], self._sizes.edges
        tiles = self._tiles[side] * self._kernels.parts[side]
        length = min(max(count * tiles // (rows * _PROGRAMS), _SHORTEST_WALK), _LONGEST_WALK)
        pieces = cdiv(count, length)
        rests = out.new_zeros(pieces, *out.shape[1:])  # no part has the summands without slots
        self._sums[side](cdiv(pieces, rows) * tiles, *job, out, rests, order, starts, length)
        if pieces > 1:
            across, add = self._rests[side]
            add(out.shape[0] * across, out, rests, starts, length)

    def _sum_over_edges(self, job: tuple[Any, ...], out: Tensor) -> None:
        count, sizes = job[-1], self._sizes
        tiles = self._kernels.groups * cdiv(sizes.features, sizes.step) * self._tiles[1]
        tiles *= cdiv(sizes.sources, sizes.depth) if sizes.mixes else 1
        length = max(round_up(cdiv(count, cdiv(_PROGRAMS, tiles)), sizes.edges), _LEAST_PIECE)
        pieces = cdiv(count, length)
        sums = out if pieces == 1 else out.new_empty(pieces, *out.shape)
        self._weight(pieces * tiles, *job, sums, length)
        if pieces > 1:
            torch.sum(sums, 0, out=out)


_PASSES: dict[Any, _Passes] = {}


def contract(kernels: Mapping[str, Kernels], work: Work) -> None:
    """Fill the results, which are float32."""
    if not work.kernel.terms:
        return
    weight = work.like(WEIGHT)
    shapes = weight.shape, work.like(SOURCE_FRAMES).shape[1], precision(weight.dtype, weight.device)
    key = work.kernel, weight.device, shapes
    if key not in _PASSES:
        _PASSES[key] = _Passes(kernels[work.kernel.name], sizes_of(work.kernel, *shapes))
    # Triton launches on the current device, whichever holds the tensors.
    with torch.cuda.device_of(weight):
        _PASSES[key].run(work)


def _aligned(x: Tensor) -> Tensor:
    """Kernels are compiled for addresses that 16 divides, which a slice's may not be."""
    return x.clone() if x.data_ptr() % 16 else x
