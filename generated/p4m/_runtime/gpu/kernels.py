"""The two kernels that serve every layer alike."""

import triton
import triton.language as tl

from .device import Scalar, Tile, operand
from .images import load_fields


@triton.jit
def stage(
    rows: Tile,
    source: Tile,
    nodes: Scalar,
    sample_nodes: Scalar,
    CHANNELS_LAST: tl.constexpr,
    FIELDS: tl.constexpr,
    WIDTH: tl.constexpr,
    DIMENSION: tl.constexpr,
    NODES: tl.constexpr,
    LEVELS: tl.constexpr,
) -> None:
    """Copy a tensor into rows [node, component, field], with the fields zero-padded to WIDTH.

    A program takes 2^LEVELS components, which must divide DIMENSION.
    """
    tiles: tl.constexpr = WIDTH // 16
    count: tl.constexpr = 1 << LEVELS
    node = tl.program_id(0) // tiles * NODES + tl.arange(0, NODES)
    fields = tl.program_id(0) % tiles * 16 + tl.arange(0, 16)
    first = tl.program_id(1) * count
    image = source, nodes, sample_nodes
    components = load_fields(
        image, node, fields, first, count, LEVELS, DIMENSION, FIELDS, CHANNELS_LAST
    )
    out = rows + (node.to(tl.int64) * DIMENSION + first)[:, None] * WIDTH + fields[None, :]
    for index in tl.static_range(count):
        value = components[index].to(rows.dtype.element_ty)
        tl.store(out + index * WIDTH, value, (node < nodes)[:, None])


@triton.jit
def combine(
    source: Tile,
    out: Tile,
    columns: Tile,
    values: Tile,
    source_entry: Scalar,
    source_height: Scalar,
    source_width: Scalar,
    out_entry: Scalar,
    out_height: Scalar,
    out_width: Scalar,
    filled_height: Scalar,
    filled_width: Scalar,
    height: Scalar,
    width: Scalar,
    entries: Scalar,
    terms: Scalar,
    PRECISION: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Apply a sparse matrix along the first axis of [entry, height, width], given by strides.

    Turns weights into blocks, and the blocks' gradient into the weights'. What lies outside the
    filled part of the source counts as zero.
    """
    tiles = tl.cdiv(entries, TILE)
    entry = (tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)).to(tl.int64)
    pair = (tl.program_id(0) // tiles * TILE + tl.arange(0, TILE)).to(tl.int64)
    i, j = pair // width, pair % width
    exists = entry < entries
    filled = exists[:, None] & ((i < filled_height) & (j < filled_width))[None, :]
    start = source + (i * source_height + j * source_width)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for term in range(terms):
        column = tl.load(columns + term * entries + entry, exists, 0)
        value = tl.load(values + term * entries + entry, exists, 0.0)
        total += value[:, None] * tl.load(start + column[:, None] * source_entry, filled, 0.0)
    at = entry[:, None] * out_entry + (i * out_height + j * out_width)[None, :]
    tl.store(out + at, operand(total, out, 1, PRECISION), exists[:, None] & (i < height)[None, :])
