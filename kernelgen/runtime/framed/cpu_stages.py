"""Compile a generated function into a loop over the registers of one edge's fields."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..cpu.jit import SCALARS, compiled
from ..cpu.simd import INDEX, Emitter, Pointer, Vector, instruction
from ..cpu.tracing import Arithmetic, Register, as_value, identity_of

Columns = tuple[int, ...]

_run_stage: Any = None
"""Each stage's copy of `_stage` has its own."""


def _stage(first: Pointer, second: Pointer, out: Pointer, fields: int) -> None:
    _run_stage(first, second, out, fields)


class _Operand:
    """Rows [number, field], or with `columns` one number for all fields. Loads when indexed."""

    def __init__(
        self, emit: Emitter, base: ir.Value, pitch: ir.Value, columns: Columns | None = None
    ) -> None:
        self._emit, self._base, self._pitch, self._columns = emit, base, pitch, columns
        self._loaded: dict[int, Register] = {}

    def offset(self, number: int) -> ir.Value:
        return self._emit.builder.mul(self._pitch, INDEX(number))

    def __getitem__(self, number: int) -> Register:
        emit = self._emit
        if number not in self._loaded:
            if self._columns is None:
                value = emit.load(self._base, self.offset(number))
            else:
                address = emit.scalar_at(self._base, INDEX(self._columns[number]))
                value = emit.load_repeated(address, 1)
            self._loaded[number] = Register(emit, value)
        return self._loaded[number]


def _runs(columns: Columns, lanes: int) -> Iterator[tuple[int, list[int]]]:
    """Yield adjacent columns that fit in a register: the first, and their places in `columns`."""
    for _, run in groupby(range(len(columns)), lambda number: columns[number] - number):
        numbers = list(run)
        for start in range(0, len(numbers), lanes):
            yield columns[numbers[start]], numbers[start : start + lanes]


@cache
def stage_address(
    function: Arithmetic,
    dtype: torch.dtype,
    lanes: int,
    reads: Columns | None = None,
    writes: Columns | None = None,
    adds: bool = False,
) -> int:
    """Compile `stage(first, second, out, fields)`, where `fields` fill whole registers of `lanes`.

    With `reads`, the first operand is those columns of a row of frames. With `writes`, the results
    are summed over the fields into those columns. With `adds`, they are added to the rows of `out`.
    """
    pointer = types.CPointer(SCALARS[dtype])
    arguments = pointer, pointer, pointer, types.int64

    def generate(
        emit: Emitter, first: ir.Value, second: ir.Value, out: ir.Value, fields: ir.Value
    ) -> None:
        builder = emit.builder
        sums = [cgutils.alloca_once_value(builder, emit.zero) for _ in writes or ()]
        with cgutils.for_range_slice(builder, INDEX(0), fields, INDEX(emit.lanes)) as (field, _):
            left, right, rows = (emit.scalar_at(base, field) for base in (first, second, out))
            operands = _Operand(emit, left if reads is None else first, fields, reads)
            before = _Operand(emit, rows, fields)
            for number, result in enumerate(function(operands, _Operand(emit, right, fields))):
                if writes is not None:
                    total = result + Register(emit, builder.load(sums[number]))
                    builder.store(total.value, sums[number])
                else:
                    value = as_value(emit, before[number] + result if adds else result)
                    emit.store(rows, before.offset(number), value)
        for column, run in _runs(writes or (), emit.lanes):
            totals = emit.sums_of_lanes([builder.load(sums[number]) for number in run])
            emit.store(out, INDEX(column), totals, emit.first_lanes(INDEX(len(run))))

    @intrinsic
    def run_stage(_: Any, first: Any, second: Any, out: Any, fields: Any) -> Any:
        return instruction(types.void(*arguments), Vector(SCALARS[dtype], lanes), generate)

    variant = f"{identity_of(function)} {lanes} {reads} {writes} {adds}"
    return compiled(_stage, *arguments, variant=variant, _run_stage=run_stage)
