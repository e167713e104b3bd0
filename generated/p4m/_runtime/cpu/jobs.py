"""What Python tells the compiled workers. Every value is an int64, so a job is one flat array.

An address is in bytes and 0 means absent. A place or pitch counts scalars, and a place is
relative to the worker's own scratch memory.
"""

from typing import NamedTuple

CHUNK = 16
"""Source nodes are brought into the cache this many at a time."""


class Image(NamedTuple):
    """A tensor in the public order, with its strides."""

    address: int
    sample: int
    channel: int
    node: int


class Rows(NamedTuple):
    """A feature in the kernels' order: for each node a row [component, field padded to `width`]."""

    nodes: int
    dimension: int
    fields: int
    width: int
    pitch: int


class Table(NamedTuple):
    """An array of integer records."""

    address: int
    length: int


class Ring(NamedTuple):
    """A first-in, first-out cache of source rows, so that the input is never copied whole."""

    place: int
    chunks: int
    zero_row: int
    bookkeeping: int


class Tile(NamedTuple):
    """Rows in scratch memory."""

    place: int
    pitch: int


class Gather(NamedTuple):
    """A `Neighbours` table, and rows for the taps that sum several reads or need turning."""

    lines: int
    places: int
    line_length: int
    columns: int
    reads: int
    sums: int
    turns: int


class Terms(NamedTuple):
    """A sparse matrix: row r has the (offset, value) pairs from `starts[r]` to `starts[r + 1]`."""

    starts: int
    offsets: int
    values: int


class Setup(NamedTuple):
    """All that stays the same from call to call.

    A mix's records are (function, table, length). A product's are (place in the patch, place in the
    spectrum, place in the blocks, depth, width). An entry's are (place, step to the next field).
    """

    source: Rows
    target: Rows
    gather: Gather
    ring: Ring
    tile_nodes: int
    patch: Tile
    spectrum: Tile
    staged: Tile
    patch_mix: Table
    synthesis: Table
    analysis: Table
    products: Table
    entries: Table
    weights: int
    weights_to_entries: Terms
    entries_to_weights: Terms
    weight_rows: Tile
    entry_rows: Tile
    bias: int
    block_gradient: int
    scratch: int


class Weights(NamedTuple):
    """A tensor [target fields, source fields, dimension], with its first two strides."""

    address: int
    target: int
    source: int


class Call(NamedTuple):
    """The operands of one contraction."""

    nodes: int
    workers: int
    blocks: int
    bias: int
    source: Image
    result: Image
    cotangent: Image
    weight: Weights
    weight_gradient: Weights

    def flattened(self) -> tuple[int, ...]:
        """Return the integers in order. This runs for every call, so it does not recurse."""
        nodes, workers, blocks, bias, source, result, cotangent, weight, gradient = self
        return nodes, workers, blocks, bias, *source, *result, *cotangent, *weight, *gradient
