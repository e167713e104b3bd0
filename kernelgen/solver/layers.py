"""Solve every class of a layer."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple

from ..algebra.exact import Matrix, Number, entries, frozen
from ..algebra.groupoids import EdgeClass
from ..domains import Layer
from .kernels import Solved, solve_class, transport
from .obstructions import obstructions

_MOST_REASONS = 8


class Entry(NamedTuple):
    """A place in the kernels of a star: K[tap][row, column]."""

    tap: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Solution:
    """A layer's whole space of equivariant kernels.

    Weights are numbered class by class. `kernel` gives each nonzero entry of the star's kernels
    as a combination of weights.
    """

    layer: Layer
    bases: dict[EdgeClass, Matrix]
    kernel: dict[Entry, dict[int, Number]]

    @property
    def dimension(self) -> int:
        """The number of free weights for each pair of fields."""
        return sum(basis.shape[0] for basis in self.bases.values())


def solve(layer: Layer) -> Solution:
    """Solve a layer, or refuse it if its symmetry leaves no weights."""
    solved: Solved = {}
    bases = {
        edge_class: solve_class(edge_class, layer.source, layer.target, solved)
        for edge_class in layer.groupoid.classes
    }
    solution = Solution(layer, bases, _kernel(layer, bases))
    if not solution.dimension:
        where = f"on a {layer.extent} stencil, " * bool(layer.stencil)
        layer.place.fail(
            f"{layer.name} has no possible weights: {where}the only "
            f"equivariant kernel from {layer.source.name} to {layer.target.name} is zero. "
            f"{'Use a larger size, or make' if where else 'Make'} one side 'regular'."
            + _reasons(solution)
        )
    return solution


def _reasons(solution: Solution) -> str:
    layer = solution.layer
    lines = (
        f"\n  In class {edge_class.name}, {obstruction}"
        for edge_class, basis in solution.bases.items()
        for obstruction in obstructions(edge_class, layer.source, layer.target, basis)
    )
    return "".join(islice(lines, _MOST_REASONS)) + "\n  And so on." * any(lines)


def _kernel(layer: Layer, bases: dict[EdgeClass, Matrix]) -> dict[Entry, dict[int, Number]]:
    counts = (basis.shape[0] for basis in bases.values())
    first_weight = dict(zip(bases, accumulate(counts, initial=0), strict=False))
    transports: dict[Hashable, Matrix] = {}
    kernel: dict[Entry, dict[int, Number]] = {}
    for tap, edge in enumerate(layer.groupoid.star.edges):
        edge_class = edge.edge_class
        key = edge_class.source, edge_class.target, *map(frozen, edge.transport)
        if key not in transports:
            transports[key] = transport(edge, layer.source, layer.target)
        width = layer.source.at(edge_class.source).dimension
        for (weight, at), value in sorted(entries(bases[edge_class] * transports[key]).items()):
            entry = Entry(tap, *divmod(at, width))
            kernel.setdefault(entry, {})[first_weight[edge_class] + weight] = value
    return kernel
