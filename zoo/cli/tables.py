"""Tables and paragraphs for people. What is in them stays plain text."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

USUAL_WIDTH = 80
UNLIMITED_WIDTH = 10_000


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else USUAL_WIDTH


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: int = 0, *, prose: bool = False
) -> None:
    """The last `numbers` columns are aligned right.

    In a pipe a row stays on one line, for `grep`, unless the last column is `prose`.
    """
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False, show_header=any(headings))
    for index, column in enumerate(reversed(table.columns)):
        column.justify = "right" if index < numbers else "left"
        column.overflow = "fold"

    table.columns[0].no_wrap = all(len(row[0]) < USUAL_WIDTH // 2 for row in rows)
    for row in rows:
        table.add_row(*row)
    width = _width() if prose or sys.stdout.isatty() else UNLIMITED_WIDTH
    console = Console(markup=False, emoji=False, width=width)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_paragraph(text: str) -> None:
    print(textwrap.fill(text, _width(), break_on_hyphens=False, break_long_words=False))
