"""The numba back end: share the products among threads, and launch the CPU's loop."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numba import types
from torch import Tensor

from ..cpu.jit import SCALARS, compiled, worker_address
from ..cpu.machine import TILE_ROWS, VECTOR_BYTES
from ..cpu.threads import run_workers
from ..integers import cdiv, round_up
from .arrays import Array, grouped, starts_of
from .backend import FACTOR, WEIGHT, X, Y
from .cpu_kernels import LIST_BYTES, TILE, Call, End, Schedule, gather_sum, scatter_sum, work
from .plan import Plan
from .products import GROUP, MESSAGE, Products
from .sums import Sums
from .terms import Circuit

_ROWS_IN_A_TASK = 2**13
"""Few enough for the cache, and enough for each matrix to be used many times once it is loaded."""

_PRODUCTS_FOR_A_THREAD = 512
_PIECES = 64
_LEAST_PIECE = 4 * TILE
_CPU = torch.device("cpu")


class Mix(NamedTuple):
    """The generated functions between one side's rows and its slots."""

    gather: Callable[..., None]
    scatter: Callable[..., None]


Kernels = Mapping[str, Sequence[tuple[Mix, Mix]]]
"""For each plan's name, the source's and the target's mix of each unrolled class."""


class _Tasks(NamedTuple):
    """A `Schedule`, and the arrays that its addresses point into."""

    schedule: Array
    tables: tuple[Array, ...]


class CpuBackend:
    """A `Backend` for float32 and float64."""

    def __init__(self, products: Products, kernels: Kernels) -> None:
        self._products, self._mixes = products, tuple(kernels[products.plan.name])
        self._fold = Sums.of(products.fold, _CPU)
        self._by_rows: dict[tuple[int, int], _Tasks] = {}

    def fold(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the matrices that the graph uses, padded to whole registers."""
        return _padded(self._fold(weight), 2)

    def apply(
        self, matrices: Tensor, rows: Tensor, factor: Tensor | None, width: int, adjoint: bool
    ) -> Tensor:
        """Map x to y, or y to x."""
        hole, widths = X if adjoint else Y, matrices.shape[1:]
        result = rows.new_empty(self._products.heights[not adjoint], widths[not adjoint])
        x, y = (result, _padded(rows)) if adjoint else (_padded(rows), result)
        self._run(hole, (x, matrices, y, factor), rows.shape[1], self._row_tasks(hole))
        return _cropped(result, width)

    def weight_gradient(self, x: Tensor, y: Tensor, factor: Tensor | None) -> Tensor:
        """Sum each piece of a group apart, and then the pieces in order."""
        tasks, count, unfold = self._pieces
        wide_x, wide_y = _padded(x), _padded(y)
        sums = x.new_empty(count, wide_x.shape[1], wide_y.shape[1])
        self._run(WEIGHT, (wide_x, sums, wide_y, factor), x.shape[1], tasks)
        return unfold(sums[:, : x.shape[1], : y.shape[1]])

    def factor_gradient(self, matrices: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Return [messages, out]."""
        result = x.new_empty(len(self._products.graph.sources), matrices.shape[2])
        operands = _padded(x), matrices, _padded(y), result
        self._run(FACTOR, operands, x.shape[1], self._row_tasks(FACTOR))
        return _cropped(result, y.shape[1])

    def _run(
        self,
        hole: int,
        operands: tuple[Tensor, Tensor, Tensor, Tensor | None],
        depth: int,
        tasks: _Tasks,
    ) -> None:
        x, matrices, y, factor = operands
        factor = None if factor is None else _padded(factor)
        kinds = _kinds(self._products.plan, self._mixes, x.dtype)
        workers = min(torch.get_num_threads(), len(tasks.tables[-1]))
        rows, matrix = TILE * kinds.slots, x.shape[1] * y.shape[1]
        extra = {X: kinds.terms * matrix, FACTOR: rows * y.shape[1]}.get(hole, 0)
        pitch = LIST_BYTES + (rows * (x.shape[1] + y.shape[1]) + extra) * x.itemsize
        scratch, next_task = torch.zeros(workers * pitch, dtype=torch.uint8), array("q", [0])
        call = Call(
            hole,
            x.data_ptr(),
            matrices.data_ptr(),
            y.data_ptr(),
            0 if factor is None else factor.data_ptr(),
            x.shape[1],
            y.shape[1],
            depth,
            kinds.table.ctypes.data,
            kinds.slots,
            next_task.buffer_info()[0],
        )
        packed, function = array("q", call), worker_address(work, Call, Schedule, x.dtype)
        addresses = packed.buffer_info()[0], tasks.schedule.ctypes.data, scratch.data_ptr()
        run_workers(function, *addresses, pitch, workers)

    def _row_tasks(self, hole: int) -> _Tasks:
        key = hole, torch.get_num_threads()
        if key not in self._by_rows:
            self._by_rows[key] = self._share_rows(*key)
        return self._by_rows[key]

    def _share_rows(self, hole: int, threads: int) -> _Tasks:
        """Give each task a range of the nodes that receive, with about as many products."""
        products, graph, side = self._products, self._products.graph, hole != X
        nodes = (graph.targets if side else graph.sources)[products.records[:, MESSAGE]]
        threads = min(threads, cdiv(len(nodes), _PRODUCTS_FOR_A_THREAD))
        count = round_up(cdiv(products.heights[side], _ROWS_IN_A_TASK), threads)
        loads = starts_of(
            np.bincount(nodes, products.sizes[products.records[:, GROUP]]).astype(int)
        )
        node_tasks = loads[:-1] * count // loads[-1]
        within, task_starts = grouped(node_tasks[nodes[products.by_group]], count)
        order = products.by_group[within]
        groups = products.records[order, GROUP]
        is_first = np.zeros(len(order) + 1, bool)
        is_first[1:-1], is_first[task_starts] = groups[1:] != groups[:-1], True
        bounds = is_first.nonzero()[0]
        groups = groups[bounds[:-1]]
        runs = products.kinds[groups], products.first_matrices[groups], bounds[:-1], bounds[1:]
        owned = node_tasks.searchsorted(np.arange(count + 1))
        if hole == FACTOR:
            owned = graph.targets.searchsorted(owned)
        elif products.plan.features[side]:
            owned = graph.rows[owned]
        firsts = bounds.searchsorted(task_starts)
        return self._tasks(order, runs, (firsts[:-1], firsts[1:], owned[:-1], owned[1:]))

    @cached_property
    def _pieces(self) -> tuple[_Tasks, int, Sums]:
        """Return a task for each piece, the number of their sums, and their map to the weights."""
        products = self._products
        length = max(round_up(cdiv(len(products.records), _PIECES), TILE), _LEAST_PIECE)
        groups, starts, stops = products.pieces(np.full_like(products.counts, length))
        sizes = products.sizes[groups]
        firsts, longest_first = starts_of(sizes), np.argsort((starts - stops) * sizes)
        tasks = longest_first, longest_first + 1, firsts[longest_first], firsts[longest_first + 1]
        runs = products.kinds[groups], firsts[:-1], starts, stops
        unfold = Sums.of(products.unfold(groups), _CPU)
        return self._tasks(products.by_group, runs, tasks), int(firsts[-1]), unfold

    def _tasks(self, order: Array, runs: Sequence[Array], tasks: Sequence[Array]) -> _Tasks:
        tables = self._products.records, self._products.rows, order
        columns = (np.stack(table, 1).astype(np.int64, copy=False) for table in (runs, tasks))
        arrays = *tables, *columns
        return _Tasks(np.array([*(a.ctypes.data for a in arrays), len(tasks[0])]), arrays)


class _Kinds(NamedTuple):
    """The table of kinds, the arrays that it points into, and the most slots and matrices."""

    table: Array
    arrays: list[Array]
    slots: int
    terms: int


@cache
def _kinds(plan: Plan, mixes: tuple[tuple[Mix, Mix], ...], dtype: torch.dtype) -> _Kinds:
    """Compile the mixes. Kind 0 is a group of one matrix."""
    summed = Mix(gather_sum, scatter_sum)
    circuits = [Circuit.of(np.zeros((1, 1), int), False), *plan.circuits.values()]
    arguments = *[types.CPointer(SCALARS[dtype])] * 2, *[types.int64] * 3
    table: list[int] = []
    arrays: list[Array] = []
    for circuit, sides in zip(circuits, [(summed, summed), *mixes], strict=True):
        order = sorted(range(len(circuit.pairs)), key=circuit.pairs.__getitem__)
        strips = _strips(sorted(circuit.pairs)), _strips([pair[::-1] for pair in circuit.pairs])
        arrays += [*strips, np.array(order)]
        for slots, mix, own in zip(circuit.slots, sides, strips, strict=True):
            gather, scatter = (compiled(function, *arguments) for function in mix)
            table += End(len(slots), gather, scatter, own.ctypes.data, len(own))
        table += [len(order), arrays[-1].ctypes.data]
    most = max(len(side) for circuit in circuits for side in circuit.slots)
    return _Kinds(np.array(table), arrays, most, max(len(c.pairs) for c in circuits))


def _strips(pairs: list[tuple[int, int]]) -> Array:
    """Join sorted pairs (slot written, slot read) where they read adjacent slots."""
    strips: list[list[int]] = []
    for term, (written, read) in enumerate(pairs):
        is_again = bool(strips) and strips[-1][0] == written
        if is_again and strips[-1][1] + strips[-1][2] == read:
            strips[-1][2] += 1
        else:
            strips.append([written, read, 1, term, is_again])
    return np.array(strips)


def _padded(x: Tensor, axes: int = 1) -> Tensor:
    multiple = max(VECTOR_BYTES // x.itemsize, TILE_ROWS)
    padding = [room for size in x.shape[: -axes - 1 : -1] for room in (0, -size % multiple)]
    return F.pad(x, padding) if any(padding) else x


def _cropped(x: Tensor, width: int) -> Tensor:
    return x if x.shape[1] == width else x[:, :width].clone(memory_format=torch.contiguous_format)
