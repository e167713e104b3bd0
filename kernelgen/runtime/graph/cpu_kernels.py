"""The CPU's loop over products: gather a tile into slots, multiply, and add it to the result.

Unrolled classes bring their own gather and scatter, which this calls by address. Widths are whole
registers. No two tasks write to one row, and a row's sum has one order on any threads.
"""

from typing import NamedTuple

from ..cpu.products import multiply
from ..cpu.simd import (
    Pointer,
    address_of,
    at,
    call,
    floats,
    indices,
    integers,
    lanes,
    load,
    next_number,
    records,
    splat,
    store,
)
from ..cpu.transposes import transpose
from ..jit import inlined, subroutine
from .backend import FACTOR, WEIGHT, X, Y
from .products import MESSAGE, RECORD, SOURCES, TARGETS

TILE = 64
LIST_BYTES = 64 * TILE
"""A worker's scratch starts with room for a tile's lists and messages."""


class End(NamedTuple):
    """How a kind of group reads and writes one side, and how it multiplies towards that side.

    A strip is (slot, first slot at the other side, slots there, first matrix, whether an earlier
    strip has written the slot). Its matrices are stacked, so that it is one deep product.
    """

    slots: int
    gather: int
    scatter: int
    strips: int
    strip_count: int


class Call(NamedTuple):
    """Addresses and sizes. The operand in the hole is the result, and `factor` may be 0.

    A kind is two `End`s, the number of its matrices, and their order in the strips towards x.
    """

    hole: int
    x: int
    matrices: int
    y: int
    factor: int
    x_width: int
    y_width: int
    depth: int
    kinds: int
    slots: int
    next_task: int


class Schedule(NamedTuple):
    """Task t takes runs `tasks[t, 0:2]`, and owns the result's rows `tasks[t, 2:4]`.

    A run is (kind, first matrix, start, stop), where the last two are positions in `order`.
    """

    records: int
    rows: int
    order: int
    runs: int
    tasks: int
    task_count: int


def gather_sum(data: Pointer, slots: Pointer, width: int, count: int, lists: int) -> None:
    """Sum each list of rows into one slot. `lists` holds an address and a length for each."""
    for index in range(count):
        address, length = records(lists, 2)[index]
        rows, slot = indices(address), at(slots, index * width)
        for column in range(0, width, lanes(data)):
            total = load(data, rows[0] * width + column)
            for member in range(1, length):
                total = total + load(data, rows[member] * width + column)
            store(slot, column, total)


def scatter_sum(data: Pointer, slots: Pointer, width: int, count: int, lists: int) -> None:
    """Add each slot to every row of its list."""
    for index in range(count):
        address, length = records(lists, 2)[index]
        slot = at(slots, index * width)
        for member in range(length):
            row = at(data, indices(address)[member] * width)
            for column in range(0, width, lanes(data)):
                store(row, column, load(row, column) + load(slot, column))


def work(calls: Pointer, schedules: Pointer, scratch: Pointer, worker: int) -> None:
    """Take tasks until none is left."""
    job, schedule = calls[0], schedules[0]
    result = floats((job.x, job.matrices, job.y, job.factor)[job.hole], scratch)
    width = (job.x_width, job.x_width * job.y_width, job.y_width, job.y_width)[job.hole]
    task = next_number(integers(job.next_task))
    while task < schedule.task_count:
        first_run, last_run, first_row, last_row = records(schedule.tasks, 4)[task]
        for offset in range(first_row * width, last_row * width, lanes(result)):
            store(result, offset, splat(result, 0))
        for run in range(first_run, last_run):
            number, matrix, start, stop = records(schedule.runs, 4)[run]
            kind, size = records(job.kinds, 12)[number], job.x_width * job.y_width
            ends = End(*kind[:5]), End(*kind[5:10])
            matrices = at(floats(job.matrices, scratch), matrix * size)
            if job.hole == X:
                turned = at(_slots(scratch), TILE * job.slots * (job.x_width + job.y_width))
                for term in range(kind[10]):
                    steps = (0, job.y_width), (0, job.x_width), (1, job.x_width, job.y_width)
                    source = at(matrices, integers(kind[11])[term] * size)
                    transpose(source, at(turned, term * size), *steps)
                matrices = turned
            for first in range(start, stop, TILE):
                picks = indices(schedule.order + 4 * first)
                _tile(job, schedule, ends, matrices, picks, min(TILE, stop - first), scratch)
        task = next_number(integers(job.next_task))


@inlined
def _slots(scratch: Pointer) -> Pointer:
    return floats(address_of(scratch) + LIST_BYTES, scratch)


@inlined
def _tile(
    job: Call,
    schedule: Schedule,
    ends: tuple[End, End],
    matrices: Pointer,
    picks: Pointer,
    count: int,
    scratch: Pointer,
) -> None:
    lists = address_of(scratch)
    spans, messages = integers(lists), integers(lists + 32 * TILE)
    for index in range(count):
        record = indices(schedule.records + 4 * RECORD * picks[index])
        for side, column in enumerate((SOURCES, TARGETS)):
            spans[2 * (side * TILE + index)] = schedule.rows + 4 * record[column]
            spans[2 * (side * TILE + index) + 1] = record[column + 1]
        messages[index] = record[MESSAGE]
    source, target = ends
    x_slots = _slots(scratch)
    y_slots = at(x_slots, TILE * job.slots * job.x_width)
    x = floats(job.x, scratch), x_slots, job.x_width, count, lists
    y = floats(job.y, scratch), y_slots, job.y_width, count, lists + 16 * TILE
    factor = floats(job.factor, scratch)
    if job.hole != X:
        call(source.gather, x)
    if job.hole == X or job.hole == WEIGHT:
        call(target.gather, y)
        if job.factor:
            _scale(y_slots, factor, messages, count, target.slots, job.y_width)
    sides = (source, x_slots, job.x_width), (target, y_slots, job.y_width)
    inputs, outputs = sides[::-1] if job.hole == X else sides
    _multiply(job, inputs, outputs, matrices, count)
    if job.hole == X:
        call(source.scatter, x)
    elif job.hole == Y:
        if job.factor:
            _scale(y_slots, factor, messages, count, target.slots, job.y_width)
        call(target.scatter, y)
    elif job.hole == FACTOR:
        others = at(y_slots, TILE * job.slots * job.y_width)
        call(target.gather, (y[0], others, y[2], y[3], y[4]))
        for slot in range(count * target.slots):
            out = at(factor, messages[slot // target.slots] * job.y_width)
            for column in range(0, job.y_width, lanes(out)):
                offset = slot * job.y_width + column
                store(out, column, load(out, column) + load(y_slots, offset) * load(others, offset))


@inlined
def _multiply(
    job: Call,
    inputs: tuple[End, Pointer, int],
    outputs: tuple[End, Pointer, int],
    matrices: Pointer,
    count: int,
) -> None:
    (reader, in_slots, in_width), (writer, out_slots, out_width) = inputs, outputs
    in_pitch, out_pitch = reader.slots * in_width, writer.slots * out_width
    for strip in range(writer.strip_count):
        slot, first, length, term, adds = records(writer.strips, 5)[strip]
        left, out = at(in_slots, first * in_width), at(out_slots, slot * out_width)
        right, depth = (
            at(matrices, term * in_width * out_width),
            (length - 1) * in_width + job.depth,
        )
        steps, rows = (in_pitch, 1, out_width, out_pitch, depth, adds), count
        if job.hole == WEIGHT:
            steps, rows, right, out = (
                (1, in_pitch, out_pitch, out_width, count, 1),
                depth,
                out,
                right,
            )
        multiply(left, right, out, steps, rows, out_width // lanes(out))


@subroutine
def _scale(
    slots: Pointer, factor: Pointer, messages: Pointer, count: int, each: int, width: int
) -> None:
    for index in range(count):
        for column in range(0, width, lanes(slots)):
            value = load(factor, messages[index] * width + column)
            for slot in range(index * each, (index + 1) * each):
                store(slots, slot * width + column, load(slots, slot * width + column) * value)
