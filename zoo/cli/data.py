"""`zoo data`: list, download and import data sets."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import options

app = typer.Typer(help="List, download and import data sets.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A name from `zoo data list`.")]


@app.command("list")
def list_(as_json: options.AsJson = False) -> None:
    """Show the data sets that --data knows by name."""
    from rich.console import Console
    from rich.table import Table

    from zoo.datasets.cache import home
    from zoo.datasets.catalogue import CATALOGUE

    entries = CATALOGUE.values()
    if as_json:
        rows = [asdict(e.info) | {"status": e.status(), "credit": e.credit} for e in entries]
        options.print_json(rows)
        return
    table = Table("Name", "Image", "Classes", "Train", "Test", "Status", box=None, pad_edge=False)
    for column in table.columns[1:5]:
        column.justify = "right"
    for entry in entries:
        info = entry.info
        counts = (f"{n:,}" for n in (len(info.classes), info.train_size, info.test_size))
        table.add_row(info.name, "x".join(map(str, info.image_shape)), *counts, entry.status())
    Console().print(table)
    print()
    for entry in entries:
        print(f"{entry.info.name} is by {entry.credit}.")
    print(f"The cache is {home()}; ZOO_HOME moves it.")


@app.command()
def get(name: Name) -> None:
    """Download a data set now, or check the cached copy."""
    from zoo.datasets.catalogue import lookup

    _say_ready(lookup(name).open().name)


@app.command("import")
def import_(
    name: Name,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="Its folder or its archive.")],
) -> None:
    """Fill the cache from a copy that you already have."""
    from zoo.datasets.catalogue import Embedded, lookup
    from zoo.errors import ZooError

    entry = lookup(name)
    if isinstance(entry, Embedded):
        raise ZooError(
            f"{entry.info.name} ships with zoo and needs no import. Use `--data {entry.info.name}`."
        )
    entry.install(path)
    _say_ready(entry.info.name)


def _say_ready(name: str) -> None:
    print(f"{name} is ready. Try: zoo train resnet --data {name}")
