"""Run a contraction on a GPU. No kernel uses atomics, so results repeat exactly."""

from collections.abc import Mapping
from math import gcd
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..contraction import Contraction
from ..integers import cdiv, next_power_of_2, round_up
from ..layouts import allocate, is_channels_last
from . import tables
from .kernels import combine, stage
from .tilings import Tiling, precision

_PROGRAMS_TO_FILL = 256
_LEAST_NODES_IN_A_SPLIT = 256
_COPY_TILE = 2048
_COMBINE_TILE = 32
_MOST_NODES = 2**31 - 2**16


class Kernels(NamedTuple):
    """The generated kernels for one butterfly of a program's target.

    `correlate` has a kernel for each butterfly of the patch, or None if they share no irrep.
    """

    convolve: Any
    analyse: Any
    correlate: tuple[Any, ...]


def contract(kernels: Mapping[str, tuple[Kernels, ...]], tiling: Tiling, work: Contraction) -> None:
    """Fill the contraction's outputs. Weights and bias are float32."""
    if len(work.source) == 0:
        if work.weight_gradient is not None:
            work.weight_gradient.zero_()
        return
    # Triton launches on the current device, whichever holds the tensors.
    with torch.cuda.device_of(work.source):
        launch = _Launch(kernels[work.program.name], tiling, work)
        if work.result is not None:
            result = _with_wide_stores(work.result)
            launch.convolve(result)
            if result is not work.result:
                work.result.copy_(result)
        if work.cotangent is not None and work.weight_gradient is not None:
            launch.correlate(work.cotangent, work.weight_gradient)


def _with_wide_stores(result: Tensor) -> Tensor:
    """Go through channels last if planes are unaligned: scalar stores are slow, and spill."""
    if is_channels_last(result) or result.shape[2:].numel() % 16 == 0:
        return result
    return allocate(result, result.shape[1], result.shape[2:], channels_last=True)


def _image_arguments(x: Tensor) -> tuple[int, ...]:
    """Return (nodes, nodes in a sample, whether channels are last)."""
    sample_nodes = x.shape[2:].numel()
    if len(x) * sample_nodes > _MOST_NODES:
        raise ValueError(f"Triton expects under 2^31 pixels in a batch, got {list(x.shape)}")
    return len(x) * sample_nodes, sample_nodes, is_channels_last(x)


class _Launch:
    """Stages the source as rows once, for both of the kernels that gather from it."""

    def __init__(self, kernels: tuple[Kernels, ...], tiling: Tiling, work: Contraction) -> None:
        program, source = work.program, work.source
        self._work = work
        self._fields = targets, sources = work.weight.shape[0], work.weight.shape[1]
        self._tiling = Tiling(*(tile.fitted(targets, sources) for tile in tiling))
        # Padding the fields to whole tiles keeps masks out of the inner loops.
        self._widths = (
            max(round_up(targets, tile.targets) for tile in self._tiling),
            max(round_up(sources, tile.sources) for tile in self._tiling),
        )
        self._constants = constants = tables.constants(program, source.device)
        self._pieces = list(zip(kernels, program.target, constants.first_components, strict=True))
        self._precision = precision(source.dtype)
        narrow_range = source.dtype == torch.float16
        self._target_shrink = constants.target_shrink if narrow_range else 1
        self._options = {
            "TARGET_WIDTH": self._widths[0],
            "SOURCE_WIDTH": self._widths[1],
            "SHRINK": constants.patch_shrink if narrow_range else 1,
            "PRECISION": self._precision,
        }
        lines, places, sample_rows = tables.members(program, work.route, source.device)
        sample_size = sample_rows * self._widths[1]
        self._patch = self._stage(), lines, places, len(lines), len(places), sample_size

    def _stage(self) -> Tensor:
        source, dimension = self._work.source, self._work.program.source_dimension
        image, width = _image_arguments(source), self._widths[1]
        rows = source.new_empty(image[0], dimension, width)
        components = gcd(dimension, 8)
        nodes, levels = _COPY_TILE // (16 * components), components.bit_length() - 1
        grid = cdiv(image[0], nodes) * (width // 16), dimension // components
        stage[grid](rows, source, *image, self._fields[1], width, dimension, nodes, levels)
        return rows

    def _combine(
        self, matrix: tuple[Tensor, Tensor], source: Tensor, out: Tensor, rounding: str
    ) -> None:
        entries, height, width = out.shape
        grid = (cdiv(entries, _COMBINE_TILE) * cdiv(height * width, _COMBINE_TILE),)
        sizes = *self._fields, height, width, entries, len(matrix[0])
        combine[grid](
            source, out, *matrix, *source.stride(), *out.stride(), *sizes, rounding, _COMBINE_TILE
        )

    def convolve(self, result: Tensor) -> None:
        """Turn the weights into blocks, and apply them."""
        work, tile = self._work, self._tiling.convolve
        blocks = work.source.new_empty(work.program.coefficients.shape[0], *self._widths)
        weight = work.weight.permute(2, 0, 1)
        self._combine(self._constants.to_blocks, weight, blocks, self._precision)
        image = _image_arguments(result)
        bias = (work.weight, 0) if work.bias is None else (work.bias, self._fields[0])
        tiles = cdiv(image[0], tile.nodes) * cdiv(self._fields[0], tile.targets)
        for kernels, butterfly, firsts in self._pieces:
            kernels.convolve[tiles, len(butterfly.uses)](
                *self._patch,
                blocks,
                *bias,
                firsts,
                result,
                *image,
                FIELDS=self._fields[0],
                **self._options,
                **tile.arguments(),
            )

    def correlate(self, cotangent: Tensor, weight_gradient: Tensor) -> None:
        """Sum patch times cotangent over splits of the nodes, then over the splits in order."""
        program, tile = self._work.program, self._tiling.correlate
        spectrum = self._analyse(cotangent)
        nodes = len(spectrum)
        tiles = cdiv(self._widths[0], tile.targets) * cdiv(self._widths[1], tile.sources)
        programs = tiles * sum(len(butterfly.uses) for butterfly in program.patch)
        splits = min(cdiv(_PROGRAMS_TO_FILL, programs), cdiv(nodes, _LEAST_NODES_IN_A_SPLIT))
        steps = cdiv(nodes, splits * tile.nodes)
        shape = cdiv(nodes, steps * tile.nodes), program.coefficients.shape[0], *self._widths
        sums = cotangent.new_empty(shape, dtype=torch.float32)
        for kernels, target, firsts in self._pieces:
            for kernel, patch in zip(kernels.correlate, program.patch, strict=True):
                if kernel is not None:
                    kernel[tiles * len(patch.uses), len(sums), len(target.uses)](
                        *self._patch,
                        spectrum,
                        firsts,
                        sums,
                        nodes,
                        steps,
                        TARGET_SHRINK=self._target_shrink,
                        **self._options,
                        **tile.arguments(),
                    )
        total = sums.sum(0) if len(sums) > 1 else sums[0]
        self._combine(self._constants.to_weights, total, weight_gradient.permute(2, 0, 1), "ieee")

    def _analyse(self, cotangent: Tensor) -> Tensor:
        """Return the cotangent in the irrep basis, as rows [node, slot, field]."""
        image, width = _image_arguments(cotangent), self._widths[0]
        spectrum = cotangent.new_empty(image[0], self._work.program.target_dimension, width)
        for kernels, butterfly, firsts in self._pieces:
            if kernels.analyse is not None:
                nodes = max(_COPY_TILE // (16 * next_power_of_2(len(butterfly.uses[0]))), 1)
                kernels.analyse[cdiv(image[0], nodes) * (width // 16), len(butterfly.uses)](
                    spectrum,
                    firsts,
                    cotangent,
                    *image,
                    FIELDS=self._fields[0],
                    TARGET_WIDTH=width,
                    SHRINK=self._target_shrink,
                    PRECISION=self._precision,
                    NODES=nodes,
                )
        return spectrum
