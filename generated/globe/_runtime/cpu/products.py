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

# Where `b` is one or three halves of a register wide, two rows of `b` or of `c` fill whole ones.
_WHOLE, _TWO_OF_B, _TWO_OF_C = range(3)


@intrinsic(prefer_literal=True)
def _tile(_: Any, a: Any, b: Any, c: Any, steps: Any, vectors: Any, packing: Any) -> Any:
    """Multiply TILE_ROWS rows of `a` into `vectors` registers' worth of columns of `b`."""
    columns, packed = range(vectors.literal_value), packing.literal_value

    def generate(
        emit: Emitter, a: ir.Value, b: ir.Value, c: ir.Value, steps: ir.Value, *_: ir.Value
    ) -> None:
        builder, width = emit.builder, len(columns) * emit.lanes // (1 if packed == _WHOLE else 2)
        spans = [range(j * emit.lanes, (j + 1) * emit.lanes) for j in columns]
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
                ends = right[0], right[len(right) // 2]
                right = [emit.shuffle(*ends, [lane % width for lane in span]) for span in spans]
            for i, row in enumerate(rows):
                address = emit.scalar_at(row, builder.mul(loop.index, a_step))
                for j, span in enumerate(spans):
                    first, last = span[0] // width, span[-1] // width
                    left = emit.load_repeated(
                        emit.scalar_at(address, INDEX(first)), 1 + last - first
                    )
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
            (i, j), value = key, builder.load(total)
            if packed == _TWO_OF_B:
                if spans[j][0] >= width:
                    continue
                start = width + spans[j][0]  # of the same columns in the second row
                low, high = (sums[i, min(start // emit.lanes + k, columns[-1])] for k in range(2))
                lanes = [start % emit.lanes + lane for lane in range(emit.lanes)]
                value = builder.fadd(
                    value, emit.shuffle(builder.load(low), builder.load(high), lanes)
                )
            emit.store(c, places[key], value)

    signature = types.void(a, b, c, types.UniTuple(types.int64, 6), vectors, packing)
    return instruction(signature, vector_of(b), generate)


@inlined
def apply_block(a: Pointer, b: Pointer, c: Pointer, shape: Shape, pitches: Pitches) -> None:
    """Set `c = a b`, for a [nodes, depth] and c [nodes, width] with these pitches.

    `b` is [depth, width] without gaps. Its width is whole registers, or one or three halves.
    """
    (nodes, depth, width), (a_pitch, c_pitch) = shape, pitches
    if width % lanes(b) == 0:
        multiply(a, b, c, (a_pitch, 1, width, c_pitch, depth, 0), nodes, width // lanes(b))
        return
    steps = a_pitch, 2, 2 * width, c_pitch, (depth + 1) // 2, 0
    for node in range(0, nodes, TILE_ROWS):
        if width < lanes(b):
            _tile(at(a, node * a_pitch), b, at(c, node * c_pitch), steps, 1, _TWO_OF_B)
        else:
            _tile(at(a, node * a_pitch), b, at(c, node * c_pitch), steps, 3, _TWO_OF_B)


@inlined
def add_gradient(a: Pointer, b: Pointer, c: Pointer, shape: Shape, pitches: Pitches) -> None:
    """Add `a^T c` to `b`, for operands as in `apply_block`."""
    (nodes, depth, width), (a_pitch, c_pitch) = shape, pitches
    if width % lanes(b) == 0:
        multiply(a, c, b, (1, a_pitch, c_pitch, width, nodes, 1), depth, width // lanes(b))
        return
    steps = 2, a_pitch, c_pitch, 2 * width, nodes, 1
    for row in range(0, depth, 2 * TILE_ROWS):
        if width < lanes(b):
            _tile(at(a, row), c, at(b, row * width), steps, 1, _TWO_OF_C)
        else:
            _tile(at(a, row), c, at(b, row * width), steps, 3, _TWO_OF_C)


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
