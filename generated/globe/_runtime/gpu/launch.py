"""Run a contraction on a GPU. No kernel uses atomics, so results repeat exactly."""

from collections.abc import Hashable, Mapping
from math import gcd, prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..contraction import Contraction
from ..integers import cdiv, next_power_of_2, round_up
from ..layouts import allocate, is_channels_last
from . import tables
from .calls import Call
from .frames import frame
from .kernels import combine, fill_seams, stage
from .tilings import Tile, Tiling, multiprocessors

_CHUNK = 16
"""The fields in a staged row, and the nodes in a tile of the spectrum."""

_LEAST_STEPS_IN_A_SPLIT = 16
_STAGE_BYTES = 16384
_ANALYSE_BYTES = 8192
_UNALIGNED_VALUES = 2048
_MOST_COPIED_NODES = 128
_FRAME_TILE = 128
_SEAM_TILE = 64
_COMBINE_TILE = 32
_MOST_ROWS = 2**31 - 2**16
_MOST_SCHEDULES = 1024


class Kernels(NamedTuple):
    """The generated kernels for one butterfly of a program's target.

    `correlate` has a kernel for each butterfly of the patch, or None if they share no irrep.
    """

    convolve: Any
    analyse: Any
    correlate: tuple[Any, ...]


class Launcher:
    """Fills contractions with one tiling, and works out the launches once for each shape."""

    def __init__(
        self, kernels: Mapping[str, tuple[Kernels, ...]], tiling: Tiling, precision: str
    ) -> None:
        self._kernels, self._tiling, self._precision = kernels, tiling, precision
        self._schedules: dict[Hashable, _Schedule] = {}

    def __call__(self, work: Contraction) -> None:
        """Fill the contraction's outputs."""
        if not work.source.numel():
            for total in (work.weight_gradient, work.source_sum):
                if total is not None:
                    total.zero_()
            return
        result = work.result
        if result is not None and _has_narrow_stores(result):
            wide = allocate(result, result.shape[1], result.shape[2:], channels_last=True)
            self._run(work._replace(result=wide))
            result.copy_(wide)
        else:
            self._run(work)

    def _run(self, work: Contraction) -> None:
        device = work.source.get_device()
        key = device, *work[:2], *map(_signature, work[2:])
        if (schedule := self._schedules.get(key)) is None:
            if len(self._schedules) >= _MOST_SCHEDULES:
                self._schedules.clear()
            setting = _Setting(self._kernels[work.program.name], self._precision, work)
            schedule = self._schedules[key] = _Schedule(setting, self._tiling, work)
        # Triton launches on the current device, whichever holds the tensors.
        with torch.cuda.device(device):
            schedule.run(work)


def _signature(x: Tensor | None) -> Hashable:
    """Return all that Triton specialises a kernel on."""
    return None if x is None else (x.shape, x.stride(), x.dtype, x.data_ptr() % 16)


def _has_narrow_stores(result: Tensor) -> bool:
    """Tell whether planes are unaligned: scalar stores are slow, and spill."""
    return result.stride(1) % 16 != 0 and not is_channels_last(result)


def _copied_nodes(x: Tensor, components: int, size: int) -> int:
    """Return the nodes in a tile of this many bytes. Scalar loads need a smaller one."""
    pitch = x.stride(-1) if is_channels_last(x) else x.stride(1)
    is_aligned = pitch % 16 == 0 and x.data_ptr() % 16 == 0
    values = size // x.itemsize if is_aligned else _UNALIGNED_VALUES
    return min(max(values // (_CHUNK * components), _CHUNK), _MOST_COPIED_NODES)


def _image(x: Tensor) -> tuple[int, int]:
    """Return the nodes in a batch and in a sample."""
    sample_nodes = x.shape[2:].numel()
    return len(x) * sample_nodes, sample_nodes


class _Setting:
    """What the launches of one contraction share."""

    def __init__(self, kernels: tuple[Kernels, ...], precision: str, work: Contraction) -> None:
        program, source = work.program, work.source
        self.targets, self.sources = work.weight.shape[:2]
        self.chunks = cdiv(self.sources, _CHUNK)
        self.entries = program.coefficients.shape[0]
        self.cells = prod(map(len, frame(work.route).cells))
        self.rows = len(source) * self.chunks * program.source_dimension * self.cells
        if self.rows > _MOST_ROWS:
            raise ValueError(
                "Triton expects under 2^35 values in a padded batch, with its fields rounded up "
                f"to a multiple of 16, got {list(source.shape)}. Split the batch."
            )
        self.layout = tables.layout(program, work.route, self.chunks, source.device)
        self.nodes = len(source) * prod(self.layout.origins[2:])
        self.constants = constants = tables.constants(program, source.device)
        self.pieces = list(zip(kernels, program.target, constants.first_components, strict=True))
        self.precision = precision
        narrow_range = source.dtype == torch.float16
        self.target_shrink = constants.target_shrink if narrow_range else 1
        self.options = {
            "CHUNKS": self.chunks,
            "SHRINK": constants.patch_shrink if narrow_range else 1,
            "PRECISION": precision,
        }

    def combination(
        self, to_blocks: bool, source: tuple[int, ...], out: tuple[int, ...], size: tuple[int, int]
    ) -> Call:
        """Return the call between weights and blocks, given the strides and the size to fill."""
        matrix = self.constants.to_blocks if to_blocks else self.constants.to_weights
        terms, entries = matrix[0].shape
        grid = (cdiv(entries, _COMBINE_TILE) * cdiv(prod(size), _COMBINE_TILE),)
        sizes = source, out, (self.targets, self.sources), *size, entries, terms
        precision = self.precision if to_blocks else "ieee"
        return Call(combine, grid, *matrix, *sizes, to_blocks, precision, _COMBINE_TILE)


class _Schedule:
    """Stages the source as rows once, for both of the kernels that gather from it."""

    def __init__(self, setting: _Setting, tiling: Tiling, work: Contraction) -> None:
        accumulators = max(len(butterfly.slots) for butterfly in work.program.target)
        convolve, correlate = (tile.fitted(setting.targets, accumulators) for tile in tiling)
        source, dimension = work.source, work.program.source_dimension
        self._rows = setting.rows * _CHUNK
        self._origins = round_up(setting.nodes, convolve.height)
        components = gcd(dimension, 8)
        nodes = _copied_nodes(source, components, _STAGE_BYTES)
        image, cells = _image(source), len(source) * setting.cells
        self._sums = cdiv(image[0], nodes), source.shape[1]
        framers = cdiv(max(cells, self._origins), _FRAME_TILE)
        self._stage = Call(
            stage,
            (framers + self._sums[0] * setting.chunks * dimension // components,),
            *map(tuple, setting.layout[:3]),
            *(*image, setting.nodes, self._origins, cells, setting.cells, framers),
            *(is_channels_last(source), setting.sources, dimension, nodes, components, _FRAME_TILE),
            num_warps=8,
        )
        self._seams = None
        if (seams := setting.layout.seams) is not None:
            grid = (cdiv(seams.shape[1], _SEAM_TILE) * len(source) * setting.chunks * dimension,)
            sizes = seams.shape[1], setting.cells, dimension, _SEAM_TILE
            self._seams = Call(fill_seams, grid, seams, setting.constants.turns, *sizes)
        self._passes: list[_Correlation | _Convolution] = []
        # In this order, because the spectrum borrows the result's memory.
        if work.cotangent is not None:
            self._passes.append(_Correlation(setting, correlate, work))
        if work.result is not None:
            self._passes.append(_Convolution(setting, convolve, work))

    def run(self, work: Contraction) -> None:
        source, total = work.source, work.source_sum
        rows = source.new_empty(self._rows)
        origins = source.new_empty(self._origins, dtype=torch.int32)
        sums = None if total is None else total.new_empty(self._sums)
        self._stage(rows, origins, source, sums)
        if self._seams:
            self._seams(rows)
        if sums is not None:
            torch.sum(sums, 0, out=total)
            del sums
        for run in self._passes:
            run(work, rows, origins)


class _Convolution:
    """Turns the weights into blocks, and applies them."""

    def __init__(self, setting: _Setting, tile: Tile, work: Contraction) -> None:
        assert work.result is not None
        # Padding the fields to whole tiles keeps masks out of the inner loops.
        width = round_up(setting.targets, tile.targets)
        pitch = width * _CHUNK
        self._blocks = setting.chunks * setting.entries * pitch
        self._combine = setting.combination(
            True,
            work.weight.permute(2, 0, 1).stride(),
            (pitch, _CHUNK, setting.entries * pitch),
            (width, setting.chunks * _CHUNK),
        )
        tiles = cdiv(setting.nodes, tile.height) * (width // tile.targets)
        self._calls = [
            Call(
                kernels.convolve,
                (tiles, len(butterfly.uses)),
                *(setting.layout.offsets, firsts, 0 if work.bias is None else setting.targets),
                *(*_image(work.result), is_channels_last(work.result), setting.targets),
                **setting.options,
                **tile.arguments(),
            )
            for kernels, butterfly, firsts in setting.pieces
        ]

    def __call__(self, work: Contraction, rows: Tensor, origins: Tensor) -> None:
        blocks = rows.new_empty(self._blocks)
        self._combine(work.weight, blocks)
        bias = work.weight if work.bias is None else work.bias
        for call in self._calls:
            call(rows, origins, blocks, bias, work.result)


class _Correlation:
    """Sums patch times cotangent over splits of the nodes, then over the splits in order."""

    def __init__(self, setting: _Setting, tile: Tile, work: Contraction) -> None:
        program, cotangent, gradient = work.program, work.cotangent, work.weight_gradient
        assert cotangent is not None
        assert gradient is not None
        width, steps = round_up(setting.targets, tile.targets), cdiv(setting.nodes, _CHUNK)
        self._spectrum = steps * program.target_dimension * width * _CHUNK
        self._calls, self._analyses = [], []
        tiles = [
            cdiv(len(patch.uses) * setting.chunks * _CHUNK, tile.height) * (width // tile.targets)
            for patch in program.patch
        ]
        # One wave of programs, each of which runs for as long as the others.
        splits = max(multiprocessors(cotangent.device) * tile.residents // max(tiles), 1)
        split_steps = max(cdiv(steps, splits), _LEAST_STEPS_IN_A_SPLIT)
        self._sums = cdiv(steps, split_steps), setting.entries, width, setting.chunks * _CHUNK
        for kernels, target, firsts in setting.pieces:
            if kernels.analyse is None:
                continue
            nodes = _copied_nodes(cotangent, next_power_of_2(len(target.uses[0])), _ANALYSE_BYTES)
            self._analyses.append(
                Call(
                    kernels.analyse,
                    (cdiv(setting.nodes, nodes) * (width // _CHUNK), len(target.uses)),
                    *(firsts, *_image(cotangent), is_channels_last(cotangent), setting.targets),
                    *(width, setting.target_shrink, setting.precision, nodes),
                )
            )
            self._calls += [
                Call(
                    kernel,
                    (count, self._sums[0], len(target.uses)),
                    *(setting.layout.offsets, firsts, steps, split_steps, width),
                    TARGET_SHRINK=setting.target_shrink,
                    **setting.options,
                    **tile.arguments(),
                )
                for kernel, count in zip(kernels.correlate, tiles, strict=True)
                if kernel is not None
            ]
        self._combine = setting.combination(
            False,
            (prod(self._sums[2:]), self._sums[3], 1),
            gradient.permute(2, 0, 1).stride(),
            (setting.targets, setting.sources),
        )

    def __call__(self, work: Contraction, rows: Tensor, origins: Tensor) -> None:
        result = work.result
        if result is not None and result.numel() >= self._spectrum:
            spectrum = result
        else:
            spectrum = rows.new_empty(self._spectrum)
        for analyse in self._analyses:
            analyse(spectrum, work.cotangent)
        sums = rows.new_empty(self._sums, dtype=torch.float32)
        for call in self._calls:
            call(rows, origins, spectrum, sums)
        self._combine(sums.sum(0) if self._sums[0] > 1 else sums, work.weight_gradient)
