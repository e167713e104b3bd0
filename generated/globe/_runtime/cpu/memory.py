"""Lay out a worker's scratch memory, and the tables that address it, for one width and size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from ..integers import cdiv, round_up
from ..plan import Butterfly, Program, Slot, Sparse
from ..windows import Neighbours, Route, neighbours
from .butterflies import butterfly_address
from .jobs import CHUNK, Gather, Ring, Rows, Setup, Table, Terms, Tile
from .machine import TILE_ROWS, VECTOR_BYTES, block_width
from .tracing import Arithmetic

_LINE = 16
"""Everything starts on a multiple of this many scalars: a cache line, and a whole register."""

_PATCH_BYTES = 256 * 1024
_RING_BYTES = 16 * 1024 * 1024
_TILE_NODES = (16, 32)


@dataclass(frozen=True, eq=False)
class Mixes:
    """A program's generated functions, one for each butterfly that has any output."""

    patch: Sequence[Arithmetic]
    synthesis: Sequence[Arithmetic]
    analysis: Sequence[Arithmetic]


def _flatten(job: tuple[Any, ...]) -> Iterator[int]:
    """Yield the integers of nested tuples, in the order in which compiled code stores them."""
    for item in job:
        if isinstance(item, tuple):
            yield from _flatten(item)
        else:
            yield item


def _odd_lines(size: int) -> int:
    """Pad a pitch so that consecutive rows spread over all the cache's sets."""
    return (cdiv(size, _LINE) | 1) * _LINE


class _Segments:
    """A row that holds, for each block and copy, its slots as [index, field].

    Butterflies store whole registers, so a slot's last one spills into the next slot, which is
    written later. Each segment ends with room for that spill.
    """

    def __init__(self, program: Program, counts: Sequence[int], rows: Rows) -> None:
        self._fields = rows.fields
        self.starts: dict[tuple[int, int], int] = {}
        size = 0
        for number, (block, count) in enumerate(zip(program.blocks, counts, strict=True)):
            for copy in range(block.copies):
                self.starts[number, copy] = size
                size += round_up((count - 1) * rows.fields + rows.width, _LINE)
        self.pitch = _odd_lines(size + _LINE)

    def places(self, slots: Sequence[Slot], uses: int) -> NDArray[np.int64]:
        """Return the place of each slot for each use."""
        first = [self.starts[s.block, s.copy] + s.first * self._fields for s in slots]
        steps = np.array([s.step * self._fields for s in slots], np.int64)
        return np.array(first, np.int64) + np.arange(uses)[:, None] * steps


class Memory:
    """A `Setup`, and the arrays whose addresses it holds."""

    def __init__(
        self,
        program: Program,
        mixes: Mixes,
        route: Route,
        fields: tuple[int, int],
        dtype: torch.dtype,
    ) -> None:
        self._program, self._dtype = program, dtype
        self._lanes = VECTOR_BYTES // dtype.itemsize
        self._arrays: list[NDArray[Any]] = []
        self._size = _LINE  # no place is 0

        table = neighbours(route)
        target = self._rows(table.targets, program.target_dimension, fields[0])
        source = self._rows(table.sources, program.source_dimension, fields[1])
        patch = _Segments(program, [block.rows for block in program.blocks], source)
        spectrum = _Segments(program, [block.columns for block in program.blocks], target)
        products, entries, self.block_size = self._blocks(patch, spectrum, source, target)
        fitting = [n for n in _TILE_NODES if n * patch.pitch * dtype.itemsize <= _PATCH_BYTES]
        tile_nodes = max(fitting, default=_TILE_NODES[0])
        coefficients = program.coefficients
        reached = [butterfly for butterfly in program.target if butterfly.slots]
        spare_rows = program.taps + 1 if table.reads > 1 or program.turns else 0
        weight_pitch = round_up(target.fields, _LINE)

        self.setup = Setup(
            source=source,
            target=target,
            gather=Gather(
                lines=self._keep(table.lines),
                places=self._keep(table.places),
                line_length=len(table.places),
                columns=program.taps * table.reads,
                reads=table.reads,
                sums=self._reserve(spare_rows * source.pitch),
                turns=self._keep(program.turns, f"f{dtype.itemsize}") if program.turns else 0,
            ),
            ring=self._ring(table, source),
            tile_nodes=tile_nodes,
            patch=self._tile(tile_nodes, patch.pitch),
            spectrum=self._tile(tile_nodes, spectrum.pitch),
            staged=self._tile(tile_nodes, target.pitch),
            patch_mix=self._mix(mixes.patch, program.patch, source, patch, to_slots=True),
            synthesis=self._mix(mixes.synthesis, program.target, target, spectrum, to_slots=False),
            analysis=self._mix(mixes.analysis, reached, target, spectrum, to_slots=True),
            products=products,
            entries=entries,
            weights=coefficients.shape[1],
            weights_to_entries=self._terms(coefficients, weight_pitch, table.scale),
            entries_to_weights=self._terms(coefficients.transposed(), weight_pitch, table.scale),
            weight_rows=self._tile(coefficients.shape[1], weight_pitch),
            entry_rows=self._tile(coefficients.shape[0], weight_pitch),
            bias=self._reserve(target.pitch),
            block_gradient=self._reserve(self.block_size + _LINE),
            scratch=self._size,
        )
        self.address = self._keep([*_flatten(self.setup)])

    def _keep(self, values: ArrayLike, dtype: Any = np.int64) -> int:
        self._arrays.append(np.ascontiguousarray(values, dtype))
        return self._arrays[-1].ctypes.data

    def _table(self, records: Sequence[Sequence[int]]) -> Table:
        return Table(self._keep(records), len(records))

    def _reserve(self, size: int) -> int:
        place = self._size
        self._size += round_up(size, _LINE)
        return place

    def _tile(self, rows: int, pitch: int) -> Tile:
        return Tile(self._reserve(rows * pitch), pitch)

    def _lanes_for(self, fields: int) -> int:
        """Narrow rows take half registers, so that AVX-512 wastes no lanes or cache lines."""
        return self._lanes // 2 if VECTOR_BYTES == 64 and 2 * fields <= self._lanes else self._lanes

    def _rows(self, nodes: int, dimension: int, fields: int) -> Rows:
        width = round_up(fields, self._lanes_for(fields))
        return Rows(nodes, dimension, fields, width, _odd_lines(dimension * width))

    def _ring(self, table: Neighbours, source: Rows) -> Ring:
        columns = table.places.shape[1]
        everything = cdiv(table.sources, CHUNK)
        affordable = _RING_BYTES // (CHUNK * source.pitch * self._dtype.itemsize)
        # The ring must hold one target's sources, and should hold all that lie between them.
        chunks = min(everything, table.span // CHUNK + 3, max(affordable, columns))
        integers = columns + chunks + everything
        return Ring(
            place=self._reserve(chunks * CHUNK * source.pitch),
            chunks=chunks,
            zero_row=self._reserve(source.pitch),
            bookkeeping=self._reserve(integers * 8 // self._dtype.itemsize),
        )

    def _blocks(
        self, patch: _Segments, spectrum: _Segments, source: Rows, target: Rows
    ) -> tuple[Table, Table, int]:
        """Store each block as a matrix [(row, source field), (column, target field)]."""
        products, entries = [], []
        size = 0
        for number, block in enumerate(self._program.blocks):
            depth = block.rows * source.fields
            width = block.columns * target.fields
            pitch = block_width(width, self._lanes)
            for copy in range(block.copies):
                ends = patch.starts[number, copy], spectrum.starts[number, copy]
                products.append((*ends, size, depth, pitch))
            entries += [
                (size + row * source.fields * pitch + column * target.fields, pitch)
                for row in range(block.rows)
                for column in range(block.columns)
            ]
            size += round_up(depth, 2 * TILE_ROWS) * pitch
        return self._table(products), self._table(entries), size

    def _mix(
        self,
        functions: Sequence[Arithmetic],
        butterflies: Sequence[Butterfly],
        rows: Rows,
        segments: _Segments,
        to_slots: bool,
    ) -> Table:
        """Record (input taps, input places, output places) for each use and register of fields.

        Registers come last first, so that what spills past the end of a slot is overwritten.
        """
        lanes = self._lanes_for(rows.fields)
        fields = np.arange(0, rows.fields, lanes)[::-1, None]
        records = []
        for function, butterfly in zip(functions, butterflies, strict=True):
            taps, components = np.divmod(np.array(butterfly.uses)[:, None], rows.dimension)
            slots = segments.places(butterfly.slots, len(butterfly.uses))[:, None] + fields
            members = components * rows.width + fields
            reads, writes = (members, slots) if to_slots else (slots, members)
            taps = np.broadcast_to(taps if to_slots else 0, reads.shape)
            table = self._keep(np.concatenate([taps, reads, writes], axis=2))
            address = butterfly_address(function, self._dtype, lanes)
            records.append((address, table, len(butterfly.uses) * len(fields)))
        return self._table(records)

    def _terms(self, matrix: Sparse, pitch: int, scale: float) -> Terms:
        return Terms(
            starts=self._keep(np.searchsorted(matrix.rows, np.arange(matrix.shape[0] + 1))),
            offsets=self._keep(np.array(matrix.columns) * pitch),
            values=self._keep(np.array(matrix.values) * scale, f"f{self._dtype.itemsize}"),
        )


memory = lru_cache(maxsize=256)(Memory)
