"""Tables for people. What is in them stays plain text."""

UNLIMITED_WIDTH = 10_000


def print_table(headings: list[str], rows: list[list[str]], numbers: int = 0) -> None:
    """The last `numbers` columns are aligned right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for index, column in enumerate(reversed(table.columns)):
        column.justify = "right" if index < numbers else "left"
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False)
    if not console.is_terminal:
        console.width = UNLIMITED_WIDTH
    console.print(table)
