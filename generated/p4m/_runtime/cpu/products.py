"""Matrix products on small operands that are already in the cache.

A BLAS call costs more than these products do, and cannot run inside a kernel's own threads.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import subroutine
from .machine import TILE_ROWS, TILE_VECTORS
from .simd import INDEX, Emitter, Pointer, at, instruction, lanes, vector_of


@intrinsic(prefer_literal=True)
def _tile(_: Any, a: Any, b: Any, c: Any, steps: Any, vectors: Any) -> Any:
    """Multiply TILE_ROWS rows of `a` into `vectors` registers' worth of columns of `b`."""
    columns = range(vectors.literal_value)

    def generate(
        emit: Emitter, a: ir.Value, b: ir.Value, c: ir.Value, steps: ir.Value, _: ir.Value
    ) -> None:
        builder = emit.builder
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
            for i, row in enumerate(rows):
                scalar = builder.load(emit.scalar_at(row, builder.mul(loop.index, a_step)))
                left = emit.broadcast(scalar)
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
            emit.store(c, places[key], builder.load(total))

    signature = types.void(a, b, c, types.UniTuple(types.int64, 6), vectors)
    return instruction(signature, vector_of(b), generate)


@subroutine
def multiply(
    a: Pointer,
    b: Pointer,
    c: Pointer,
    steps: tuple[int, int, int, int, int, int],
    rows: int,
    vectors: int,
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
                _tile(left, right, out, steps, TILE_VECTORS)
                done += TILE_VECTORS
            elif rest >= 2:
                _tile(left, right, out, steps, 2)
                done += 2
            else:
                _tile(left, right, out, steps, 1)
                done += 1
