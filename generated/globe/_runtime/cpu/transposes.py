"""Transposition in registers, which turns the public channel order into the kernels' own."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import subroutine
from .machine import SQUARE
from .simd import INDEX, Emitter, Pointer, Vector, at, instruction


@intrinsic
def _square(_: Any, source: Any, target: Any, shape: Any) -> Any:
    """Transpose up to SQUARE x SQUARE scalars. Constant full sizes compile without masks."""

    def generate(emit: Emitter, source: ir.Value, target: ir.Value, shape: ir.Value) -> None:
        builder = emit.builder
        source_pitch, target_pitch, height, width = cgutils.unpack_tuple(builder, shape)

        def line(index: int, pitch: ir.Value, count: ir.Value, length: ir.Value) -> Any:
            exists = builder.icmp_signed("<", INDEX(index), count)
            mask = emit.first_lanes(builder.select(exists, length, INDEX(0)))
            return builder.mul(pitch, INDEX(index)), mask

        rows = [emit.load(source, *line(i, source_pitch, height, width)) for i in range(SQUARE)]
        for size in (4, 2, 1):
            # Swap the off-diagonal quarters of every square of twice this size.
            low = [j + (SQUARE - size) * bool(j & size) for j in range(SQUARE)]
            high = [j + size for j in low]
            for i in (i for i in range(SQUARE) if not i & size):
                pair = rows[i], rows[i + size]
                rows[i], rows[i + size] = emit.shuffle(*pair, low), emit.shuffle(*pair, high)
        for j, column in enumerate(rows):
            offset, mask = line(j, target_pitch, width, height)
            emit.store(target, offset, column, mask)

    signature = types.void(source, target, types.UniTuple(types.int64, 4))
    return instruction(signature, Vector(source.dtype, SQUARE), generate)


@subroutine
def transpose(
    source: Pointer,
    target: Pointer,
    source_steps: tuple[int, int],
    target_steps: tuple[int, int],
    shape: tuple[int, int, int],
) -> None:
    """Transpose matrices. `shape` is (count, height, width); steps are (matrix, row)."""
    count, height, width = shape
    source_pitch, target_pitch = source_steps[1], target_steps[1]
    for matrix in range(count):
        for i in range(0, height, SQUARE):
            for j in range(0, width, SQUARE):
                read = at(source, matrix * source_steps[0] + i * source_pitch + j)
                write = at(target, matrix * target_steps[0] + j * target_pitch + i)
                if i + SQUARE <= height and j + SQUARE <= width:
                    _square(read, write, (source_pitch, target_pitch, SQUARE, SQUARE))
                else:
                    edge = min(height - i, SQUARE), min(width - j, SQUARE)
                    _square(read, write, (source_pitch, target_pitch, edge[0], edge[1]))
