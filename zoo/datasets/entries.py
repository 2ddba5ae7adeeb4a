"""The kinds of data set in the catalogue, and how each gets into the cache."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zoo.datasets import cache
from zoo.datasets.augmentation import Augmentation
from zoo.datasets.images import DatasetInfo, ImageDataset
from zoo.datasets.messages import some
from zoo.datasets.readers import recognise
from zoo.datasets.remote import DownloadError, RemoteFile
from zoo.errors import ZooError
from zoo.files import atomic_folder


@dataclass(frozen=True)
class TextInfo:
    """Sizes count characters if there are no classes, and otherwise texts."""

    name: str
    classes: tuple[str, ...]
    train_size: int
    test_size: int


@dataclass(frozen=True)
class Embedded:
    """A data set that ships inside the package."""

    info: DatasetInfo
    credit: str
    read: Callable[[], ImageDataset]

    def status(self) -> str:
        return "embedded"

    def open(self, *, split: bool = True) -> ImageDataset:
        return self.read()


@dataclass(frozen=True)
class Cached(ABC):
    """A data set that enters the cache by `install`, or on first use if it has remote `files`."""

    info: DatasetInfo | TextInfo
    credit: str
    files: tuple[RemoteFile, ...]

    @property
    @abstractmethod
    def location(self) -> Path: ...

    @abstractmethod
    def _store(self, sources: Sequence[Path]) -> None:
        """Check that `sources` are this set, and put it at `location`, whole or not at all."""

    @abstractmethod
    def open(self, *, split: bool = True) -> ImageDataset: ...

    def status(self) -> str:
        if os.path.exists(self.location):  # noqa: PTH110
            return "cached"
        return "not downloaded" if self.files else "not imported"

    def fetch(self) -> Path:
        """Where the set is cached. Of the processes that find it missing, one downloads it."""
        if self.status() != "cached":
            with cache.locked(self.info.name):
                if self.status() != "cached":  # The lock's last holder may have fetched it.
                    self._download()
                    self._store([self._downloads])
                    self._discard_downloads()
        return self.location

    def install(self, *sources: Path) -> None:
        """Copy the set into the cache from what the user already has."""
        with cache.locked(self.info.name):
            self._store(sources)
            self._discard_downloads()

    @property
    def _downloads(self) -> Path:
        """The download, or the folder of them if there are several."""
        name = self.files[0].name if len(self.files) == 1 else self.info.name
        return cache.folder() / f"{name}.download"

    def _download(self) -> None:
        from zoo.datasets.download import download  # HTTP and TLS are slow to import.

        name = self.info.name
        if not self.files:
            raise ZooError(
                f"{name} cannot be downloaded without an account. Get its archives from its "
                f"makers and run `zoo data import {name} FOLDER`, or name other images with --data."
            )
        try:
            if len(self.files) == 1:
                download(self.files[0], self._downloads)
                return
            self._downloads.mkdir(exist_ok=True)
            for file in self.files:
                download(file, self._downloads / file.name)
        except DownloadError as error:
            offline = " To train without a download, add `--data digits`."
            raise ZooError(
                f"{error}\nTry again, or get {some([file.name for file in self.files])} another "
                f"way and run `zoo data import {name} PATH`."
                + (offline if isinstance(self.info, DatasetInfo) else "")
            ) from error

    def _discard_downloads(self) -> None:
        if self._downloads.is_dir():
            shutil.rmtree(self._downloads)
        self._downloads.unlink(missing_ok=True)


@dataclass(frozen=True)
class Arrays(Cached):
    """Small images, cached as one file and held in memory."""

    augmentation: Augmentation
    read: Callable[[Path], ImageDataset]

    @property
    def location(self) -> Path:
        return cache.location(self.info.name)

    def open(self, *, split: bool = True) -> ImageDataset:
        self.fetch()
        name = self.info.name
        return ImageDataset(name, name, self.info.classes, *cache.load(name), self.augmentation)

    def _store(self, sources: Sequence[Path]) -> None:
        path = one_path(sources)
        dataset = self.read(path)
        check_same(path, dataset.info, self.info)
        cache.store(self.info.name, dataset)


@dataclass(frozen=True)
class Folder(Cached):
    """Photographs or text, cached as a folder. `fill` checks its sources and fills an empty one."""

    fill: Callable[[Sequence[Path], Path], None]
    augmentation: Augmentation | None = None

    @property
    def location(self) -> Path:
        return cache.location(self.info.name).with_suffix("")

    def open(self, *, split: bool = True) -> ImageDataset:
        name = self.info.name
        if self.augmentation is None:
            raise ZooError(f"{name} holds text, not images. Choose a recipe for text.")
        dataset = recognise.read(self.fetch(), split=split)
        return replace(dataset, name=name, source=name, augmentation=self.augmentation)

    def _store(self, sources: Sequence[Path]) -> None:
        with atomic_folder(self.location, replace=True) as folder:
            self.fill(sources, folder)


def one_path(sources: Sequence[Path]) -> Path:
    """The one source, or the folder that holds them all, as when a shell expands `mnist/*`."""
    if len(sources) > 1 and len({source.parent for source in sources}) > 1:
        raise ZooError("These files are in different folders. Put them in one, and give that.")
    return sources[0].parent if len(sources) > 1 else sources[0]


def check_same(path: Path, found: DatasetInfo, wanted: DatasetInfo | TextInfo) -> None:
    if replace(found, name=wanted.name) != wanted:
        raise ZooError(
            f"{path} is not {wanted.name}. It has {_summary(found)}, but {wanted.name} has "
            f"{_summary(wanted)}. To train on it as it is, give its path to --data."
        )


def _summary(info: DatasetInfo | TextInfo) -> str:
    shape = "x".join(map(str, getattr(info, "image_shape", ())))
    return f"{info.train_size:,} + {info.test_size:,} images ({shape}) of {some(info.classes)}"
