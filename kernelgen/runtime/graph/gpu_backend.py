"""The Triton back end. Products are written out and then summed, so nothing needs atomics."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..gpu.calls import Call
from ..integers import cdiv, round_up
from .arrays import Array, Bags, grouped, owners, ranges, starts_of
from .gpu_kernels import sum_rows, tail_gradient, tail_messages
from .gpu_tiles import BLOCK, gradient_tiles, message_tiles, precision, sum_tiles
from .products import GROUP, MESSAGE, SOURCES, TARGETS, Products
from .sums import Sums, on_device

_PIECES = 1024, 128
"""How many pieces the gradient of the table-driven groups has, and that of the unrolled ones."""

_LEAST_PIECE = 256


class Kernels(NamedTuple):
    """The generated kernels for the unrolled classes of one plan."""

    forward: Any
    adjoint: Any
    gradient: Any


class _Spans(NamedTuple):
    """Rows (kind, first matrix, start, stop, first output) by kernel, and the outputs' number."""

    tables: list[tuple[bool, Tensor]]
    outputs: int


class _Entries(NamedTuple):
    """For each row that a record adds to: that row, the output that it adds, and its message."""

    rows: Array
    outputs: Array
    messages: Array


class _Pass:
    """The tables for the messages to one side."""

    def __init__(self, products: Products, records: Array, side: int, device: torch.device) -> None:
        self._products, self._records, self._device = products, records, device
        self._side, self._height = side, products.heights[side == TARGETS]
        self._is_unrolled = products.kinds[records[:, GROUP]] > 0
        self._firsts = starts_of(np.where(self._is_unrolled, records[:, side + 1], 1))
        pieces = products.pieces(np.full_like(products.counts, BLOCK))
        self.spans = _spans(
            _table(products, pieces, self._firsts[pieces[1]]), self._firsts[-1], device
        )
        self.sums = Sums.of(Bags.of(*self._entries()[:2], self._height), device)

    def _entries(self) -> _Entries:
        starts, counts = self._records[:, self._side : self._side + 2].T
        places, records = ranges(np.zeros_like(counts), counts), owners(counts)
        return _Entries(
            self._products.rows[starts[records] + places],
            self._firsts[records] + places * self._is_unrolled[records],
            self._records[records, MESSAGE],
        )

    @cached_property
    def messages(self) -> Tensor:
        """The message of each pick of `sums`."""
        entries = self._entries()
        return on_device(entries.messages[grouped(entries.rows, self._height)[0]], self._device)

    @cached_property
    def by_message(self) -> tuple[Sums, Tensor]:
        """The outputs of each message, and the row that each adds to."""
        entries = self._entries()
        order, starts = grouped(entries.messages, len(self._products.graph.sources))
        sums = Sums.of(Bags(starts, entries.outputs[order]), self._device)
        return sums, on_device(entries.rows[order], self._device)


def _table(products: Products, pieces: tuple[Array, Array, Array], firsts: Array) -> Array:
    groups, starts, stops = pieces
    return np.stack(
        [products.kinds[groups], products.first_matrices[groups], starts, stops, firsts], 1
    )


def _spans(table: Array, count: int, device: torch.device) -> _Spans:
    parts = {False: table[table[:, 0] == 0], True: table[table[:, 0] > 0]}
    return _Spans(
        [(key, on_device(part, device)) for key, part in parts.items() if len(part)], int(count)
    )


class GpuBackend:
    """A `Backend` for float32 and bfloat16."""

    def __init__(
        self, products: Products, kernels: Mapping[str, Kernels], device: torch.device
    ) -> None:
        self._products, self._device = products, device
        self._kernels = kernels.get(products.plan.name, Kernels(None, None, None))
        products.reserve_entries()
        self._records = products.records[products.by_group]
        self._tables = on_device(self._records, device), on_device(products.rows, device)
        self._fold = Sums.of(products.fold, device)
        self._forward = _Pass(products, self._records, TARGETS, device)
        self._calls: dict[Hashable, list[Call]] = {}
        circuits = products.plan.circuits.values()
        self._slots = max((len(slots) for c in circuits for slots in c.slots), default=1)

    @cached_property
    def _adjoint(self) -> _Pass:
        return _Pass(self._products, self._records, SOURCES, self._device)

    @cached_property
    def _pieces(self) -> tuple[_Spans, Sums]:
        products, is_unrolled = self._products, self._products.kinds > 0
        totals = np.bincount(is_unrolled, products.counts, 2).astype(int).tolist()
        lengths = [
            max(round_up(cdiv(*pair), BLOCK), _LEAST_PIECE)
            for pair in zip(totals, _PIECES, strict=True)
        ]
        pieces = products.pieces(np.where(is_unrolled, lengths[1], lengths[0]))
        firsts = starts_of(products.sizes[pieces[0]])
        # The gradient's kernel has a kind for each part of a class.
        parts = np.array(
            [1, *(len(circuit.parts()) for circuit in products.plan.circuits.values())]
        )
        table = _table(products, pieces, firsts[:-1])
        counts, kinds = parts[table[:, 0]], starts_of(parts)[table[:, 0]]
        table = table.repeat(counts, 0)
        table[:, 0] = ranges(kinds, counts)
        return _spans(table, firsts[-1], self._device), Sums.of(
            products.unfold(pieces[0]), self._device
        )

    def fold(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the matrices that the graph uses, rounded once."""
        return self._sum(self._fold, _aligned(weight), dtype, precision(dtype, self._device))

    def apply(
        self, matrices: Tensor, rows: Tensor, factor: Tensor | None, width: int, adjoint: bool
    ) -> Tensor:
        """Map x to y, or y to x. Factors apply at y's side."""
        messages = self._messages(matrices, rows, factor if adjoint else None, adjoint)
        if adjoint or factor is None:
            sums = (self._adjoint if adjoint else self._forward).sums
            return self._sum(sums, messages, rows.dtype)
        scaling = _aligned(factor), self._forward.messages
        return self._sum(self._forward.sums, messages, rows.dtype, "ieee", *scaling)

    def weight_gradient(self, x: Tensor, y: Tensor, factor: Tensor | None) -> Tensor:
        """Sum each piece of a group apart, and then the pieces in order."""
        (tables, count), unfold = self._pieces
        widths, products = (x.shape[1], y.shape[1]), precision(x.dtype, self._device)

        def calls() -> Iterator[Call]:
            for is_unrolled, spans in tables:
                launch = gradient_tiles(widths, x, products, is_unrolled)
                tiles = cdiv(widths[0], launch["INPUTS"]) * cdiv(widths[1], launch["OUTPUTS"])
                kernel = self._kernels.gradient if is_unrolled else tail_gradient
                yield Call(kernel, (len(spans) * tiles,), spans, *self._tables, **launch)

        sums = x.new_empty((count, *widths), dtype=torch.float32)
        key = "gradient", widths, x.dtype, products, factor is None
        self._run(key, calls, sums, _aligned(x), _aligned(y), _aligned(factor))
        return self._sum(unfold, sums, torch.float32)

    def factor_gradient(self, matrices: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Return [messages, out]."""
        (sums, rows), messages = self._forward.by_message, self._messages(matrices, x, None, False)
        return self._sum(sums, messages, x.dtype, "ieee", _aligned(y), rows)

    def _messages(
        self, matrices: Tensor, rows: Tensor, factor: Tensor | None, adjoint: bool
    ) -> Tensor:
        tables, count = (self._adjoint if adjoint else self._forward).spans
        widths, products = (
            (rows.shape[1], matrices.shape[1 if adjoint else 2]),
            precision(rows.dtype, self._device),
        )

        def calls() -> Iterator[Call]:
            for is_unrolled, spans in tables:
                slots = self._slots if is_unrolled else 1
                launch = message_tiles(widths, rows, products, slots)
                grid = (len(spans) * cdiv(widths[1], launch["OUTPUTS"]),)
                kernel = self._kernels[adjoint] if is_unrolled else tail_messages
                yield Call(kernel, grid, spans, *self._tables, adjoint, **launch)

        out = rows.new_empty((count, widths[1]))
        key = adjoint, widths, rows.dtype, products, factor is None
        self._run(key, calls, out, _aligned(rows), _aligned(factor), matrices)
        return out

    def _sum(
        self,
        sums: Sums,
        data: Tensor,
        dtype: torch.dtype,
        rounding: str = "ieee",
        others: Tensor | None = None,
        other_picks: Tensor | None = None,
    ) -> Tensor:
        count, shape = sums.starts.shape[0] - 1, data.shape[1:]

        def calls() -> Iterator[Call]:
            launch = sum_tiles(shape.numel(), rounding)
            grid = (cdiv(count, launch["ROWS"]) * cdiv(launch["WIDTH"], launch["COLUMNS"]),)
            yield Call(sum_rows, grid, *sums, other_picks, count, **launch)

        out = data.new_empty((count, *shape), dtype=dtype)
        self._run((id(sums), shape, dtype, rounding, others is None), calls, out, data, others)
        return out

    def _run(self, key: Hashable, calls: Callable[[], Iterator[Call]], *tensors: Any) -> None:
        if key not in self._calls:
            self._calls[key] = list(calls())
        # Triton launches on the current device, whichever holds the tensors.
        with torch.cuda.device_of(tensors[0]):
            for call in self._calls[key]:
                call(*tensors)


def _aligned(x: Any) -> Any:
    """Kernels are compiled for addresses that 16 divides, which a slice's may not be."""
    return x.clone() if x is not None and x.data_ptr() % 16 else x
