"""A fixed rule for the sizes at which the irrep kernels beat the dense one on a CPU.

Timing both would decide better, but a seeded run would then not repeat bit for bit.
Each price is in nanoseconds. They are least-squares fits to timings of random layers and shapes
on two AVX-512 cores; only their ratios matter.
"""

from math import inf, log2, prod
from operator import mul
from typing import NamedTuple

import torch

from ..integers import cdiv
from ..plan import LayerPlan, Program
from ..windows import Window
from .machine import HAS_HALF_MATRIX_UNITS, SQUARE, VECTOR_BYTES, block_width

Range = tuple[float, float]


class Profitable(NamedTuple):
    """The least and most input values for which the irrep basis pays. Dtypes only narrow it."""

    usual: Range
    by_dtype: dict[torch.dtype, Range]


class Work(NamedTuple):
    """Counts of what a call does, or the price of each. The first four grow with the input."""

    products: float  # multiply-adds of whole registers
    moves: float  # irreps: registers mixed. Dense: values read and written
    transposes: float  # only with channels first
    nodes: float
    weights: float
    calls: float


_PRICES = {  # by whether it is a training step: (irrep basis, dense)
    False: (Work(0.096, 0.33, 0.0, 11, 17, 68e3), Work(0.076, 0.23, 0.26, 0, 0.69, 53e3)),
    True: (Work(0.11, 0.34, 0.75, 47, 32, 150e3), Work(0.083, 0.73, 0.74, 17, 2.2, 220e3)),
}
_MARGIN = 1.2
"""The fits are rough, so the irrep basis must promise at least this speed-up."""

_REORDERING = 2.0
"""The price of moving one value to another channel and back, in a training step."""

_BFLOAT16_MARGIN = 3.0
"""Half precision runs here as float32, while the dense kernel may have bfloat16 products."""


def is_cheaper_restricted(
    plan: LayerPlan, window: Window, fields: tuple[int, int], itemsize: int
) -> bool:
    """Tell whether the subgroup's kernels take less for each node than the whole group's."""
    if (restriction := plan.restriction) is None or not plan.has_own_programs:
        return restriction is not None
    costs = [
        sum(map(mul, work(way, window, counts, itemsize, True, True)[0][:4], _PRICES[True][0]))
        for way, counts in ((restriction.plan, restriction.widened(fields)), (plan, fields))
    ]
    return bool(costs[0] + restriction.moved(fields) * _REORDERING < costs[1])


def profitable_sizes(
    plan: LayerPlan,
    window: Window,
    fields: tuple[int, int],
    itemsize: int,
    channels_last: bool,
    moved: int = 0,
) -> Profitable:
    """Return the ranges of input values in which both inference and training gain.

    `moved` channels are reordered for a subgroup's kernels.
    """
    usual, narrow = (
        _gains(plan, window, fields, itemsize, channels_last, margin, moved)
        for margin in (_MARGIN, _BFLOAT16_MARGIN)
    )
    if HAS_HALF_MATRIX_UNITS:
        return Profitable(usual, {torch.bfloat16: (inf, 0), torch.float16: (inf, 0)})
    return Profitable(usual, {torch.bfloat16: narrow})


def _gains(
    plan: LayerPlan,
    window: Window,
    fields: tuple[int, int],
    itemsize: int,
    channels_last: bool,
    margin: float,
    moved: int,
) -> Range:
    least, most = 0.0, inf
    # Under a stride, most sizes are even, and their samples are averages.
    window = window._replace(box=tuple(min(stride, 2) for stride in window.stride))
    for training, (irrep_prices, dense_prices) in _PRICES.items():
        irreps, dense = work(plan, window, fields, itemsize, channels_last, training)
        gains = [
            theirs * their_price - ours * our_price * margin
            for ours, our_price, theirs, their_price in zip(
                irreps, irrep_prices, dense, dense_prices, strict=True
            )
        ]
        gains[0] -= moved * _REORDERING / (2 if training else 4)  # the margin covers the rest
        slope, fixed = sum(gains[:4]) / (fields[1] * plan.source.dimension), sum(gains[4:])
        if slope > 0:
            least = max(least, -fixed / slope)
        elif slope < 0:
            most = min(most, fixed / -slope)
    return least, most


def work(
    plan: LayerPlan,
    window: Window,
    fields: tuple[int, int],
    itemsize: int,
    channels_last: bool,
    training: bool,
) -> tuple[Work, Work]:
    """Count the work of the irrep basis and of the dense kernel, for each input node."""
    lanes = VECTOR_BYTES // max(itemsize, 4)
    targets, sources = fields
    outputs = 1 / prod(window.stride)
    reads = prod(window.box)
    in_channels, out_channels = sources * plan.source.dimension, targets * plan.target.dimension

    def registers(count: int) -> int:
        return cdiv(count, lanes)

    def products(program: Program, targets: int, sources: int) -> float:
        return sum(
            block.copies
            * block.rows
            * sources
            * max(block_width(block.columns * targets, lanes) / lanes, 1)
            for block in program.blocks
        )

    def mixes(program: Program, sources: int) -> float:
        # The prices are for butterflies of up to 8 members. Longer ones have more stages.
        count = sum(
            len(b.uses) * (len(b.uses[0]) + len(b.slots)) * max(log2(len(b.uses[0])) / 3, 1)
            for b in program.patch
        )
        return count * registers(sources) + program.taps

    averages = 3 * (reads - 1) * plan.taps * registers(in_channels)
    ours = outputs * products(plan.forward, targets, sources)
    moves = outputs * (mixes(plan.forward, sources) + averages)
    theirs: float = outputs * plan.taps * in_channels * registers(out_channels)
    weights = plan.dimension * sources * registers(targets)
    if training:
        # With a stride, the weights' gradient is a third pass, and the adjoint visits every input.
        adjoint = products(plan.adjoint, sources, targets)
        ours += adjoint + (adjoint if outputs == 1 else ours)
        moves += mixes(plan.adjoint, targets) + (0 if outputs == 1 else moves)
        theirs += theirs + outputs * plan.taps * out_channels * registers(in_channels)
    passes = 1 if not training else 2 if outputs == 1 else 3
    squares: float = plan.source.dimension * cdiv(sources, SQUARE)
    squares += outputs * plan.target.dimension * cdiv(targets, SQUARE)
    values = in_channels + outputs * out_channels
    # Whole-tensor traffic stalls our loop, and a pointwise dense kernel has nothing to reorder.
    moves += passes * (3 * squares + values / 2)
    first = not channels_last
    if reads > 1 and plan.taps > 1:  # the dense kernel averages in a pass of its own
        values += 1.5 * in_channels
    reordered = values * first * (plan.taps > 1)
    return (
        Work(ours, moves, first * squares, outputs, passes * weights, passes),
        Work(theirs, values, reordered, outputs, plan.taps * in_channels * out_channels, 1),
    )
