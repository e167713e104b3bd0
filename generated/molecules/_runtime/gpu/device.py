"""Triton functions that generated kernels call. Addresses are int64 throughout."""

from typing import TypeAlias

import triton
import triton.language as tl

# Triton reads annotations: `int` would fix an argument to 32 bits, and `tuple` it does not know.
Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Bundle: TypeAlias = tl.tuple


@triton.jit
def locate(node: Tile, nodes: Scalar, source: Bundle, MEMBERS: tl.constexpr) -> Bundle:
    """Point at each target's sample and at its two table rows. Surplus ones repeat the last."""
    rows, lines, places, line_count, line_length, sample_size = source
    node = tl.minimum(node, nodes - 1)
    line = node // line_length
    sample = rows + (line // line_count).to(tl.int64) * sample_size
    return sample, lines, line % line_count * MEMBERS, places, node % line_length * MEMBERS


@triton.jit
def gather(
    target: Bundle, use: Scalar, MEMBER: tl.constexpr, fields: Tile, WIDTH: tl.constexpr
) -> Tile:
    """Load [nodes, fields] of member `use + MEMBER` of each target's patch, as float32."""
    sample, lines, line, places, place = target
    # Constants come last, so that they become part of the load instruction.
    row = tl.load(lines + (line + use) + MEMBER) + tl.load(places + (place + use) + MEMBER)
    at = sample[:, None] + fields[None, :] + row.to(tl.int64)[:, None] * WIDTH
    return tl.load(at, (row >= 0)[:, None], 0.0).to(tl.float32)


@triton.jit
def operand(x: Tile, like: Tile, SHRINK: tl.constexpr, PRECISION: tl.constexpr) -> Tile:
    """Round a float32 tile once for a product. SHRINK keeps sums inside float16's range."""
    if PRECISION == "tf32":
        # Tensor cores truncate to TF32. Adding half a unit in the last place makes that rounding.
        power = (x.to(tl.int32, bitcast=True) & -0x800000).to(tl.float32, bitcast=True)
        x += power * 0.00048828125
    if SHRINK != 1:
        x *= SHRINK
    return x.to(like.dtype.element_ty)
