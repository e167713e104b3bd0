"""Triton kernels for graphs: the table-driven ones, and the pieces of the generated ones.

A program takes a span of the records, all of one group. `factors` is None where there are none.
Addresses are int64 throughout.
"""

# Triton builds tuples at compile time, in ways that mypy cannot follow.
# mypy: disable-error-code="assignment, misc"

import triton
import triton.language as tl

from ..gpu.device import Bundle, Scalar, Tile, operand
from . import products

SOURCES, TARGETS = tl.constexpr(products.SOURCES), tl.constexpr(products.TARGETS)
MESSAGE, RECORD = tl.constexpr(products.MESSAGE), tl.constexpr(products.RECORD)


@triton.jit
def locate(spans: Tile, tiles: tl.constexpr) -> Bundle:
    """Return a program's tile of channels and its span: kind, first matrix, start, stop, output."""
    span = spans + tl.program_id(0) // tiles * 5
    matrix, output = tl.load(span + 1).to(tl.int64), tl.load(span + 4).to(tl.int64)
    return (
        tl.program_id(0) % tiles,
        tl.load(span),
        matrix,
        tl.load(span + 2),
        tl.load(span + 3),
        output,
    )


@triton.jit
def select(
    data: Tile,
    records: Tile,
    rows: Tile,
    first: Scalar,
    stop: Scalar,
    SIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> Bundle:
    """Look up one side of a block of records. Those from `stop` on have no rows."""
    index = first + tl.arange(0, BLOCK)
    record = records + tl.minimum(index, stop - 1).to(tl.int64) * RECORD
    count = tl.where(index < stop, tl.load(record + SIDE + 1), 0)
    return data, rows + tl.load(record + SIDE), count, tl.load(record + MESSAGE)


@triton.jit
def _channels(data: Tile, row: Tile, exists: Tile, channels: Tile, WIDTH: tl.constexpr) -> Tile:
    at = data + row.to(tl.int64)[:, None] * WIDTH + channels[None, :]
    return tl.load(at, exists[:, None] & (channels < WIDTH)[None, :], 0.0).to(tl.float32)


@triton.jit
def gather(block: Bundle, member: Scalar, channels: Tile, WIDTH: tl.constexpr) -> Tile:
    """Load [records, channels] of one member's rows as float32, or zeros where there is none."""
    data, rows, count, _ = block
    exists = member < count
    return _channels(data, tl.load(rows + member, exists, 0), exists, channels, WIDTH)


@triton.jit
def load_factors(factors: Tile, block: Bundle, channels: Tile, WIDTH: tl.constexpr) -> Tile:
    """Load [records, channels] of the messages' factors."""
    if factors is None:
        return 1.0
    else:
        return _channels(factors, block[3], block[2] > 0, channels, WIDTH)


@triton.jit
def _gather_sum(block: Bundle, channels: Tile, WIDTH: tl.constexpr) -> Tile:
    total = gather(block, 0, channels, WIDTH)
    for member in range(1, tl.max(block[2])):
        total += gather(block, member, channels, WIDTH)
    return total


@triton.jit
def load_matrix(
    matrix: Tile,
    inputs: Tile,
    outputs: Tile,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    ADJOINT: tl.constexpr,
) -> Tile:
    """Load [inputs, outputs] of a matrix, or with ADJOINT of its transpose."""
    if ADJOINT:
        at = matrix + inputs[:, None] + outputs[None, :] * IN
    else:
        at = matrix + inputs[:, None] * OUT + outputs[None, :]
    return tl.load(at, (inputs < IN)[:, None] & (outputs < OUT)[None, :], 0.0)


@triton.jit
def store_rows(
    out: Tile, row: Tile, exists: Tile, channels: Tile, x: Tile, WIDTH: tl.constexpr
) -> None:
    """Store a tile [rows, channels]."""
    at = out + row.to(tl.int64)[:, None] * WIDTH + channels[None, :]
    tl.store(at, x.to(out.dtype.element_ty), exists[:, None] & (channels < WIDTH)[None, :])


@triton.jit
def tail_messages(
    out: Tile,
    data: Tile,
    factors: Tile,
    matrices: Tile,
    spans: Tile,
    records: Tile,
    rows: Tile,
    ADJOINT: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    PRECISION: tl.constexpr,
    BLOCK: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
) -> None:
    """Write a row for each record: the sum of its rows, times the group's one matrix."""
    tile, _, matrix, start, stop, first = locate(spans, (OUT + OUTPUTS - 1) // OUTPUTS)
    block = select(data, records, rows, start, stop, TARGETS if ADJOINT else SOURCES, BLOCK)
    outputs = tile * OUTPUTS + tl.arange(0, OUTPUTS)
    total = tl.zeros((BLOCK, OUTPUTS), tl.float32)
    for step in range(0, IN, INPUTS):
        inputs = step + tl.arange(0, INPUTS)
        summed = load_factors(factors, block, inputs, IN) * _gather_sum(block, inputs, IN)
        weights = load_matrix(matrices + matrix * (IN * OUT), inputs, outputs, IN, OUT, ADJOINT)
        total = tl.dot(operand(summed, data, 1, PRECISION), weights, total, PRECISION)
    store_rows(out, first + tl.arange(0, BLOCK), block[2] > 0, outputs, total, OUT)


@triton.jit
def tail_gradient(
    out: Tile,
    x: Tile,
    y: Tile,
    factors: Tile,
    spans: Tile,
    records: Tile,
    rows: Tile,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    PRECISION: tl.constexpr,
    BLOCK: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
) -> None:
    """Write a span's part of the gradient of its group's one matrix."""
    across: tl.constexpr = (OUT + OUTPUTS - 1) // OUTPUTS
    tile, _, _, start, stop, first = locate(spans, (IN + INPUTS - 1) // INPUTS * across)
    inputs = tile // across * INPUTS + tl.arange(0, INPUTS)
    outputs = tile % across * OUTPUTS + tl.arange(0, OUTPUTS)
    total = tl.zeros((INPUTS, OUTPUTS), tl.float32)
    for step in range(start, stop, BLOCK):
        sources = select(x, records, rows, step, stop, SOURCES, BLOCK)
        targets = select(y, records, rows, step, stop, TARGETS, BLOCK)
        left = operand(_gather_sum(sources, inputs, IN), x, 1, PRECISION)
        right = load_factors(factors, targets, outputs, OUT) * _gather_sum(targets, outputs, OUT)
        total = tl.dot(tl.trans(left), operand(right, y, 1, PRECISION), total, PRECISION)
    store_rows(out, first * IN + inputs, inputs < IN, outputs, total, OUT)


@triton.jit(do_not_specialize=["count"])  # or each batch might compile it anew
def sum_rows(
    out: Tile,
    data: Tile,
    others: Tile,
    starts: Tile,
    picks: Tile,
    factors: Tile,
    other_picks: Tile,
    count: Scalar,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Sum bags of rows, each times a factor, or times a row of `others`, where those are given."""
    tiles: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    row = tl.program_id(0) // tiles * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % tiles * COLUMNS + tl.arange(0, COLUMNS)
    start = tl.load(starts + row, row < count, 0)
    length = tl.load(starts + row + 1, row < count, 0) - start
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(0, tl.max(length), DEPTH):
        for offset in tl.static_range(DEPTH):  # independent loads, all in flight at once
            at, exists = start + step + offset, step + offset < length
            x = _channels(data, tl.load(picks + at, exists, 0), exists, columns, WIDTH)
            if factors is not None:
                x *= tl.load(factors + at, exists, 0.0)[:, None]
            if others is not None:
                x *= _channels(others, tl.load(other_picks + at, exists, 0), exists, columns, WIDTH)
            total += x
    store_rows(out, row, row < count, columns, operand(total, out, 1, PRECISION), WIDTH)
