"""`zoo data`: list, download, import, pack and time data sets."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import completion, options
from zoo.cli.bench import Peer
from zoo.cli.tables import print_paragraph, print_table
from zoo.errors import ZooError

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="A name from `zoo data list`.", autocompletion=completion.data_sets
    ),
]

_RECIPES = {
    "mnist": "mnist/cnn",
    "fashion-mnist": "mnist/cnn",
    "tinyshakespeare": "char-rnn",
    "imdb": "imdb/lstm",
    "imagenet": "imagenet/resnet",
    "imagenette": "imagenet/resnet",
}


def list_(as_json: options.AsJson = False) -> None:
    """Show the data sets that --data knows by name."""
    from zoo.datasets.cache import home
    from zoo.datasets.catalogue import CATALOGUE

    entries = CATALOGUE.values()
    if as_json:
        rows = [asdict(e.info) | {"status": e.status(), "credit": e.credit} for e in entries]
        options.print_json(rows)
        return
    lines = []
    for entry in entries:
        info = entry.info
        shape = "x".join(map(str, getattr(info, "image_shape", ["text"])))
        counts = (len(info.classes), info.train_size, info.test_size)
        lines.append([info.name, entry.status(), shape, *(f"{n:,}" if n else "" for n in counts)])
    print_table(["Name", "Status", "Image", "Classes", "Train", "Test"], lines, numbers=4)
    print()
    for entry in entries:
        print_paragraph(f"{entry.info.name} is by {entry.credit}.")
    print(f"\nThe cache is {home()}; ZOO_HOME moves it.")


def get(name: Name) -> None:
    """Download a data set now, or check the cached copy."""
    from zoo.datasets.catalogue import locate, lookup
    from zoo.datasets.entries import TextInfo

    entry = lookup(name)
    _say_ready((locate(name) if isinstance(entry.info, TextInfo) else entry.open(split=False)).name)


def import_(
    name: Name,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Its folder, or its archives.")
    ],
) -> None:
    """Fill the cache from a copy that you already have."""
    from zoo.datasets.catalogue import lookup
    from zoo.datasets.entries import Embedded
    from zoo.datasets.sources import absolute

    entry = lookup(name)
    if isinstance(entry, Embedded):
        raise ZooError(
            f"{entry.info.name} ships with zoo and needs no import. Use `--data {entry.info.name}`."
        )
    entry.install(*map(absolute, paths))
    _say_ready(entry.info.name)


def pack(
    source: Annotated[str, typer.Argument(metavar="PATH", help="Anything that --data takes.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="DIR", help="The new folder. Default: NAME-shards."),
    ] = None,
    size: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=8192, help="Shrink each image's shorter side to this."
        ),
    ] = 256,
    jpeg: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, metavar="QUALITY", help="Store JPEGs: smaller, but slower to load."
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Resize images once, into shards that load several times faster."""
    from zoo.datasets import open_dataset
    from zoo.datasets.pack import pack as write_shards

    dataset = open_dataset(source, trust_code=True, split=False)
    out = out or Path(f"{dataset.name.partition('.')[0] or 'data'}-shards")
    write_shards(dataset, out, size, jpeg)
    packed = open_dataset(out, split=False)
    size_on_disk = sum(file.stat().st_size for file in out.iterdir())
    images, classes = len(packed.train) + len(packed.test), len(packed.classes)
    if as_json:
        facts = {"path": packed.source, "images": images, "classes": classes}
        options.print_json(facts | {"bytes": size_on_disk, "skipped": dataset.skipped})
        return
    skipped = f", and skipped {len(dataset.skipped):,} unreadable" if dataset.skipped else ""
    print(
        f"Packed {images:,} images of {classes:,} classes into {size_on_disk / 1e6:,.1f} MB"
        f"{skipped}.\n"
        f"Try: zoo train finetune --data {shlex.quote(str(out))}"
    )


def bench(
    sources: Annotated[
        list[str], typer.Argument(metavar="PATH", help="Images, and perhaps their shards.")
    ],
    against: Annotated[
        Peer | None, typer.Option(help="Also time PyTorch's DataLoader on the first PATH.")
    ] = None,
    size: Annotated[int, typer.Option(metavar="N", min=1, max=8192, help="The crop's side.")] = 224,
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, help="Images in a batch.")] = 32,
    rounds: Annotated[int, typer.Option(metavar="N", min=1, help="Epochs to time.")] = 5,
    as_json: options.AsJson = False,
) -> None:
    """Time the loader alone, with random resized crops and flips."""
    from zoo.bench.loader import measure

    results = measure(
        sources, size=size, batch_size=batch_size, rounds=rounds, against_torch=bool(against)
    )
    if as_json:
        options.print_json(results)
        return
    for result in results:
        low, high = result["range"]
        ratio = f"  {result['ratio']:.2f}x" if against else ""
        print(
            f"{result['side']:5} {result['images_per_second']:8,.0f} images/s "
            f"({low:,.0f} to {high:,.0f}){ratio}  {result['data']}"
        )


def _say_ready(name: str) -> None:
    print(f"{name} is ready. Try: zoo train {_RECIPES.get(name, 'resnet')} --data {name}")
