"""The names that Tab offers. Nothing here may import the engine, which would make it wait."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path


def recipes(incomplete: str) -> list[str]:
    folder = Path(__file__).parents[1] / "recipes"
    names = [file.relative_to(folder).with_suffix("") for file in folder.rglob("*.yaml")]
    return _or_paths([form for name in names for form in (name.as_posix(), name.name)], incomplete)


def models(incomplete: str) -> list[str]:
    from zoo.models.pretrained import PRETRAINED

    return _or_paths(PRETRAINED, incomplete)


def data_sets() -> list[str]:
    from zoo.datasets.catalogue import CATALOGUE

    return list(CATALOGUE)


def data(incomplete: str) -> list[str]:
    return _or_paths(data_sets(), incomplete)


def _or_paths(names: Iterable[str], start: str) -> list[str]:
    """A shell completes paths itself, and better, but only if it is offered nothing."""
    found = sorted({name for name in names if name.startswith(start)})
    paths = glob.glob(f"{glob.escape(start)}*") if found else []  # noqa: PTH207
    return found + sorted(path + "/" * os.path.isdir(path) for path in paths)  # noqa: PTH112
