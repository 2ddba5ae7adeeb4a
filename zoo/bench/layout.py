"""What the benchmark's tables share. They fit 80 columns."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from zoo.bench.report import Report

NOISY_SPREAD = 0.15


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def describe(machine: Report) -> str:
    cpu = f"{machine['processor']}: {machine['isa']}, {counted(machine['threads'], 'thread')}"
    return str(machine.get("gpu", cpu))


def setting(machine: Report, run: Report) -> str:
    return f"{describe(machine)}, {run['precision']}"


def noise_note(spreads: Iterable[float | None]) -> Iterator[str]:
    if (spread := max(filter(None, spreads), default=0)) > NOISY_SPREAD:
        yield f"Rounds differed by up to {spread:.0%}. Stop other programs, or raise --seconds."


def new_table(names: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        table.add_column(name, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def print_parts(console: Console, *parts: str | Table) -> None:
    for number, part in enumerate(parts):
        if number and Table in (type(part), type(parts[number - 1])):
            console.print()
        console.print(part, markup=False, highlight=False)
