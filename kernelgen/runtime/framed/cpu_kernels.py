"""The loop over edges: turn, weigh, turn back and sum, one cache-sized tile at a time.

Every value of a job is an int64. An address is in bytes, and 0 means absent. A place counts scalars
in the worker's own scratch memory. Workers own whole nodes, so nothing needs atomics.
"""

from typing import NamedTuple

from ..cpu.products import multiply
from ..cpu.simd import (
    Pointer,
    at,
    call,
    floats,
    integers,
    lanes,
    load,
    load_first,
    records,
    splat,
    store,
    store_first,
    total,
)
from ..jit import inlined, subroutine


class End(NamedTuple):
    """One side. `turned` and `mixed` are places of tiles of its slots, or 0 if they are not needed.

    `matrices` are the blocks that give this side's slots, if the weights mix fields.
    """

    nodes: int
    fields: int
    row_pitch: int
    slot_pitch: int
    rows: int
    frames: int
    result: int
    frame_result: int
    turned: int
    mixed: int
    matrices: int
    into: int
    back: int
    slopes: int
    mix: int


class Job(NamedTuple):
    """Worker w takes the edges `order[bounds[w]:bounds[w + 1]]`, `tile` at a time.

    A block's record is its first scalar and its width in the source's slots, the same in the
    target's, and its place among the matrices. With no blocks, each field has its own weights.
    """

    source: End
    target: End
    tile: int
    order: int
    bounds: int
    frame_pitch: int
    features: int
    run: int
    radial: int
    radial_result: int
    blocks: int
    block_count: int
    weight: int
    transposed_weight: int
    weight_pitch: int
    products: int


class Places(NamedTuple):
    """Tiles in scratch memory. `weight_sums` is 0 if the weights need no gradient."""

    radial: int
    radial_pitch: int
    radial_sums: int
    spare: int
    spare_pitch: int
    weight_sums: int


def run_edges(jobs: Pointer, layouts: Pointer, scratch: Pointer, worker: int) -> None:
    """Do one worker's share."""
    job, places = jobs[0], layouts[0]
    bounds = integers(job.bounds)
    for start in range(bounds[worker], bounds[worker + 1], job.tile):
        edges, count = integers(job.order + 8 * start), min(job.tile, bounds[worker + 1] - start)
        for row in range(count):
            for feature in range(job.features):
                here = row * places.radial_pitch + feature
                scratch[places.radial_sums + here] = 0
                scratch[places.radial + here] = floats(job.radial, scratch)[
                    edges[row] * job.features + feature
                ]
        for end in (job.source, job.target):
            if end.turned:
                _turn(end, job.frame_pitch, edges, count, scratch)
        if job.block_count:
            _mix_fields(job, places, count, scratch)
        else:
            _weigh_fields(job, places, count, scratch)
        for end in (job.source, job.target):
            if end.mixed:
                _turn_back(end, job.frame_pitch, edges, count, scratch)
        if job.radial_result:
            for row in range(count):
                out = at(floats(job.radial_result, scratch), edges[row] * job.features)
                for feature in range(job.features):
                    out[feature] = scratch[places.radial_sums + row * places.radial_pitch + feature]


@subroutine
def _turn(end: End, frame_pitch: int, edges: Pointer, count: int, scratch: Pointer) -> None:
    for row in range(count):
        frame = at(floats(end.frames, scratch), edges[row] * frame_pitch)
        x = at(floats(end.rows, scratch), integers(end.nodes)[edges[row]] * end.row_pitch)
        call(end.into, (frame, x, at(scratch, end.turned + row * end.slot_pitch), end.fields))


@subroutine
def _turn_back(end: End, frame_pitch: int, edges: Pointer, count: int, scratch: Pointer) -> None:
    for row in range(count):
        slots = at(scratch, end.mixed + row * end.slot_pitch)
        frame, node = edges[row] * frame_pitch, integers(end.nodes)[edges[row]] * end.row_pitch
        if end.result:
            out = at(floats(end.result, scratch), node)
            call(end.back, (at(floats(end.frames, scratch), frame), slots, out, end.fields))
        if end.frame_result:
            out = at(floats(end.frame_result, scratch), frame)
            call(end.slopes, (slots, at(floats(end.rows, scratch), node), out, end.fields))


@inlined
def _weigh_fields(job: Job, places: Places, count: int, scratch: Pointer) -> None:
    """The last radial layer gives each edge its weights, which never leave the tile."""
    radial, spare = at(scratch, places.radial), at(scratch, places.spare)
    pitch, width, fields = places.spare_pitch, job.weight_pitch, job.source.fields
    vectors = width // lanes(scratch)
    if job.source.mixed or job.target.mixed:
        steps = places.radial_pitch, 1, width, pitch, job.features, 0
        multiply(radial, floats(job.weight, scratch), spare, steps, count, vectors)
    for end, other in ((job.source, job.target), (job.target, job.source)):
        for row in range(count if end.mixed else 0):
            given = at(scratch, other.turned + row * other.slot_pitch)
            out = at(scratch, end.mixed + row * end.slot_pitch)
            call(end.mix, (at(spare, row * pitch), given, out, fields))
    if places.weight_sums or job.radial_result:
        for row in range(count):
            source = at(scratch, job.source.turned + row * job.source.slot_pitch)
            target = at(scratch, job.target.turned + row * job.target.slot_pitch)
            call(job.products, (source, target, at(spare, row * pitch), fields))
    if places.weight_sums:
        steps = 1, places.radial_pitch, pitch, width, count, 1
        multiply(radial, spare, at(scratch, places.weight_sums), steps, job.features, vectors)
    if job.radial_result:
        steps = pitch, 1, places.radial_pitch, places.radial_pitch, width, 0
        matrix, sums = floats(job.transposed_weight, scratch), at(scratch, places.radial_sums)
        multiply(spare, matrix, sums, steps, count, places.radial_pitch // lanes(scratch))


@inlined
def _mix_fields(job: Job, places: Places, count: int, scratch: Pointer) -> None:
    """One product serves a run of radial features. No edge ever has a matrix of its own."""
    source, target = job.source, job.target
    spare, pitch = at(scratch, places.spare), places.spare_pitch
    for number in range(job.block_count):
        left, width, top, height, first = records(job.blocks, 5)[number]
        for feature in range(0, job.features, job.run):
            matrix, features = first + feature * width * height, (feature, job.run)
            for end, other, start, size, from_start, depth, side in (
                (source, target, left, width, top, height, 0),
                (target, source, top, height, left, width, 1),
            ):
                if end.mixed:
                    steps = other.slot_pitch, 1, job.run * size, pitch, depth, 0
                    weights = at(floats(end.matrices, scratch), matrix)
                    given = at(scratch, other.turned + from_start)
                    multiply(given, weights, spare, steps, count, job.run * size // lanes(scratch))
                    _combine(
                        places, features, (end.mixed + start, end.slot_pitch, size, count), scratch
                    )
                    if job.radial_result and not (side and source.mixed):
                        rows = end.turned + start, end.slot_pitch, size, count
                        _correlate(places, features, rows, scratch)
            if places.weight_sums:
                _spread(
                    places,
                    features,
                    (target.turned + top, target.slot_pitch, height, count),
                    scratch,
                )
                steps = 1, source.slot_pitch, pitch, job.run * height, count, 1
                given, sums = (
                    at(scratch, source.turned + left),
                    at(scratch, places.weight_sums + matrix),
                )
                multiply(given, spare, sums, steps, width, job.run * height // lanes(scratch))


Features = tuple[int, int]
"""The first of a run of radial features, and its length. A spare row has a part for each."""

Rows = tuple[int, int, int, int]
"""A block's slots in a tile: their place, pitch and width, and the number of edges."""


@subroutine
def _combine(places: Places, features: Features, rows: Rows, scratch: Pointer) -> None:
    """Sum the spare rows' parts, each times its radial feature, into the slots."""
    (first, run), (start, pitch, size, count) = features, rows
    for row in range(count):
        radial = at(scratch, places.radial + row * places.radial_pitch + first)
        parts, out = (
            at(scratch, places.spare + row * places.spare_pitch),
            at(scratch, start + row * pitch),
        )
        for field in range(0, size, lanes(scratch)):
            sums = load(out, field) if first else splat(scratch, 0)
            for part in range(run):
                sums = sums + splat(scratch, radial[part]) * load(parts, part * size + field)
            store_first(out, field, sums, size - field)


@subroutine
def _spread(places: Places, features: Features, rows: Rows, scratch: Pointer) -> None:
    """Fill the spare rows' parts with the slots, times each radial feature."""
    (first, run), (start, pitch, size, count) = features, rows
    for row in range(count):
        radial = at(scratch, places.radial + row * places.radial_pitch + first)
        parts, slots = (
            at(scratch, places.spare + row * places.spare_pitch),
            at(scratch, start + row * pitch),
        )
        for part in range(run):  # what spills past a part is overwritten by the next
            for field in range(0, size, lanes(scratch)):
                store(parts, part * size + field, splat(scratch, radial[part]) * load(slots, field))


@subroutine
def _correlate(places: Places, features: Features, rows: Rows, scratch: Pointer) -> None:
    """Add the slots' product with each of the spare rows' parts to that feature's derivative."""
    (first, run), (start, pitch, size, count) = features, rows
    for row in range(count):
        out = at(scratch, places.radial_sums + row * places.radial_pitch + first)
        parts, slots = (
            at(scratch, places.spare + row * places.spare_pitch),
            at(scratch, start + row * pitch),
        )
        for part in range(run):
            sums = splat(scratch, 0)
            for field in range(0, size, lanes(scratch)):
                rest = size - field
                sums = sums + load_first(slots, field, rest) * load_first(
                    parts, part * size + field, rest
                )
            out[part] += total(sums)
