"""Progress bars, on a terminal only."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")

_INTERVAL = 0.3


def with_progress(items: Sequence[Item], description: str) -> Iterator[Item]:
    """Show a bar once the work has taken a moment. No thread redraws it, to disturb timings."""
    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
    task, drawn = bar.add_task(description, total=len(items)), time.monotonic()
    try:
        for done, item in enumerate(items):
            if time.monotonic() > drawn + _INTERVAL and sys.stderr.isatty():
                bar.start()
                bar.update(task, completed=done, refresh=True)
                drawn = time.monotonic()
            yield item
    finally:
        if bar.live.is_started:
            bar.stop()
