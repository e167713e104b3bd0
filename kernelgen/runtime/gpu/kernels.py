"""The kernels that serve every layer alike."""

import triton
import triton.language as tl

from .device import Bundle, Scalar, Tile, operand
from .images import locate
from .patches import field_place


@triton.jit
def _look_up(table: Bundle, index: Tile, sample_rows: Scalar) -> Tile:
    """Return the row that a `Table` gives each index of a batch."""
    lines, places, line_count, line_length = table
    line = index // line_length
    within = tl.load(lines + line % line_count) + tl.load(places + index % line_length)
    return line // line_count * sample_rows + within


@triton.jit(do_not_specialize=["targets", "origin_count", "cells", "sample_cells", "framers"])
def stage(
    rows: Tile,
    origins: Tile,
    source: Tile,
    sums: Tile,
    source_table: Bundle,
    target_table: Bundle,
    cell_table: Bundle,
    nodes: Scalar,
    sample_nodes: Scalar,
    targets: Scalar,
    origin_count: Scalar,
    cells: Scalar,
    sample_cells: Scalar,
    framers: Scalar,
    CHANNELS_LAST: tl.constexpr,
    FIELDS: tl.constexpr,
    DIMENSION: tl.constexpr,
    NODES: tl.constexpr,
    COMPONENTS: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """Copy a tensor into rows [sample, chunk, component, cell, 16 fields], as a `Frame` says.

    The first `framers` programs zero the empty cells and list the targets' origins. Each of the
    others copies a tile, and stores its sum over the nodes if there are `sums`.
    """
    chunks: tl.constexpr = (FIELDS + 15) // 16
    sample_rows = chunks * DIMENSION * sample_cells
    if tl.program_id(0) < framers:
        index = tl.program_id(0) * CELLS + tl.arange(0, CELLS)
        origin = _look_up(target_table, tl.minimum(index, targets - 1), sample_rows)
        tl.store(origins + index, origin, index < origin_count)
        is_empty = (_look_up(cell_table, index, 0) < 0) & (index < cells)
        cell = (index // sample_cells).to(tl.int64) * sample_rows + index % sample_cells
        for plane in range(chunks * DIMENSION):
            blank = rows + (cell + plane * sample_cells)[:, None] * 16 + tl.arange(0, 16)[None, :]
            tl.store(blank, 0.0, is_empty[:, None])
    else:
        parts: tl.constexpr = DIMENSION // COMPONENTS
        part = (tl.program_id(0) - framers) % (chunks * parts)
        tile = (tl.program_id(0) - framers) // (chunks * parts)
        chunk, first = part // parts, part % parts * COMPONENTS
        node = (tile * NODES + tl.arange(0, NODES))[:, None]
        channel = tl.arange(0, 16 * COMPONENTS)[None, :]
        if parts > 1:
            channel = channel // COMPONENTS * DIMENSION + channel % COMPONENTS + first
        channel += chunk * 16 * DIMENSION
        channels: tl.constexpr = FIELDS * DIMENSION
        at = locate((source, nodes, sample_nodes), node, channel, channels, CHANNELS_LAST)
        values = tl.load(at, (node < nodes) & (channel < channels), 0.0)
        if sums is not None:
            total = tl.sum(values.to(tl.float32), 0, keep_dims=True)
            tl.store(sums + tile.to(tl.int64) * channels + channel, total, channel < channels)
        values = tl.permute(tl.reshape(values, NODES, 16, COMPONENTS), 2, 0, 1)
        lane = tl.arange(0, COMPONENTS * NODES)[:, None]
        copied = tile * NODES + lane % NODES
        row = _look_up(source_table, copied, sample_rows)
        row += (chunk * DIMENSION + first + lane // NODES) * sample_cells
        out = rows + row.to(tl.int64) * 16 + tl.arange(0, 16)[None, :]
        tl.store(out, tl.reshape(values, out.shape), copied < nodes)


@triton.jit
def fill_seams(
    rows: Tile,
    seams: Tile,
    turns: Tile,
    count: Scalar,
    sample_cells: Scalar,
    DIMENSION: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """Copy staged rows to where other charts read them. `seams` is `Seams`, a row for each."""
    tiles = tl.cdiv(count, CELLS)
    index = tl.program_id(0) % tiles * CELLS + tl.arange(0, CELLS)
    exists = index < count
    plane = (tl.program_id(0) // tiles).to(tl.int64)
    first, component = plane // DIMENSION * DIMENSION, plane % DIMENSION
    fields = rows + tl.arange(0, 16)[None, :]
    source = tl.load(seams + count + index, exists, 0)
    matrix = (
        turns + (tl.load(seams + 2 * count + index, exists, 0) * DIMENSION + component) * DIMENSION
    )
    total = tl.zeros((CELLS, 16), tl.float32)
    for column in range(DIMENSION):
        factor = tl.load(matrix + column, exists, 0.0)[:, None]
        at = fields + ((first + column) * sample_cells + source)[:, None] * 16
        total += factor * tl.load(at, factor != 0, 0.0).to(tl.float32)
    out = fields + (plane * sample_cells + tl.load(seams + index, exists, 0))[:, None] * 16
    tl.store(out, total.to(rows.dtype.element_ty), exists[:, None])


@triton.jit
def combine(
    source: Tile,
    out: Tile,
    columns: Tile,
    values: Tile,
    source_strides: Bundle,
    out_strides: Bundle,
    filled: Bundle,
    height: Scalar,
    width: Scalar,
    entries: Scalar,
    TERMS: tl.constexpr,
    TO_BLOCKS: tl.constexpr,
    PRECISION: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Apply a sparse matrix along the first axis of [entry, height, width], given by strides.

    Turns weights into blocks [chunk, entry, height, 16], and the blocks' gradient into the
    weights'. What lies outside the filled part of the source counts as zero.
    """
    tiles = tl.cdiv(entries, TILE)
    entry = (tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)).to(tl.int64)
    pair = (tl.program_id(0) // tiles * TILE + tl.arange(0, TILE)).to(tl.int64)
    i, j = pair // width, pair % width
    exists = entry < entries
    is_filled = exists[:, None] & ((i < filled[0]) & (j < filled[1]))[None, :]
    start = source + (i * source_strides[1] + j * source_strides[2])[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for term in range(TERMS):
        column = tl.load(columns + term * entries + entry, exists, 0)
        value = tl.load(values + term * entries + entry, exists, 0.0)
        weights = tl.load(start + column[:, None] * source_strides[0], is_filled, 0.0)
        total += value[:, None] * weights.to(tl.float32)
    if TO_BLOCKS:
        across = j // 16 * out_strides[2] + field_place(j % 16, out)
    else:
        across = j * out_strides[2]
    at = entry[:, None] * out_strides[0] + (i * out_strides[1] + across)[None, :]
    tl.store(out + at, operand(total, out, 1, PRECISION), exists[:, None] & (i < height)[None, :])
