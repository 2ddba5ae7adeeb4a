"""What `--data` means: a name from the catalogue, a path, or `file.py:Class`.

The catalogue and the readers are imported on first use, because predicting needs neither.
"""

import os
from pathlib import Path

from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.errors import ZooError
from zoo.own_code import split_reference


def absolute(path: str | Path) -> Path:
    # Unlike pathlib's, these functions do not raise for an unknown user or a loop of links.
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def is_code(source: str) -> bool:
    """Whether opening `source` would run a Python file."""
    return split_reference(source) is not None


def resolve_source(source: str) -> str:
    """The form of `source` that means the same in any folder, as `ImageDataset.source` has it."""
    from zoo.datasets import catalogue

    if entry := catalogue.find(source):
        return entry.info.name
    if own := split_reference(source):
        return f"{absolute(own[0])}:{own[1]}"
    return str(catalogue.existing_path(source))


def open_dataset(
    source: str | Path, *, trust_code: bool = False, split: bool = True
) -> ImageDataset:
    """Open a catalogue name, downloading it on first use, or a path. A name wins over a path.

    Data that has no held-out part of its own is divided. Without `split`, all of it is held out.
    `file.py:Class` is run only with `trust_code`.
    """
    from zoo.datasets import catalogue
    from zoo.datasets.readers import own, parts, recognise

    source = resolve_source(source if isinstance(source, str) else str(absolute(source)))
    if entry := catalogue.find(source):
        return entry.open(split=split)
    if not (reference := split_reference(source)):
        return recognise.read(Path(source), split=split)
    file, class_name = reference
    if not trust_code:
        raise ZooError(
            f"The data is the class {class_name}, and opening it would run {file}. If you trust "
            "that file, add --trust-code (in Python, trust_code=True), or choose other --data."
        )
    return parts.assemble(class_name, source, own.read(file, class_name), split=split)


def describe(source: str, *, trust_code: bool = False) -> DatasetInfo:
    """The sizes and classes of what `open_dataset` would give. Never downloads."""
    from zoo.datasets import catalogue

    entry = catalogue.find(source)
    if entry and isinstance(entry.info, DatasetInfo):
        return entry.info
    return open_dataset(source, trust_code=trust_code).info
