"""Progress of a download, an import or packing, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    MofNCompleteColumn,
    Progress,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

from zoo.datasets.messages import note


@contextmanager
def progress(
    title: str, total: int, start: int = 0, *, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the amount done: a bar on a terminal, or a line each tenth."""
    note(title)
    console = Console(stderr=True)
    if console.is_terminal:
        amounts = (DownloadColumn(), TransferSpeedColumn()) if in_bytes else (MofNCompleteColumn(),)
        columns = BarColumn(), *amounts, TimeRemainingColumn()
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task("", total=total, completed=start)
            yield lambda done: bar.update(task, completed=done)
        return
    tenths = 10 * start // total

    def report(done: int) -> None:
        nonlocal tenths
        if tenths != (tenths := 10 * done // total):
            print(f"  {10 * tenths}%", file=sys.stderr)

    yield report
