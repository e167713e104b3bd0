"""Triton functions that generated kernels call. Addresses are int64 throughout."""

from typing import TypeAlias

import triton
import triton.language as tl

# Triton reads annotations: `int` would fix an argument to 32 bits, and `tuple` it does not know.
Tile: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Bundle: TypeAlias = tl.tuple


@triton.jit
def locate(node: Tile, nodes: Scalar, line_count: Scalar, line_length: Scalar) -> Bundle:
    """Split node numbers into (sample, line, place), and say which exist."""
    live = node < nodes
    node = tl.where(live, node, 0)
    line = node // line_length
    return (line // line_count).to(tl.int64), line % line_count, node % line_length, live


@triton.jit
def gather(source: Bundle, target: Bundle, member: Scalar, fields: Tile) -> Tile:
    """Load [nodes, fields] of one member of each target's patch, as float32."""
    rows, lines, places, line_count, line_length, sample_rows, width = source
    sample, line, place, live = target
    row = tl.load(lines + member * line_count + line) + tl.load(
        places + member * line_length + place
    )
    at = (sample * sample_rows + row) * width
    present = live & (row >= 0)
    return tl.load(rows + at[:, None] + fields[None, :], present[:, None], 0.0).to(tl.float32)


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


@triton.jit
def field_offsets(
    node: Tile,
    fields: Tile,
    shape: Bundle,
    strides: Bundle,
    components: Bundle,
    PADDED: tl.constexpr,
) -> Bundle:
    """Address [nodes, fields, components] of one summand in the public channel order.

    Returns the offsets, their mask, the channels and their mask.
    """
    nodes, sample_nodes, field_count = shape
    sample_stride, channel_stride, node_stride = strides
    dimension, first, count = components
    component = tl.arange(0, PADDED)[None, None, :]
    channel = fields[None, :, None] * dimension + first + component
    real = (fields < field_count)[None, :, None] & (component < count)
    start = (node // sample_nodes).to(tl.int64) * sample_stride
    start += (node % sample_nodes).to(tl.int64) * node_stride
    offsets = start[:, None, None] + channel.to(tl.int64) * channel_stride
    return offsets, (node < nodes)[:, None, None] & real, channel, real


@triton.jit
def component(tile: Tile, index: tl.constexpr) -> Tile:
    """Return `tile[:, :, index]`."""
    chosen = tl.arange(0, tile.shape[2])[None, None, :] == index
    return tl.sum(tl.where(chosen, tile, 0.0), 2)
