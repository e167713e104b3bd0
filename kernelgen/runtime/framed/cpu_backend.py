"""Run the form on the CPU: lay out a job for the compiled loop."""

from array import array
from collections.abc import Mapping
from functools import partial
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cpu.jit import worker_address
from ..cpu.machine import VECTOR_BYTES
from ..cpu.threads import run_workers
from ..integers import cdiv, round_up
from .arithmetic import Arithmetic
from .blocks import expanded, pull_back
from .cpu_kernels import End, Job, Places, run_edges
from .cpu_stages import stage_address
from .form import RADIAL, SOURCE_FRAMES, WEIGHT, Work, X, Y

_LINE = 16
"""Scalars in a cache line or more. Any width that is a multiple of it fills whole tiles of rows."""

_LEAST_FIELDS = 8
"""A product takes whole tiles of up to this many rows."""

_SPARE_WIDTH = 512
_EDGES_FOR_A_WORKER = 128
_TILES = [16, 32]
"""Edges, by whether the weights mix fields: those are worth reading less often."""


def contract(kernels: Mapping[str, Arithmetic], work: Work) -> None:
    """Fill the results. Fields that do not fill whole registers are padded with zeros."""
    weight = work.like(WEIGHT)
    lanes = whole = VECTOR_BYTES // weight.itemsize
    # Mixing costs the square of the padding, so few fields take half registers, in pairs.
    if weight.dim() == 4 and whole > _LEAST_FIELDS and max(weight.shape[2:]) <= 3 * _LEAST_FIELDS:
        lanes = _LEAST_FIELDS
    features = -weight.shape[1] % (whole // lanes)
    fields = [-size % max(lanes, _LEAST_FIELDS) for size in weight.shape[2:]]
    if not (features or any(fields)):
        return _Pass(kernels[work.kernel.name], work, lanes).run()
    pads = {X: [0, fields[0]], Y: [0, fields[-1]], RADIAL: [0, features]}
    pads[WEIGHT] = [side for extra in (*fields[::-1], features) for side in (0, extra)]
    operands, results = (
        [
            x if x is None or not any(pads.get(i, ())) else F.pad(x, pads[i])
            for i, x in enumerate(tensors)
        ]
        for tensors in (work.operands, work.results)
    )
    _Pass(kernels[work.kernel.name], work._replace(operands=operands, results=results), lanes).run()
    for result, padded in zip(work.results, results, strict=True):
        if result is not None and padded is not None and result is not padded:
            result.copy_(padded[tuple(map(slice, result.shape))])


def _odd_lines(size: int) -> int:
    return (cdiv(size, _LINE) | 1) * _LINE


def _address(x: Tensor | None) -> int:
    return 0 if x is None else x.data_ptr()


class _Pass:
    """One pass over the edges. It holds every tensor whose address it gives out."""

    def __init__(self, arithmetic: Arithmetic, work: Work, lanes: int) -> None:
        self._stage = partial(stage_address, dtype=work.like(WEIGHT).dtype, lanes=lanes)
        self._arithmetic, self._work, self._weight = arithmetic, work, work.like(WEIGHT)
        self._size = _LINE  # no place is 0
        self._kept: list[Tensor] = []
        wanted = [result is not None for result in work.results]
        self._mixes = self._weight.dim() == 4
        self._tile = _TILES[self._mixes]
        self._correlates = wanted[WEIGHT] or wanted[RADIAL]
        self._is_mixed = [wanted[end] or wanted[SOURCE_FRAMES + end] for end in range(2)]
        if self._mixes and wanted[RADIAL] and not any(self._is_mixed):
            self._is_mixed[0] = True
        self._records = self._block_records() if self._mixes else []
        self._widest = max((max(r[1], r[3]) for r in self._records), default=1)
        features, step = self._weight.shape[1], VECTOR_BYTES // self._weight.itemsize // lanes
        runs = range(step, max(_SPARE_WIDTH // self._widest, step) + 1, step)
        self._run = max(run for run in runs if features % run == 0) if self._mixes else 0

    def run(self) -> None:
        work, weight, radial = self._work, self._weight, self._work.like(RADIAL)
        features, ends = radial.shape[1], (self._end(0), self._end(1))
        order, starts = work.links.grouping(0 if work.results[X] is not None else 1)
        workers = max(1, min(torch.get_num_threads(), len(order) // _EDGES_FOR_A_WORKER))
        firsts, records, width = starts.numpy(), self._records, len(weight) * weight.shape[2]
        bounds = firsts[
            firsts.searchsorted([n * len(order) // workers for n in range(workers + 1)])
        ]
        blocks = array("q", [number for record in records for number in record])
        sums = sum(features * r[1] * r[3] for r in records) or round_up(features, _LINE) * width
        radial_pitch = round_up(features, _LINE)
        spare_pitch = _odd_lines((self._run * self._widest or width) + _LINE)
        places = Places(
            radial=self._reserve(self._tile * radial_pitch),
            radial_pitch=radial_pitch,
            radial_sums=self._reserve(self._tile * radial_pitch),
            spare=self._reserve(self._tile * spare_pitch),
            spare_pitch=spare_pitch,
            weight_sums=self._reserve(sums) if work.results[WEIGHT] is not None else 0,
        )
        matrix = transposed = products = 0
        if not self._mixes:
            matrix = self._keep(weight.transpose(0, 1)) if any(self._is_mixed) else 0
            if work.results[RADIAL] is not None:
                transposed = self._keep(F.pad(weight.mT, [0, radial_pitch - features]))
            if self._correlates:
                products = self._stage(self._arithmetic.products)
        job = Job(
            *ends,
            tile=self._tile,
            order=order.data_ptr(),
            bounds=bounds.ctypes.data,
            frame_pitch=work.like(SOURCE_FRAMES).shape[1],
            features=features,
            run=self._run,
            radial=radial.data_ptr(),
            radial_result=_address(work.results[RADIAL]),
            blocks=blocks.buffer_info()[0],
            block_count=len(records),
            weight=matrix,
            transposed_weight=transposed,
            weight_pitch=width,
            products=products,
        )
        scratch = weight.new_zeros(workers, self._size)
        integers = array("q", (*ends[0], *ends[1], *job[2:])), array("q", places)
        job_address, places_address = (each.buffer_info()[0] for each in integers)
        function = worker_address(run_edges, Job, Places, weight.dtype)
        pitch = self._size * weight.itemsize
        run_workers(function, job_address, places_address, scratch.data_ptr(), pitch, workers)
        if (gradient := work.results[WEIGHT]) is not None:
            found = scratch[:, places.weight_sums : places.weight_sums + sums].sum(0)
            if self._mixes:
                pull_back(work.kernel, found, self._run, gradient)
            else:
                gradient.copy_(
                    found.view(-1, len(weight), weight.shape[2])[:features].transpose(0, 1)
                )

    def _end(self, end: int) -> End:
        work, turns, stage = self._work, self._arithmetic[end], self._stage
        side, fields = work.kernel.sides[end], work.like(end).shape[2]
        columns, pitch = side.columns, _odd_lines(len(side.slots) * fields + _LINE)
        is_turned, is_mixed = self._correlates or self._is_mixed[1 - end], self._is_mixed[end]
        result, slopes = work.results[end], work.results[SOURCE_FRAMES + end]
        matrices = 0
        if is_mixed and self._mixes:
            matrices = self._keep(expanded(work.kernel, self._weight, end, self._run))
        return End(
            nodes=work.links.ends[end].data_ptr(),
            fields=fields,
            row_pitch=side.dimension * fields,
            slot_pitch=pitch,
            rows=_address(work.operands[end]),
            frames=_address(work.operands[SOURCE_FRAMES + end]),
            result=_address(result),
            frame_result=_address(slopes),
            turned=self._reserve(self._tile * pitch) if is_turned else 0,
            mixed=self._reserve(self._tile * pitch) if is_mixed else 0,
            matrices=matrices,
            into=stage(turns.into, reads=columns) if is_turned else 0,
            back=0 if result is None else stage(turns.back, reads=columns, adds=True),
            slopes=0 if slopes is None else stage(turns.slopes, writes=columns),
            mix=stage(turns.mixed) if is_mixed and not self._mixes else 0,
        )

    def _block_records(self) -> list[tuple[int, ...]]:
        _, features, sources, targets = self._weight.shape
        sizes = [(width * sources, height * targets) for width, height in self._work.kernel.blocks]
        lefts, tops = (accumulate(each, initial=0) for each in zip(*sizes, strict=True))
        firsts = accumulate((features * width * height for width, height in sizes), initial=0)
        return [
            (left, width, top, height, first)
            for (width, height), left, top, first in zip(sizes, lefts, tops, firsts, strict=False)
        ]

    def _reserve(self, size: int) -> int:
        place = self._size
        self._size += round_up(size, _LINE)
        return place

    def _keep(self, x: Tensor) -> int:
        self._kept.append(x.contiguous())
        return self._kept[-1].data_ptr()
