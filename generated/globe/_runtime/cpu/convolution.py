"""The loop over nodes: gather, mix, multiply, mix, store, one cache-sized tile at a time."""

from ..jit import inlined
from .jobs import Call, Setup, Table, Tile
from .products import add_gradient, apply_block
from .simd import Pointer, address_of, at, call, floats, integers, lanes, load, records, store
from .staging import find_taps, forget_sample, move_rows
from .transposes import transpose

_SHARE = 8
"""Workers take whole multiples of this many nodes."""


def convolve(calls: Pointer, setups: Pointer, scratch: Pointer, worker: int) -> None:
    """Do one worker's share of the nodes. Shares are fixed, so results repeat exactly."""
    job, setup = calls[0], setups[0]
    shares = (job.nodes + _SHARE - 1) // _SHARE
    first = shares * worker // job.workers * _SHARE
    last = min(shares * (worker + 1) // job.workers * _SHARE, job.nodes)
    if job.bias:
        rows = setup.target
        shape = 1, rows.fields, rows.dimension
        public, cached = floats(job.bias, scratch), at(scratch, setup.bias)
        transpose(public, cached, (0, rows.dimension), (0, rows.width), shape)

    sample, node = divmod(first, setup.target.nodes)
    line, place = divmod(node, setup.gather.line_length)
    lines = setup.target.nodes // setup.gather.line_length
    slot = 0
    for start in range(first, last, setup.tile_nodes):
        count = min(setup.tile_nodes, last - start)
        for row in range(count):
            taps, slot = find_taps(setup, job.source, scratch, (sample, line, place), slot)
            patch = at(scratch, setup.patch.place + row * setup.patch.pitch)
            _mix(setup.patch_mix, address_of(taps), patch)
            place += 1
            if place == setup.gather.line_length:
                line, place = line + 1, 0
                if line == lines:
                    sample, line = sample + 1, 0
                    forget_sample(setup, scratch)
        if job.result.address:
            _write_result(job, setup, scratch, start, count)
        if job.cotangent.address:
            _add_block_gradient(job, setup, scratch, start, count)


@inlined
def _mix(mix: Table, rows: int, out: Pointer) -> None:
    for index in range(mix.length):
        function, table, length = records(mix.address, 3)[index]
        call(function, (rows, table, length, out))


@inlined
def _mix_tile(
    mix: Table, setup: Setup, scratch: Pointer, source: Tile, target: Tile, count: int
) -> None:
    taps = at(scratch, setup.ring.bookkeeping)
    for row in range(count):
        integers(address_of(taps))[0] = address_of(at(scratch, source.place + row * source.pitch))
        out = at(scratch, target.place + row * target.pitch)
        _mix(mix, address_of(taps), out)


@inlined
def _write_result(job: Call, setup: Setup, scratch: Pointer, start: int, count: int) -> None:
    spectrum, staged = setup.spectrum, setup.staged
    _multiply(setup, scratch, floats(job.blocks, scratch), count, False)
    _mix_tile(setup.synthesis, setup, scratch, spectrum, staged, count)
    if job.bias:
        for row in range(count):
            out = at(scratch, staged.place + row * staged.pitch)
            for channel in range(0, setup.target.dimension * setup.target.width, lanes(scratch)):
                store(out, channel, load(out, channel) + load(scratch, setup.bias + channel))
    move_rows(job.result, setup.target, start, count, at(scratch, staged.place), False)


@inlined
def _add_block_gradient(job: Call, setup: Setup, scratch: Pointer, start: int, count: int) -> None:
    staged = setup.staged
    move_rows(job.cotangent, setup.target, start, count, at(scratch, staged.place), True)
    _mix_tile(setup.analysis, setup, scratch, staged, setup.spectrum, count)
    _multiply(setup, scratch, at(scratch, setup.block_gradient), count, True)


@inlined
def _multiply(setup: Setup, scratch: Pointer, blocks: Pointer, count: int, gradient: bool) -> None:
    patch, spectrum = setup.patch, setup.spectrum
    for index in range(setup.products.length):
        in_patch, in_spectrum, in_blocks, depth, width = records(setup.products.address, 5)[index]
        a, c = at(scratch, patch.place + in_patch), at(scratch, spectrum.place + in_spectrum)
        shape, pitches = (count, depth, width), (patch.pitch, spectrum.pitch)
        if gradient:
            add_gradient(a, at(blocks, in_blocks), c, shape, pitches)
        else:
            apply_block(a, at(blocks, in_blocks), c, shape, pitches)
