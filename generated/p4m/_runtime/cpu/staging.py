"""Move nodes between tensors in the public order and rows in the cache."""

from ..jit import inlined, subroutine
from ..windows import TURN_BITS
from .jobs import CHUNK, Image, Rows, Setup
from .simd import Pointer, address_of, at, floats, integers, lanes, load, splat, store, store_first
from .transposes import transpose


@subroutine
def move_rows(
    image: Image, rows: Rows, start: int, count: int, cache: Pointer, inward: bool
) -> None:
    """Copy `count` nodes, numbered through the whole batch, into the cache or out of it."""
    stop = start + count
    while start < stop:
        sample, node = divmod(start, rows.nodes)
        run = min(stop - start, rows.nodes - node)
        public = at(floats(image.address, cache), sample * image.sample + node * image.node)
        if image.node == 1:  # channels first: a [field, node] matrix for each component
            outer = image.channel, rows.dimension * image.channel
            inner, matrices, length = (rows.width, rows.pitch), rows.dimension, run
        else:  # channels last: a [field, component] matrix for each node
            outer = image.node, rows.dimension
            inner, matrices, length = (rows.pitch, rows.width), run, rows.dimension
        if image.node != 1 and rows.dimension == 1:
            for row in range(run):
                here, there = at(cache, row * rows.pitch), at(public, row * image.node)
                read, write = (there, here) if inward else (here, there)
                for field in range(rows.fields):
                    write[field] = read[field]
        elif inward:
            transpose(public, cache, outer, inner, (matrices, rows.fields, length))
        else:
            transpose(cache, public, inner, outer, (matrices, length, rows.fields))
        cache = at(cache, run * rows.pitch)
        start += run


@inlined
def _ring_state(setup: Setup, scratch: Pointer) -> tuple[Pointer, Pointer, Pointer]:
    """Return the address of each tap's row, the chunk in each slot, and each chunk's place."""
    taps = address_of(at(scratch, setup.ring.bookkeeping))
    owners = taps + 8 * setup.gather.columns
    return integers(taps), integers(owners), integers(owners + 8 * setup.ring.chunks)


@inlined
def forget_sample(setup: Setup, scratch: Pointer) -> None:
    """Empty the ring. A place of 0 means that the chunk is not there."""
    _, owners, places = _ring_state(setup, scratch)
    for slot in range(setup.ring.chunks):
        places[owners[slot]] = 0
        owners[slot] = 0


@inlined
def find_taps(
    setup: Setup, image: Image, scratch: Pointer, target: tuple[int, int, int], slot: int
) -> tuple[Pointer, int]:
    """Bring the sources of the target (sample, line, place) into the ring.

    Returns the addresses of their rows, and the next slot to fill.
    """
    sample, line, place = target
    gather, ring, rows = setup.gather, setup.ring, setup.source
    addresses, owners, places = _ring_state(setup, scratch)
    lines = integers(gather.lines + 8 * line * gather.columns)
    shifts = integers(gather.places + 8 * place * gather.columns)
    tap = seen = 0
    while tap < gather.columns:
        node = lines[tap] + shifts[tap]
        row = ring.zero_row
        seen = max(seen, node)
        if 0 <= node < 1 << TURN_BITS:
            chunk = node // CHUNK
            if places[chunk] == 0:
                held = ring.place + slot * CHUNK * rows.pitch
                if places[owners[slot]] == held:
                    places[owners[slot]] = 0
                places[chunk], owners[slot] = held, chunk
                slot = (slot + 1) % ring.chunks
                count = min(CHUNK, rows.nodes - chunk * CHUNK)
                start = sample * rows.nodes + chunk * CHUNK
                move_rows(image, rows, start, count, at(scratch, held), True)
                tap = 0  # the evicted chunk may have held an earlier tap
                continue
            row = places[chunk] + node % CHUNK * rows.pitch
        addresses[tap] = address_of(at(scratch, row))
        tap += 1
    if gather.reads > 1:
        _sum_reads(setup, scratch, addresses)
    if seen >> TURN_BITS:
        for tap in range(gather.columns):
            if shifts[tap] >> TURN_BITS > 0:
                out = at(scratch, gather.sums + tap * rows.pitch)
                spare = at(scratch, gather.sums + gather.columns * rows.pitch)
                _fetch_turned(image, rows, sample, shifts[tap], gather.turns, spare, out)
                addresses[tap] = address_of(out)
    return addresses, slot


@subroutine
def _fetch_turned(
    image: Image, rows: Rows, sample: int, code: int, turns: int, spare: Pointer, out: Pointer
) -> None:
    """Load a node of another chart into this one's frame. It would only crowd the ring."""
    turn, node = divmod(code, 1 << TURN_BITS)
    move_rows(image, rows, sample * rows.nodes + node, 1, spare, True)
    matrix = at(floats(turns, out), (turn - 1) * rows.dimension**2)
    for row in range(rows.dimension):
        for field in range(0, rows.width, lanes(out)):
            total = splat(out, 0)
            for column in range(rows.dimension):
                factor = matrix[row * rows.dimension + column]
                if factor:
                    total = total + splat(out, factor) * load(spare, column * rows.width + field)
            store_first(out, row * rows.width + field, total, rows.width - field)


@inlined
def _sum_reads(setup: Setup, scratch: Pointer, addresses: Pointer) -> None:
    """Replace each tap's several rows by one that holds their sum."""
    gather, rows = setup.gather, setup.source
    for tap in range(gather.columns // gather.reads):
        total = at(scratch, gather.sums + tap * rows.pitch)
        partial = floats(addresses[tap * gather.reads], scratch)
        for read in range(1, gather.reads):
            row = floats(addresses[tap * gather.reads + read], scratch)
            for channel in range(0, rows.dimension * rows.width, lanes(scratch)):
                store(total, channel, load(partial, channel) + load(row, channel))
            partial = total
        addresses[tap] = address_of(total)
