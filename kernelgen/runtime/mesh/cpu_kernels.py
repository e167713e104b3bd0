"""The loop over vertices of a linear layer, which multiplies after the sum and not on each edge.

A vertex's *fan* sums each slot of its neighbours, times each order's cosine and sine of their
angles. Fans never leave the cache. Addresses and places are as in `framed/cpu_kernels.py`.
"""

from typing import NamedTuple

from ..cpu.products import multiply
from ..cpu.simd import Pointer, at, floats, integers, lanes, load, records, splat, store
from ..cpu.transposes import transpose
from ..jit import inlined

TILE = 48
EDGES_AT_ONCE = 16


class End(NamedTuple):
    """`rows` are [vertices, fields, components]. Inside, a row is [components, `padded` fields]."""

    rows: int
    tables: int
    fields: int
    padded: int
    components: int


class Job(NamedTuple):
    """One pass, from the rows of `given` to the `result` at the `wanted` end.

    A pass that `is_staging` only fills `staged`. A slot's record is its first component, its size,
    its column in a table, and whether it follows the other end's handedness. `waves` lists the
    columns with the cosines and sines. A block's record is its first scalar and its depth in a
    fan, the same in a row of the result, and its place among the matrices.
    """

    given: End
    wanted: End
    is_staging: int
    vertices: int
    workers: int
    staged: int
    result: int
    order: int
    starts: int
    neighbours: int
    shares: int
    table_pitch: int
    slots: int
    slot_count: int
    waves: int
    wave_count: int
    blocks: int
    block_count: int
    matrices: int


class Places(NamedTuple):
    """Tiles in scratch memory. `weight_sums` is 0 if the weights need no gradient."""

    turned: int
    waves: int
    wave_pitch: int
    fans: int
    fan_pitch: int
    products: int
    others: int
    row_pitch: int
    weight_sums: int


def run_vertices(jobs: Pointer, layouts: Pointer, scratch: Pointer, worker: int) -> None:
    """Do one worker's share."""
    job, places = jobs[0], layouts[0]
    first, last = job.vertices * worker // job.workers, job.vertices * (worker + 1) // job.workers
    if job.is_staging:
        pitch = job.given.components * job.given.padded
        _stage(
            job.given, first, last - first, at(floats(job.staged, scratch), first * pitch), pitch
        )
        return
    for start in range(first, last, TILE):
        count = min(TILE, last - start)
        for row in range(count):
            _fan(
                job, places, start + row, at(scratch, places.fans + row * places.fan_pitch), scratch
            )
        if job.result:
            _multiply(job, places, start, count, scratch)
        if places.weight_sums:
            _stage(job.wanted, start, count, at(scratch, places.others), places.row_pitch)
            for number in range(job.block_count):
                left, depth, top, width, matrix = records(job.blocks, 5)[number]
                fans, others = at(scratch, places.fans + left), at(scratch, places.others + top)
                steps = 1, places.fan_pitch, places.row_pitch, width, count, 1
                sums = at(scratch, places.weight_sums + matrix)
                multiply(fans, others, sums, steps, depth, width // lanes(scratch))


@inlined
def _stage(end: End, first: int, count: int, out: Pointer, pitch: int) -> None:
    size = end.fields * end.components
    rows, shape = at(floats(end.rows, out), first * size), (count, end.fields, end.components)
    transpose(rows, out, (size, end.components), (pitch, end.padded), shape)


@inlined
def _fan(job: Job, places: Places, vertex: int, out: Pointer, scratch: Pointer) -> None:
    """Write the vertex's own row, and then its sums [wave, slot, field]."""
    size, width = job.given.components * job.given.padded, job.slot_count * job.given.padded
    own = at(floats(job.staged, scratch), vertex * size)
    for offset in range(0, size, lanes(scratch)):
        store(out, offset, load(own, offset))
    first, last = integers(job.starts)[vertex], integers(job.starts)[vertex + 1]
    waves, turned = at(scratch, places.waves), at(scratch, places.turned)
    for start in range(first, max(last, first + 1), EDGES_AT_ONCE):
        count = min(EDGES_AT_ONCE, last - start)
        for row in range(count):
            edge = integers(job.order)[start + row]
            _turn(job, edge, at(turned, row * width), at(waves, row * places.wave_pitch))
        steps = 1, places.wave_pitch, width, width, count, start - first
        multiply(waves, turned, at(out, size), steps, job.wave_count, width // lanes(scratch))


@inlined
def _turn(job: Job, edge: int, slots: Pointer, waves: Pointer) -> None:
    fields = job.given.padded
    here = at(floats(job.wanted.tables, slots), edge * job.table_pitch)
    there = at(floats(job.given.tables, slots), edge * job.table_pitch)
    share = floats(job.shares, slots)[edge]
    for wave in range(job.wave_count):
        waves[wave] = share * here[integers(job.waves)[wave]]
    x = at(
        floats(job.staged, slots), integers(job.neighbours)[edge] * job.given.components * fields
    )
    for slot in range(job.slot_count):
        component, size, column, is_handed = records(job.slots, 4)[slot]
        sign, row, out = here[is_handed], at(x, component * fields), at(slots, slot * fields)
        a = splat(slots, sign * there[column])
        if size == 1:
            for field in range(0, fields, lanes(slots)):
                store(out, field, a * load(row, field))
        else:
            b = splat(slots, sign * there[column + 1])
            for field in range(0, fields, lanes(slots)):
                store(out, field, a * load(row, field) + b * load(row, fields + field))


@inlined
def _multiply(job: Job, places: Places, start: int, count: int, scratch: Pointer) -> None:
    """A summand's blocks are adjacent, so the first sets its components and the others add."""
    end, products, before = job.wanted, at(scratch, places.products), -1
    for number in range(job.block_count):
        left, depth, top, width, first = records(job.blocks, 5)[number]
        fans, matrix = at(scratch, places.fans + left), at(floats(job.matrices, scratch), first)
        steps = places.fan_pitch, 1, width, places.row_pitch, depth, int(top == before)
        multiply(fans, matrix, at(products, top), steps, count, width // lanes(scratch))
        before = top
    size, shape = end.fields * end.components, (count, end.components, end.fields)
    out = at(floats(job.result, scratch), start * size)
    transpose(products, out, (places.row_pitch, end.padded), (size, end.components), shape)
