"""Plain-text tables, which read the same in a terminal, a pipe and a notebook."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def text_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[object]]
) -> str:
    """Lay out left-aligned columns of labels, then right-aligned columns of numbers."""
    table = Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for heading in labels:
        table.add_column(heading)
    for heading in numbers:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*map(str, row))
    text = io.StringIO()
    options = {"markup": False, "emoji": False, "force_jupyter": False, "force_terminal": False}
    Console(file=text, width=10_000, **options).print(table)  # type: ignore[arg-type]
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
