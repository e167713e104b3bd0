"""Compile a generated butterfly into a loop over a table of the places that it reads and writes."""

from functools import cache
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import SCALARS, compiled
from .simd import INDEX, Emitter, Pointer, Vector, instruction
from .tracing import Arithmetic, Register, as_value, identity_of

_mix_records: Any = None
"""Each butterfly's copy of `_mix` has its own."""


def _mix(rows: Pointer, table: Pointer, length: int, out: Pointer) -> None:
    _mix_records(rows, table, length, out)


@cache
def butterfly_address(function: Arithmetic, dtype: torch.dtype, lanes: int) -> int:
    """Compile `mix(rows, table, length, out)` for registers of one width.

    A record holds the tap of each input, each input's place in that tap's row, and the place of
    each output.
    """
    inputs, vector = function.__code__.co_argcount, Vector(SCALARS[dtype], lanes)
    width = 2 * inputs + len(function(*[0.0] * inputs))
    integers = types.CPointer(types.int64)
    arguments = integers, integers, types.int64, types.CPointer(vector)

    def generate(
        emit: Emitter, rows: ir.Value, table: ir.Value, length: ir.Value, out: ir.Value
    ) -> None:
        builder = emit.builder
        with cgutils.for_range(builder, length) as loop:
            record = builder.gep(table, [builder.mul(loop.index, INDEX(width))])

            def entry(index: int) -> ir.Value:
                return builder.load(builder.gep(record, [INDEX(index)]))

            def member(index: int) -> Register:
                row = builder.inttoptr(builder.load(builder.gep(rows, [entry(index)])), out.type)
                return Register(emit, emit.load(row, entry(inputs + index)))

            for index, result in enumerate(function(*map(member, range(inputs))), 2 * inputs):
                emit.store(out, entry(index), as_value(emit, result))

    @intrinsic
    def mix_records(_: Any, rows: Any, table: Any, length: Any, out: Any) -> Any:
        return instruction(types.void(*arguments), vector, generate)

    return compiled(_mix, *arguments, variant=identity_of(function), _mix_records=mix_records)
