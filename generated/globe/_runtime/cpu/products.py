"""Matrix products on small operands that are already in the cache.

A BLAS call costs more than these products do, and cannot run inside a kernel's own threads.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import inlined, subroutine
from .machine import TILE_ROWS, TILE_VECTORS
from .simd import INDEX, Emitter, Pointer, at, instruction, lanes, vector_of

Shape = tuple[int, int, int]
Pitches = tuple[int, int]

# Where `b` is half a register wide, a register holds two rows of `b`, or two of `c`.
_WHOLE, _TWO_OF_B, _TWO_OF_C = range(3)


@intrinsic(prefer_literal=True)
def _tile(_: Any, a: Any, b: Any, c: Any, steps: Any, vectors: Any, packing: Any) -> Any:
    """Multiply TILE_ROWS rows of `a` into `vectors` registers' worth of columns of `b`."""
    columns, packed = range(vectors.literal_value), packing.literal_value

    def generate(
        emit: Emitter, a: ir.Value, b: ir.Value, c: ir.Value, steps: ir.Value, *_: ir.Value
    ) -> None:
        builder, half = emit.builder, emit.lanes // 2
        low, high = list(range(half)), list(range(half, emit.lanes))
        a_row, a_step, pitch, c_row, depth, accumulate = cgutils.unpack_tuple(builder, steps)
        rows = [emit.scalar_at(a, builder.mul(a_row, INDEX(i))) for i in range(TILE_ROWS)]
        sums = {
            (i, j): cgutils.alloca_once_value(builder, emit.zero)
            for i in range(TILE_ROWS)
            for j in columns
        }
        with cgutils.for_range(builder, depth) as loop:
            line = emit.scalar_at(b, builder.mul(loop.index, pitch))
            right = [emit.load(line, INDEX(j * emit.lanes)) for j in columns]
            if packed == _TWO_OF_C:
                right = [emit.shuffle(value, value, low + low) for value in right]
            for i, row in enumerate(rows):
                address = emit.scalar_at(row, builder.mul(loop.index, a_step))
                left = emit.load_repeated(address, 1 if packed == _WHOLE else 2)
                for j in columns:
                    total = emit.call(
                        "fmuladd", emit.type, left, right[j], builder.load(sums[i, j])
                    )
                    builder.store(total, sums[i, j])
        places = {
            (i, j): builder.add(builder.mul(c_row, INDEX(i)), INDEX(j * emit.lanes))
            for i, j in sums
        }
        with builder.if_then(cgutils.is_not_null(builder, accumulate)):
            for key, total in sums.items():
                builder.store(builder.fadd(builder.load(total), emit.load(c, places[key])), total)
        for key, total in sums.items():
            value = builder.load(total)
            if packed == _TWO_OF_B:
                value = builder.fadd(value, emit.shuffle(value, value, high + low))
            emit.store(c, places[key], value)

    signature = types.void(a, b, c, types.UniTuple(types.int64, 6), vectors, packing)
    return instruction(signature, vector_of(b), generate)


@inlined
def apply_block(a: Pointer, b: Pointer, c: Pointer, shape: Shape, pitches: Pitches) -> None:
    """Set `c = a b`, for a [nodes, depth] and c [nodes, width] with these pitches.

    `b` is [depth, width] without gaps. Its width is half a register, or whole ones.
    """
    (nodes, depth, width), (a_pitch, c_pitch) = shape, pitches
    if width >= lanes(b):
        multiply(a, b, c, (a_pitch, 1, width, c_pitch, depth, 0), nodes, width // lanes(b))
        return
    steps = a_pitch, 2, lanes(b), c_pitch, (depth + 1) // 2, 0
    for node in range(0, nodes, TILE_ROWS):
        _tile(at(a, node * a_pitch), b, at(c, node * c_pitch), steps, 1, _TWO_OF_B)


@inlined
def add_gradient(a: Pointer, b: Pointer, c: Pointer, shape: Shape, pitches: Pitches) -> None:
    """Add `a^T c` to `b`, for operands as in `apply_block`."""
    (nodes, depth, width), (a_pitch, c_pitch) = shape, pitches
    if width >= lanes(b):
        multiply(a, c, b, (1, a_pitch, c_pitch, width, nodes, 1), depth, width // lanes(b))
        return
    steps = 2, a_pitch, c_pitch, lanes(b), nodes, 1
    for row in range(0, depth, 2 * TILE_ROWS):
        _tile(at(a, row), c, at(b, row * width), steps, 1, _TWO_OF_C)


@subroutine
def multiply(
    a: Pointer, b: Pointer, c: Pointer, steps: tuple[int, ...], rows: int, vectors: int
) -> None:
    """Set or add `c[i, j] = sum over k of a[i * a_row + k * a_step] * b[k * pitch + j]`.

    `steps` is (a_row, a_step, pitch, c_row, depth, accumulate). Rows are rounded up to a tile.
    """
    a_row, c_row = steps[0], steps[3]
    for row in range(0, rows, TILE_ROWS):
        left = at(a, row * a_row)
        done = 0
        while done < vectors:
            right, out = at(b, done * lanes(b)), at(c, row * c_row + done * lanes(b))
            rest = vectors - done
            # Two tiles of two beat one of three and one of one.
            if rest >= TILE_VECTORS and rest != 4:
                _tile(left, right, out, steps, TILE_VECTORS, _WHOLE)
                done += TILE_VECTORS
            elif rest >= 2:
                _tile(left, right, out, steps, 2, _WHOLE)
                done += 2
            else:
                _tile(left, right, out, steps, 1, _WHOLE)
                done += 1
