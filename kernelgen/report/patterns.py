"""The weight sharing as text: every entry of a kernel, named by the weights that it holds."""

from collections.abc import Mapping, Sequence

from ..algebra.exact import Number
from ..solver import Entry, Solution

_WIDTH = 100


def sharing_pattern(solution: Solution) -> str:
    """Draw the whole stencil if it fits on a line, and otherwise one kernel for each class."""
    layer = solution.layer
    star = layer.groupoid.star
    rows = range(layer.target.at(star.centre).dimension)
    columns = range(layer.source.at(star.centre).dimension)
    cells = {entry: _combination(weights) for entry, weights in solution.kernel.items()}
    width = max(map(len, cells.values()))

    def kernel(tap: int) -> list[str]:
        return [
            " ".join(cells.get(Entry(tap, row, column), ".").rjust(width) for column in columns)
            for row in rows
        ]

    across = layer.stencil[-1]
    if across * (len(kernel(0)[0]) + 3) - 3 <= _WIDTH:
        bands = [
            _side_by_side([kernel(start + tap) for tap in range(across)])
            for start in range(0, len(star.edges), across)
        ]
        rule = "-+-".join(["-" * len(kernel(0)[0])] * across)
        return "Each tap's kernel K[out, in], laid out as the stencil:\n" + f"\n{rule}\n".join(
            bands
        )
    representatives = {
        edge.edge_class: tap
        for tap, edge in enumerate(star.edges)
        if star.group.index(edge.transport.target) == 0
    }
    return "\n\n".join(
        "\n".join([f"K[out, in] of class {c.name}:", *kernel(representatives[c])])
        for c in layer.groupoid.classes
    )


def _combination(weights: Mapping[int, Number]) -> str:
    factors = {1: "+", -1: "-"}
    terms = (
        factors.get(value, f"{'+' if value > 0 else ''}{value}*") + f"w{weight}"
        for weight, value in weights.items()
    )
    return "".join(terms).removeprefix("+")


def _side_by_side(blocks: Sequence[list[str]]) -> str:
    return "\n".join(" | ".join(line) for line in zip(*blocks, strict=True))
