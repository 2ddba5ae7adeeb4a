"""Downloaded and imported data sets, a file or folder each under `ZOO_HOME`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from zoo.datasets.images import ImageDataset
from zoo.datasets.messages import note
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
    with writing(folder(), "Free some space, or set ZOO_HOME to a folder that you can write to."):
        folder().mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            note(f"Waiting for another process that is fetching {name}.")
            held = lock.acquire()
        with held:
            yield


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
    except MemoryError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds.
        raise ZooError(
            f"{path} is damaged or unreadable ({error}). Delete it and run `zoo data get {name}`, "
            f"or replace it with `zoo data import {name} PATH`."
        ) from error
    return train, test
