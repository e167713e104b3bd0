"""A square grid's stencil."""

from itertools import product

from ...solver import Solution
from .geometry import Stencil


def grid(solution: Solution) -> Stencil:
    """The last axis runs to the right, and the one before it down."""
    axes = ([step - (size - 1) / 2 for step in range(size)] for size in solution.layer.stencil)
    return Stencil(solution, [offset[::-1] for offset in product(*axes)])
