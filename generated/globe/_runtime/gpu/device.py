"""Triton functions that generated kernels call. Addresses are int64 throughout."""

from typing import TypeAlias

import triton
import triton.language as tl

# Triton reads annotations: `int` would fix an argument to 32 bits, and `tuple` it does not know.
Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Bundle: TypeAlias = tl.tuple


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
