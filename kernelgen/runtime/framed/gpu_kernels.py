"""The loops of the generated Triton kernels. `gpu_edges` explains the arguments.

A *part* is a span of one side's components that fits in registers. `slots(block, start, S)` gives
its slots of the messages. A *group* is a few weights: `pairs(block, source, target, S)` gives, for
each, the source's and the target's slot in each of its terms.
"""

# Triton builds tuples at compile time, in ways that mypy cannot follow.
# mypy: disable-error-code="assignment, misc"
# ruff: noqa: RUF005

import triton
import triton.language as tl

from ..gpu.device import Bundle, Scalar, Tile
from .gpu_edges import (
    load_components,
    load_frames,
    load_radial,
    load_weight,
    locate,
    product,
    weight_places,
    zeros,
)


@triton.jit
def sum_messages(
    job: Bundle,
    walk: Bundle,
    program: Scalar,
    S: tl.constexpr,
    SIDE: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
    slots: tl.constexpr,
    back: tl.constexpr,
) -> None:
    """Sum a part of the messages at their nodes.

    Each row of the tile walks its own piece of the sorted edges, so hubs and empty nodes unbalance
    nothing. It stores its sum at a node's last edge. What it holds in the end goes to `rests`.
    """
    out, rests, order, starts, length = walk
    width: tl.constexpr = S.targets if SIDE else S.sources
    pitch: tl.constexpr = S.target_pitch if SIDE else S.source_pitch
    size: tl.constexpr = SPAN[1] - SPAN[0]
    tiles: tl.constexpr = (width + S.fields - 1) // S.fields
    count, start = job[8], program % tiles * S.fields
    pieces = (program // tiles).to(tl.int64) * S.edges + tl.arange(0, S.edges)
    totals = zeros(size, S.edges, S.fields)
    for step in range(length):
        place = pieces * length + step
        edges = tl.load(order + tl.minimum(place, count - 1))
        nodes, block = tl.load(job[6 + SIDE] + edges), locate(job, edges, S)
        is_last = tl.load(starts + nodes + 1) == place + 1
        u = slots(block, start, S)
        messages, kept = back(load_frames(block, SIDE, COLUMNS), u), ()
        for i in tl.static_range(size):
            total = totals[i] + messages[i]
            _store(out + nodes * pitch + (SPAN[0] + i) * width, is_last, start, total, width)
            kept = kept + (tl.where(is_last[:, None], 0.0, total),)
        totals = kept
    for i in tl.static_range(size):
        rows = rests + pieces * pitch + (SPAN[0] + i) * width
        _store(rows, pieces * length < count, start, totals[i], width)


@triton.jit
def _store(rows: Tile, exists: Tile, start: Scalar, x: Tile, WIDTH: tl.constexpr) -> None:
    columns = start + tl.arange(0, x.shape[1])[None, :]
    tl.store(rows[:, None] + columns, x, exists[:, None] & (columns < WIDTH))


@triton.jit(do_not_specialize=["length"])
def add_rests(
    out: Tile, rests: Tile, starts: Tile, length: Scalar, PITCH: tl.constexpr, TILE: tl.constexpr
) -> None:
    """Add to a node the rests of the pieces that end among its edges, before the last."""
    tiles: tl.constexpr = (PITCH + TILE - 1) // TILE
    node = (tl.program_id(0) // tiles).to(tl.int64)
    columns = tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)
    first = tl.load(starts + node) // length
    stop = tl.maximum(tl.load(starts + node + 1) - 1, 0) // length
    if first < stop:
        total = tl.load(out + node * PITCH + columns, columns < PITCH)
        rests += first * PITCH
        for _ in range(stop - first):
            total += tl.load(rests + columns, columns < PITCH)
            rests += PITCH
        tl.store(out + node * PITCH + columns, total, columns < PITCH)


@triton.jit
def add_frame_slopes(
    job: Bundle,
    out: Tile,
    S: tl.constexpr,
    SIDE: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
    slots: tl.constexpr,
    slopes: tl.constexpr,
) -> None:
    """Add a part's share to the derivative by one side's frames, for a tile of edges."""
    edges = tl.program_id(0).to(tl.int64) * S.edges + tl.arange(0, S.edges)
    block, lanes = locate(job, edges, S), tl.arange(0, S.fields)[None, :]
    # A tile holds many columns' sums. Alone, each would be repeated in all the threads of a row.
    totals = zeros((len(COLUMNS) + S.fields - 1) // S.fields, S.edges, S.fields)
    for start in range(0, S.targets if SIDE else S.sources, S.fields):
        u = slots(block, start, S)
        found, sums = slopes(u, load_components(block, start, S, SIDE, SPAN, S.fields)), ()
        for i in tl.static_range(len(totals)):
            total = totals[i]
            for k in tl.static_range(i * S.fields, min((i + 1) * S.fields, len(COLUMNS))):
                total = tl.where(lanes == k % S.fields, total + tl.sum(found[k], 1)[:, None], total)
            sums = sums + (total,)
        totals = sums
    tl.debug_barrier()  # an earlier part may have the same columns
    for i in tl.static_range(len(totals)):
        columns = tl.full((1, S.fields), -1, tl.int32)
        for k in tl.static_range(i * S.fields, min((i + 1) * S.fields, len(COLUMNS))):
            columns = tl.where(lanes == k % S.fields, COLUMNS[k], columns)
        at = out + edges[:, None] * S.frame_pitch + columns
        exists = block[6][:, None] & (columns >= 0)
        tl.store(at, tl.load(at, exists) + totals[i], exists)


@triton.jit
def _correlation(terms: Bundle) -> Tile:
    total = terms[0][0] * terms[0][1]
    for k in tl.static_range(1, len(terms)):
        total += terms[k][0] * terms[k][1]
    return total


@triton.jit
def start_radial_slopes(job: Bundle, S: tl.constexpr) -> Bundle:
    """Return a program's edges, their block, its first radial feature, and zeros."""
    tiles: tl.constexpr = (S.features + S.slopes - 1) // S.slopes
    edges = (tl.program_id(0) // tiles).to(tl.int64) * S.edges + tl.arange(0, S.edges)
    first = tl.program_id(0) % tiles * S.slopes
    return edges, locate(job, edges, S), first, tl.full((S.edges, S.slopes), 0, tl.float32)


@triton.jit
def add_radial_slopes(
    total: Tile,
    block: Bundle,
    first: Scalar,
    S: tl.constexpr,
    WEIGHTS: tl.constexpr,
    pairs: tl.constexpr,
) -> Tile:
    """Add a group's share to the derivative by the radial features from `first` on."""
    for target in range(0, S.targets, S.fields):
        if S.mixes:
            for source in range(0, S.sources, S.depth):
                terms = pairs(block, source, target, S)
                for feature in range(first, tl.minimum(first + S.slopes, S.features)):
                    sums = tl.full((S.edges, S.fields), 0, tl.float32)
                    for i in tl.static_range(len(WEIGHTS)):
                        w = load_weight(block, WEIGHTS[i], feature, source, target, S)
                        for k in tl.static_range(len(terms[i])):
                            mixed = product(terms[i][k][0], w, tl.zeros_like(sums), block, S)
                            sums += mixed * terms[i][k][1]
                    is_here = first + tl.arange(0, S.slopes)[None, :] == feature
                    total = tl.where(is_here, total + tl.sum(sums, 1)[:, None], total)
        else:
            terms = pairs(block, target, target, S)
            for i in tl.static_range(len(WEIGHTS)):
                w = load_weight(block, WEIGHTS[i], first, target, target, S)
                if S.step == 1:
                    total += tl.sum(_correlation(terms[i]) * w, 1)[:, None]
                else:
                    total = product(_correlation(terms[i]), tl.trans(w), total, block, S)
    return total


@triton.jit
def store_radial_slopes(
    out: Tile, edges: Tile, block: Bundle, first: Scalar, total: Tile, S: tl.constexpr
) -> None:
    """Finish what `start_radial_slopes` began."""
    _store(out + edges * S.features, block[6], first, total, S.features)


@triton.jit
def sum_weight_slopes(
    job: Bundle,
    out: Tile,
    length: Scalar,
    program: Scalar,
    S: tl.constexpr,
    WEIGHTS: tl.constexpr,
    pairs: tl.constexpr,
) -> None:
    """Write a tile of the derivative by a group's weights, over one piece of the edges."""
    across: tl.constexpr = (S.targets + S.fields - 1) // S.fields
    down: tl.constexpr = (S.sources + S.depth - 1) // S.depth if S.mixes else 1
    deep: tl.constexpr = (S.features + S.step - 1) // S.step
    target = program % across * S.fields
    source = program // across % down * S.depth if S.mixes else target
    feature = program // (across * down) % deep * S.step
    piece = (program // (across * down * deep)).to(tl.int64)
    totals = zeros(len(WEIGHTS), S.depth if S.mixes else S.step, S.fields)
    for step in range(0, tl.minimum(length, job[8] - piece * length), S.edges):
        block = locate(job, piece * length + step + tl.arange(0, S.edges), S)
        terms, sums = pairs(block, source, target, S), ()
        radial = load_radial(block, feature, S)
        for i in tl.static_range(len(WEIGHTS)):
            total = totals[i]
            if S.mixes:
                for k in tl.static_range(len(terms[i])):
                    left = tl.trans(radial * terms[i][k][0])
                    total = product(left, terms[i][k][1], total, block, S)
            elif S.step == 1:
                total += tl.sum(radial * _correlation(terms[i]), 0)[None, :]
            else:
                total = product(tl.trans(radial), _correlation(terms[i]), total, block, S)
            sums = sums + (total,)
        totals = sums
    for i in tl.static_range(len(WEIGHTS)):
        at, exists = weight_places(WEIGHTS[i], feature, source, target, S)
        tl.store(out + piece * S.weights + at, totals[i], exists)
