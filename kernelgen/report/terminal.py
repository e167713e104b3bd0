"""The report as text that fits a width. Colour only repeats what the symbols say."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from ..tables import rich_table
from .notation import INK, Notation, colour, facts, share, shortened, visible
from .view import MOST_FEATURED, ClassView, Kernel, LayerView, Table, Tap, View

PIPED_WIDTH = 100

_LARGEST_KERNEL = 48
_LONGEST_LINE = 300
_NARROWEST_LABEL = 9
_BASIC_COLOURS = ("blue", "red", "green", "magenta", "yellow", "cyan", "white")


class Screen(NamedTuple):
    """Where the text goes. `colours` is rich's name for the ones that it has."""

    width: int
    colours: str | None

    def style(self, weight: int) -> str:
        """Colour a weight. Of sixteen colours, the nearest to any pale one is white."""
        if self.colours in ("standard", "windows"):
            return f"black on bright_{_BASIC_COLOURS[weight % len(_BASIC_COLOURS)]}"
        return f"{INK} on {colour(weight)}"


def report(view: View, screen: Screen) -> Iterator[RenderableType]:
    """Yield the report, line by line and table by table."""
    yield _heading(view.name, view.summary)
    yield from map(_line, view.notes)
    for table in view.tables:
        yield from _table(table, screen)
    for layer in view.layers:
        yield from _layer(layer, screen)


def class_pattern(view: ClassView, screen: Screen) -> Iterator[Text]:
    """Yield a class's group and its kernel, in as many pieces as the width needs."""
    yield _line(f"K[out, in] of class {view.name}:", "bold")
    lines = [facts(view) + ", plus the shared kernel" * bool(view.shared)]
    if view.drawing and view.drawing.caption:
        lines.append(view.drawing.caption)
    if view.group.generators:
        lines.append("generators: " + ", ".join(g.name for g in view.group.generators))
    yield from (_line(shortened(line, _LONGEST_LINE), "dim") for line in lines)
    notation = Notation()
    kernel, cut = view.applied.corner(_LARGEST_KERNEL, _LARGEST_KERNEL)
    names = [Text(visible(label), "dim") for label in ("", *kernel.rows.labels)]
    columns = [
        _padded([Text(visible(label), "dim"), *cells])
        for label, cells in zip(
            kernel.columns.labels, _columns(kernel, notation, screen), strict=True
        )
    ]
    while columns:
        piece = [_padded(names), columns.pop(0)]
        while columns and sum(len(c[0]) + 2 for c in (*piece, columns[0])) - 2 <= screen.width:
            piece.append(columns.pop(0))
        yield from (Text("  ").join(row) for row in zip(*piece, strict=True))
    yield from map(_line, filter(None, [cut, *notation.legend()]))


def _layer(layer: LayerView, screen: Screen) -> Iterator[RenderableType]:
    yield Text()
    yield _heading(layer.name, layer.summary)
    yield from (_line(f"{saving.what}: {share(saving)}") for saving in layer.savings)
    for table in (layer.index, *layer.tables):
        yield from _table(table, screen)
    featured = {number: layer.classes[number] for number in layer.featured}
    if notes := [f"In class {c.name}, {note}" for c in featured.values() for note in c.notes]:
        yield from map(_line, ["", *notes])
    if layer.stencil and (picture := _stencil(layer.stencil, screen)):
        yield Text("\nEach tap's kernel K[out, in], laid out as the stencil:", "bold")
        yield from picture
        for tap in layer.stencil:
            featured.pop(tap.class_number, None)
    for view in featured.values():
        yield Text()
        yield from class_pattern(view, screen)


def _stencil(taps: Sequence[Tap], screen: Screen) -> list[Text]:
    """Draw the whole stencil, or nothing if it does not fit."""
    notation = Notation()
    kernels = {tap: _columns(tap.kernel, notation, screen) for tap in taps}
    widest = max(len(cell) for columns in kernels.values() for cells in columns for cell in cells)
    step = (widest + 1) * taps[0].kernel.cells.shape[1] + 2
    if (max(tap.x for tap in taps) + 1) * step - 3 > screen.width:
        return []
    picture = []
    for _, found in groupby(sorted(taps, key=lambda tap: (tap.y, tap.x)), lambda tap: tap.y):
        band = list(found)
        lines = [Text() for _ in band[0].kernel.rows.labels]
        for tap in band:
            columns = (_padded(cells, widest) for cells in kernels[tap])
            for line, row in zip(lines, zip(*columns, strict=True), strict=True):
                line.append(" |" * (tap is not band[0]), "dim")
                line.pad_right(int(tap.x * step) - len(line))
                line.append(Text(" ").join(row))
        picture += [Text("-" * int((max(t.x for t in taps) + 1) * step - 3), "dim"), *lines]
    return [*picture[1:], *map(_line, notation.legend())]


def _columns(kernel: Kernel, notation: Notation, screen: Screen) -> list[list[Text]]:
    cells = [
        Text.assemble(*((str(t), screen.style(t.weight)) for t in notation.terms(terms)))
        or Text(".", "dim")
        for terms in kernel.combinations
    ]
    return [[cells[number] for number in column] for column in kernel.cells.T.tolist()]


def _padded(cells: Sequence[Text], least: int = 0) -> list[Text]:
    width = max(least, *map(len, cells))
    return [Text.assemble(" " * (width - len(cell)), cell) for cell in cells]


def _table(table: Table, screen: Screen) -> Iterator[RenderableType]:
    if not table.rows:
        return
    rows = [[*map(visible, row)] for row in table.rows[:MOST_FEATURED]]
    headings = [*map(visible, (*table.labels, *table.numbers))]
    yield Text()
    yield _line(table.title, "bold")
    if screen.width >= _NARROWEST_LABEL * len(headings):
        yield rich_table(headings[: len(table.labels)], headings[len(table.labels) :], rows)
    else:  # columns would break words and numbers apart
        for row in rows:
            pairs = (
                f"{name} {cell}".strip() for name, cell in zip(headings, row, strict=True) if cell
            )
            yield Text("- " + ", ".join(pairs))
    if rest := len(table.rows) - len(rows):
        yield Text(f"--html lists the other {rest:,}.", "dim")


def _heading(name: str, summary: str) -> Text:
    return Text.assemble((visible(name), "bold cyan"), (f": {visible(summary)}", "bold"))


def _line(text: str, style: str = "") -> Text:
    return Text(visible(text), style)
