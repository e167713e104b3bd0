"""A linear layer on a fixed mesh, as a form of its input, its output's gradient and its weights."""

from array import array
from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cpu.jit import worker_address
from ..cpu.machine import TILE_ROWS, VECTOR_BYTES
from ..cpu.threads import run_workers
from ..forms import Operands, packed
from ..framed.layers import Edges
from ..framed.plan import FramedPlan
from ..integers import cdiv, round_up
from .cpu_kernels import EDGES_AT_ONCE, TILE, End, Job, Places, run_vertices
from .fans import fans_of

_WEIGHT = 2
_LINE = 16


class VertexForm:
    """Operands 0 and 1 are [vertices, channels] in and out, and 2 is a layer's weight."""

    def __init__(self, plan: FramedPlan, edges: Edges, weight_shape: Sequence[int]) -> None:
        self._plan, self._links, self._shape = plan, edges.links, weight_shape
        *self._tables, self._shares = (table.contiguous() for table in edges[1:])
        self._fields, self._dtype = (weight_shape[1], weight_shape[0]), edges.radial.dtype
        lanes = max(VECTOR_BYTES // self._dtype.itemsize, 8)
        self._padded = [round_up(fields, lanes) for fields in self._fields]

    def derivative(self, hole: int, operands: Operands) -> Tensor:
        """Return the derivative by one operand."""
        return self.derivatives([hole], operands)[0]

    def derivatives(self, holes: Sequence[int], operands: Operands) -> list[Tensor]:
        """Return several derivatives. The weights' shares the fans of either other one."""
        operands, found = [packed(x, self._dtype) for x in operands], dict[int, Tensor]()
        for end in [hole for hole in holes if hole != _WEIGHT] or [0]:
            found |= self._run(end, end in holes, _WEIGHT in {*holes} - {*found}, operands)
        return [found[hole] for hole in holes]

    def _run(
        self, end: int, has_result: bool, correlates: bool, operands: Operands
    ) -> dict[int, Tensor]:
        given, wanted = (self._end(side, operands[side]) for side in (1 - end, end))
        fans, like = fans_of(self._plan, end, given.padded, wanted.padded), self._shares
        count, (order, starts) = self._links.counts[0], self._links.grouping(end)
        axes, found = (2, end, 1 - end), {}
        matrices = result = None
        if has_result:
            pad = [0, wanted.padded - wanted.fields, 0, given.padded - given.fields]
            rows = F.pad(operands[_WEIGHT].permute(axes), pad).flatten(0, 1)
            matrices = rows.index_select(0, fans.rows).mul_(fans.signs[:, None])
            result = found[end] = like.new_empty(count, wanted.fields * wanted.components)
        blank = like.new_empty if given.padded == given.fields else like.new_zeros
        staged = blank(count, given.components, given.padded)
        workers = max(1, min(torch.get_num_threads(), count // TILE))
        job = Job(
            given,
            wanted,
            is_staging=1,
            vertices=count,
            workers=workers,
            staged=staged.data_ptr(),
            result=_address(result),
            order=order.data_ptr(),
            starts=starts.data_ptr(),
            neighbours=self._links.ends[1 - end].data_ptr(),
            shares=self._shares.data_ptr(),
            table_pitch=self._tables[0].shape[1],
            slots=fans.slots.data_ptr(),
            slot_count=len(fans.slots),
            waves=fans.waves.data_ptr(),
            wave_count=len(fans.waves),
            blocks=fans.blocks.data_ptr(),
            block_count=len(fans.blocks),
            matrices=_address(matrices),
        )
        places, size = _places(job, correlates * len(fans.rows) * wanted.padded)
        scratch, layout = like.new_zeros(workers, size), array("q", places)
        function = worker_address(run_vertices, Job, Places, self._dtype)
        for is_staging in (1, 0):
            numbers = array("q", (*given, *wanted, is_staging, *job[3:]))
            addresses = numbers.buffer_info()[0], layout.buffer_info()[0], scratch.data_ptr()
            run_workers(function, *addresses, size * like.itemsize, workers)
        if correlates:
            sums = scratch[:, places.weight_sums :].sum(0).view(-1, wanted.padded)
            rows = like.new_zeros(self._shape[2], given.padded, wanted.padded)
            rows.flatten(0, 1).index_add_(0, fans.rows, sums.mul_(fans.signs[:, None]))
            found[_WEIGHT] = like.new_empty(self._shape)
            found[_WEIGHT].permute(axes).copy_(rows[:, : given.fields, : wanted.fields])
        return found

    def _end(self, side: int, rows: Tensor | None) -> End:
        sizes = self._fields[side], self._padded[side], self._plan.kernel.sides[side].dimension
        return End(_address(rows), self._tables[side].data_ptr(), *sizes)


def _address(x: Tensor | None) -> int:
    return 0 if x is None else x.data_ptr()


def _places(job: Job, sums: int) -> tuple[Places, int]:
    """Lay out a worker's scratch. An odd number of cache lines keeps a tile's rows apart."""
    given, wanted, waves = job.given, job.wanted, round_up(job.wave_count, TILE_ROWS)
    width = job.slot_count * given.padded
    fan = given.components * given.padded + job.wave_count * width
    fan, row = ((cdiv(n, _LINE) | 1) * _LINE for n in (fan, wanted.components * wanted.padded))
    # A product writes whole tiles of rows, so a fan spills into the next one before that is made.
    sizes = (
        EDGES_AT_ONCE * width,
        EDGES_AT_ONCE * waves,
        TILE * fan + waves * width,
        *[TILE * row] * 2,
    )
    turned, first_wave, fans, products, others, end = accumulate(
        (round_up(size, _LINE) for size in sizes), initial=0
    )
    places = Places(turned, first_wave, waves, fans, fan, products, others, row, end if sums else 0)
    return places, end + sums
