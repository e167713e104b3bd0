"""The weight sharing as text: every entry of a kernel, named by the weights that it holds."""

from collections.abc import Iterator, Mapping, Sequence

from ..algebra.exact import Number, entries, expression
from ..solver import Entry, Solution

_WIDTH = 100


def sharing_pattern(solution: Solution) -> str:
    """Draw the whole stencil if it fits on a line, and otherwise one kernel for each class."""
    layer = solution.layer
    star = layer.groupoid.star
    rows = range(layer.target.at(star.centre).dimension)
    columns = range(layer.source.at(star.centre).dimension)
    cells = {entry: combination(weights) for entry, weights in solution.kernel.items()}
    width = max(map(len, cells.values()), default=1)

    def kernel(tap: int) -> list[str]:
        return [
            " ".join(cells.get(Entry(tap, row, column), ".").rjust(width) for column in columns)
            for row in rows
        ]

    across = layer.stencil[-1]
    if len(layer.stencil) > 1 and across * (len(kernel(0)[0]) + 3) - 3 <= _WIDTH:
        bands = [
            _side_by_side([kernel(start + tap) for tap in range(across)])
            for start in range(0, len(star.edges), across)
        ]
        rule = "-+-".join(["-" * len(kernel(0)[0])] * across)
        return "Each tap's kernel K[out, in], laid out as the stencil:\n" + f"\n{rule}\n".join(
            bands
        )
    return "\n\n".join(_class_patterns(solution))


def _class_patterns(solution: Solution) -> Iterator[str]:
    first = 0
    for edge_class, basis in solution.bases.items():
        sizes = (
            solution.layer.target.at(edge_class.target),
            solution.layer.source.at(edge_class.source),
        )
        height, width = (size.dimension for size in sizes)
        sums: list[dict[int, Number]] = [{} for _ in range(height * width)]
        for (weight, at), value in sorted(entries(basis).items()):
            sums[at][first + weight] = value
        cells = [combination(weights) or "." for weights in sums]
        cells = [cell.rjust(max(map(len, cells))) for cell in cells]
        lines = (" ".join(cells[row * width : (row + 1) * width]) for row in range(height))
        yield "\n".join([f"K[out, in] of class {edge_class.name}:", *lines])
        first += basis.shape[0]


def combination(weights: Mapping[int, Number]) -> str:
    """Write an entry of a kernel."""
    terms = (f"{_factor(value)}w{weight}" for weight, value in weights.items())
    return "".join(terms).removeprefix("+")


def _factor(value: Number) -> str:
    number = expression(value)
    text = str(abs(number)) if not number.is_Add else f"({abs(number)})"
    return ("+" if number > 0 else "-") + ("" if abs(number) == 1 else f"{text}*")


def _side_by_side(blocks: Sequence[list[str]]) -> str:
    return "\n".join(" | ".join(line) for line in zip(*blocks, strict=True))
