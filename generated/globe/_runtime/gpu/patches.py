"""Triton functions that read patches from staged rows, each of which holds 16 fields.

Neighbouring patches overlap, and only plain loads find the overlap in the L1 cache. So each thread
loads just the values that it will hand to NVIDIA's matrix instruction, and they stay in its
registers. That fixes the order of a tile's axes. `by_node` and `by_field` restore a matrix, but
for a shuffle of the axis that the product sums over, which the other operand shares.

A thread is (warp, group of 8, quad of 4). It holds rows `group` and `group + 8` of its warp's 16.
Of 16 summed values it holds 4: every fourth in float32, and every fourth pair in half precision.
"""

# Triton builds tuples at compile time, in ways that mypy cannot follow.
# mypy: disable-error-code="assignment"

import triton
import triton.language as tl

from .device import Bundle, Scalar, Tile


@triton.jit
def _words(rows: Tile, row: Tile, part: Tile, PARTS: tl.constexpr) -> Tile:
    """Point at one of the PARTS of each row, as 32-bit words."""
    size: tl.constexpr = rows.dtype.element_ty.primitive_bitwidth // 2
    start = row.to(tl.int64) * size + part * (size // PARTS)
    words = rows.to(tl.pointer_type(tl.int32))
    return words + start[:, None] + tl.arange(0, size // PARTS)[None, :]


@triton.jit
def node_lanes(rows: Tile, origins: Tile, NODES: tl.constexpr) -> Tile:
    """Point at the origins of some nodes, in the order that `by_node` expects."""
    lane = tl.arange(0, 4 * NODES)
    node = lane % (2 * NODES) // 32 * 16 + lane // (2 * NODES) * 8 + lane % 32 // 4
    return _words(rows, tl.load(origins + node), lane % 4, 4)


@triton.jit
def gather_step(
    rows: Tile, lanes: Tile, offsets: Tile, step: Scalar, MEMBERS: tl.constexpr
) -> Bundle:
    """Load each member of one use of a butterfly, for 16 fields."""
    size: tl.constexpr = rows.dtype.element_ty.primitive_bitwidth // 2
    members = ()
    for member in tl.static_range(MEMBERS):
        offset = tl.load(offsets + step * MEMBERS + member)
        members += (tl.load(lanes + offset.to(tl.int64) * size),)
    return members


@triton.jit
def field_lanes(
    offsets: Tile, first: Scalar, STEPS: tl.constexpr, MEMBERS: tl.constexpr, HEIGHT: tl.constexpr
) -> Bundle:
    """Return each member's offset in HEIGHT / 16 steps, in the order that `by_field` expects."""
    step = tl.minimum(first + tl.arange(0, 8 * HEIGHT) % (2 * HEIGHT) // 32, STEPS - 1)
    lanes = ()
    for member in tl.static_range(MEMBERS):
        lanes += (tl.load(offsets + step * MEMBERS + member)[:, None],)
    return lanes


@triton.jit
def node_origins(origins: Tile, step: Scalar, HEIGHT: tl.constexpr) -> Tile:
    """Return the origins of a step's 16 nodes, in the order that `by_field` expects."""
    lane = tl.arange(0, 8 * HEIGHT)
    # A wide load would give them to other threads than those that need them.
    return tl.load(origins + step * 16 + tl.max_contiguous(lane // (2 * HEIGHT) * 4 + lane % 4, 1))


@triton.jit
def gather_nodes(rows: Tile, lanes: Bundle, origins: Tile) -> Bundle:
    """Load each member for 16 nodes."""
    size: tl.constexpr = rows.dtype.element_ty.primitive_bitwidth // 2
    at = _words(rows, origins, tl.arange(0, origins.shape[0]) % 32 // 4, 8)
    members = ()
    for member in tl.static_range(len(lanes)):
        members += (tl.load(at + lanes[member].to(tl.int64) * size),)
    return members


@triton.jit
def widened(members: Bundle, rows: Tile) -> Bundle:
    """Unpack words into float32."""
    values = ()
    for member in tl.static_range(len(members)):
        x = members[member]
        if rows.dtype.element_ty == tl.float32:
            x = x.to(tl.float32, bitcast=True)
        elif rows.dtype.element_ty == tl.bfloat16:  # a cast would take half as long again
            x = tl.join(x << 16, x & -0x10000).to(tl.float32, bitcast=True)
        else:
            x = tl.join(x, x >> 16).to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)
        values += (x,)
    return values


@triton.jit
def by_node(x: Tile) -> Tile:
    """Return what `gather_step` loaded as [node, field]. Field f is at `field_place(f)`."""
    nodes: tl.constexpr = x.shape[0] // 4
    pair: tl.constexpr = 32 // x.dtype.primitive_bitwidth
    x = tl.reshape(x, 2, nodes // 16, 8, 4, 4 // pair, pair)
    return tl.reshape(tl.permute(x, 1, 0, 2, 4, 3, 5), nodes, 16)


@triton.jit
def field_place(field: Tile, like: Tile) -> Tile:
    """Return where `by_node` puts each of 16 fields."""
    pair: tl.constexpr = 32 // like.dtype.element_ty.primitive_bitwidth
    return field % 4 // pair * (4 * pair) + field // 4 * pair + field % pair


@triton.jit
def by_field(x: Tile) -> Tile:
    """Return what `gather_nodes` loaded as [step and field, node].

    A step's even fields come before its odd ones, and nodes are in the order of `node_tiles`.
    """
    height: tl.constexpr = x.shape[0] // 8
    pair: tl.constexpr = 32 // x.dtype.primitive_bitwidth
    x = tl.reshape(x, 4 // pair, pair, height // 16, 8, 4, 2)
    return tl.reshape(tl.permute(x, 2, 5, 3, 0, 4, 1), height, 16)


@triton.jit
def node_tiles(x: Tile) -> Tile:
    """Return [node, field] as [step and field, 16 nodes], shuffled as by `by_field`."""
    tiles: tl.constexpr = x.shape[0] // 16
    fields: tl.constexpr = x.shape[1]
    pair: tl.constexpr = 32 // x.dtype.primitive_bitwidth
    x = tl.reshape(x, tiles, 4 // pair, pair, 4, fields)
    return tl.reshape(tl.permute(x, 0, 4, 1, 3, 2), tiles * fields, 16)


@triton.jit
def columns(start: Tile, COUNT: tl.constexpr) -> Tile:
    """Point at [16, COUNT] of the other operand, which is contiguous along the summed axis."""
    return start + (tl.arange(0, COUNT)[None, :] * 16 + tl.arange(0, 16)[:, None])
