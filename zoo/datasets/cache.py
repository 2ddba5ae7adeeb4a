"""Downloaded and imported data sets, a file or folder each under `ZOO_HOME`."""

import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from zoo.datasets.images import ImageDataset
from zoo.datasets.splits import Split
from zoo.errors import ZooError
from zoo.files import atomic_write, writing

FORMAT_VERSION = 1


def home() -> Path:
    """The folder of everything that zoo caches."""
    return Path(os.environ.get("ZOO_HOME") or user_cache_path("zoo")).expanduser().absolute()


def folder() -> Path:
    return home() / "datasets"


def location(name: str) -> Path:
    return folder() / f"{name}.v{FORMAT_VERSION}.npz"


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Be the only process that writes this data set. A killed holder leaves no stale lock."""
    from filelock import FileLock, Timeout  # Slow to import, and only writers need it.

    lock = FileLock(folder() / f"{name}.lock")
    with ExitStack() as stack:
        try:
            folder().mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                print(f"Waiting for another process that is fetching {name}.", file=sys.stderr)
                stack.enter_context(lock.acquire())
        except OSError as error:
            raise ZooError(
                f"Cannot write to {folder()}: {error.strerror}. "
                "Set ZOO_HOME to a folder that you can write to."
            ) from error
        yield


@contextmanager
def atomic_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` only once it is whole.

    With `replace`, the caller holds the lock, so whatever is there or a killed writer left can go.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in path.parent.glob(f".{path.name}.*.partial") if replace else ():
            shutil.rmtree(stale)
        scratch = Path(tempfile.mkdtemp(".partial", f".{path.name}.", path.parent))
        try:
            (new := scratch / "new").mkdir()
            yield new
            if replace and path.exists():
                path.rename(scratch / "old")
            new.rename(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def store(name: str, dataset: ImageDataset) -> None:
    train, test = dataset.train, dataset.test
    if not isinstance(train, Split) or not isinstance(test, Split):
        raise ZooError(
            f"{dataset.source} is not one of {name}'s published forms. "
            "To train on it as it is, give its path to --data."
        )
    with atomic_write(location(name)) as file:
        np.savez(
            file,
            train_planes=train.images.transpose(0, 3, 1, 2),
            train_labels=train.labels,
            test_planes=test.images.transpose(0, 3, 1, 2),
            test_labels=test.labels,
        )


def load(name: str) -> tuple[Split, Split]:
    """The training and test splits. The zip format's CRCs catch a file that has decayed."""
    path = location(name)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            train, test = (
                Split(arrays[f"{split}_planes"].transpose(0, 2, 3, 1), arrays[f"{split}_labels"])
                for split in ("train", "test")
            )
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ZooError(
            f"{path} is damaged or unreadable ({error}). Delete it and run `zoo data get {name}`, "
            f"or replace it with `zoo data import {name} PATH`."
        ) from error
    return train, test
