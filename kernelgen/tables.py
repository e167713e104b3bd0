"""Tables that read the same in a terminal, a pipe and a notebook."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text


def rich_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[object]]
) -> Table:
    """Lay out left-aligned columns of labels, then right-aligned columns of numbers."""
    table = Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for heading in labels:
        table.add_column(Text(heading), overflow="fold")
    for heading in numbers:
        table.add_column(Text(heading), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


def plain_text(content: RenderableType, width: int) -> str:
    """Render without colour."""
    text = io.StringIO()
    Console(file=text, width=width, force_jupyter=False, color_system=None).print(content)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def text_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[object]]
) -> str:
    """Return a table as text, as wide as it needs to be."""
    return plain_text(rich_table(labels, numbers, rows), 10_000)
