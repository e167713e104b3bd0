"""Run the form on the CPU: lay out a job for the compiled loop."""

from array import array
from collections.abc import Mapping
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
from .cpu_kernels import TILE, End, Job, Places, run_edges
from .cpu_stages import stage_address
from .form import RADIAL, SOURCE_FRAMES, WEIGHT, Work, X, Y

_LINE = 16
"""Scalars in a cache line or more. Any width that is a multiple of it fills whole tiles of rows."""

_EDGES_FOR_A_WORKER = 128


def contract(kernels: Mapping[str, Arithmetic], work: Work) -> None:
    """Fill the results. Fields that do not fill whole registers are padded with zeros."""
    weight = work.like(WEIGHT)
    lanes = max(VECTOR_BYTES // weight.itemsize, 8)
    extra = [-size % lanes for size in weight.shape[2:]]
    if not any(extra):
        return _Pass(kernels[work.kernel.name], work).run()
    pads = {X: [0, extra[0]], Y: [0, extra[-1]], WEIGHT: [n for e in extra[::-1] for n in (0, e)]}
    operands, results = (
        [x if x is None or i not in pads else F.pad(x, pads[i]) for i, x in enumerate(tensors)]
        for tensors in (work.operands, work.results)
    )
    _Pass(kernels[work.kernel.name], work._replace(operands=operands, results=results)).run()
    for result, padded in zip(work.results, results, strict=True):
        if result is not None and padded is not None and result is not padded:
            result.copy_(padded[tuple(map(slice, result.shape))])


def _odd_lines(size: int) -> int:
    return (cdiv(size, _LINE) | 1) * _LINE


def _address(x: Tensor | None) -> int:
    return 0 if x is None else x.data_ptr()


class _Pass:
    """One pass over the edges. It holds every tensor whose address it gives out."""

    def __init__(self, arithmetic: Arithmetic, work: Work) -> None:
        self._arithmetic, self._work, self._weight = arithmetic, work, work.like(WEIGHT)
        self._size = _LINE  # no place is 0
        self._kept: list[Tensor] = []
        wanted = [result is not None for result in work.results]
        self._mixes = self._weight.dim() == 4
        self._correlates = wanted[WEIGHT] or wanted[RADIAL]
        self._is_mixed = [wanted[end] or wanted[SOURCE_FRAMES + end] for end in range(2)]
        if self._mixes and wanted[RADIAL] and not any(self._is_mixed):
            self._is_mixed[0] = True
        is_needed = self._mixes and any(self._is_mixed)
        self._blocks = expanded(work.kernel, self._weight) if is_needed else []

    def run(self) -> None:
        work, weight, radial = self._work, self._weight, self._work.like(RADIAL)
        features, ends = radial.shape[1], (self._end(0), self._end(1))
        order, starts = work.links.grouping(0 if work.results[X] is not None else 1)
        workers = max(1, min(torch.get_num_threads(), len(order) // _EDGES_FOR_A_WORKER))
        shares = torch.arange(workers + 1, device="cpu") * len(order) // workers
        records = self._records(features)
        width = len(weight) * weight.shape[2]
        sums = sum(features * r[1] * r[3] for r in records) or round_up(features, _LINE) * width
        radial_pitch = round_up(features, _LINE)
        spare_pitch = _odd_lines(max((max(r[1], r[3]) for r in records), default=width))
        places = Places(
            radial=self._reserve(TILE * radial_pitch),
            radial_pitch=radial_pitch,
            radial_sums=self._reserve(TILE * radial_pitch),
            spare=self._reserve(TILE * spare_pitch),
            spare_pitch=spare_pitch,
            weight_sums=self._reserve(sums) if work.results[WEIGHT] is not None else 0,
        )
        matrix = transposed = products = 0
        if not self._mixes:
            matrix = self._keep(weight.transpose(0, 1)) if any(self._is_mixed) else 0
            if work.results[RADIAL] is not None:
                transposed = self._keep(F.pad(weight.mT, [0, radial_pitch - features]))
            if self._correlates:
                products = stage_address(self._arithmetic.products, weight.dtype)
        job = Job(
            *ends,
            order=order.data_ptr(),
            bounds=self._keep(starts[torch.searchsorted(starts, shares)]),
            frame_pitch=work.like(SOURCE_FRAMES).shape[1],
            features=features,
            radial=radial.data_ptr(),
            radial_result=_address(work.results[RADIAL]),
            blocks=self._keep(torch.tensor(records, device="cpu")) if records else 0,
            block_count=len(records),
            weight=matrix,
            transposed_weight=transposed,
            weight_pitch=width,
            products=products,
        )
        scratch = weight.new_zeros(workers, self._size)
        integers = array("q", (*ends[0], *ends[1], *job[2:])), array("q", places)
        job_address, places_address = (each.buffer_info()[0] for each in integers)
        function, pitch = (
            worker_address(run_edges, Job, Places, weight.dtype),
            self._size * weight.itemsize,
        )
        run_workers(function, job_address, places_address, scratch.data_ptr(), pitch, workers)
        if (gradient := work.results[WEIGHT]) is not None:
            found = scratch[:, places.weight_sums : places.weight_sums + sums].sum(0)
            if self._mixes:
                blocks = [
                    found[r[4] :][: features * r[1] * r[3]].view(features, -1) for r in records
                ]
                pull_back(work.kernel, blocks, gradient)
            else:
                gradient.copy_(
                    found.view(-1, len(weight), weight.shape[2])[:features].transpose(0, 1)
                )

    def _end(self, end: int) -> End:
        work, turns, dtype = self._work, self._arithmetic[end], self._weight.dtype
        side, fields = work.kernel.sides[end], work.like(end).shape[2]
        columns, pitch = side.columns, _odd_lines(len(side.slots) * fields)
        is_turned, is_mixed = self._correlates or self._is_mixed[1 - end], self._is_mixed[end]
        result, slopes = work.results[end], work.results[SOURCE_FRAMES + end]
        matrices = [(block if end else block.mT).flatten() for block in self._blocks if is_mixed]
        return End(
            nodes=work.links.ends[end].data_ptr(),
            fields=fields,
            row_pitch=side.dimension * fields,
            slot_pitch=pitch,
            rows=_address(work.operands[end]),
            frames=_address(work.operands[SOURCE_FRAMES + end]),
            result=_address(result),
            frame_result=_address(slopes),
            turned=self._reserve(TILE * pitch) if is_turned else 0,
            mixed=self._reserve(TILE * pitch) if is_mixed else 0,
            matrices=self._keep(torch.cat(matrices)) if matrices else 0,
            into=stage_address(turns.into, dtype, columns) if is_turned else 0,
            back=0 if result is None else stage_address(turns.back, dtype, columns, adds=True),
            slopes=0 if slopes is None else stage_address(turns.slopes, dtype, None, columns),
            mix=stage_address(turns.mixed, dtype) if is_mixed and not self._mixes else 0,
        )

    def _records(self, features: int) -> list[tuple[int, ...]]:
        if not self._mixes:
            return []
        sources, targets = self._weight.shape[2:]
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
