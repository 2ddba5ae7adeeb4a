"""What a reader finds, and how that becomes a data set."""

import os
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import classes as class_names
from zoo.datasets.augmentation import Augmentation, usual_augmentation
from zoo.datasets.images import ImageDataset
from zoo.datasets.messages import some
from zoo.datasets.splits import Split, Store, StoredSplit
from zoo.errors import ZooError

MAX_CLASSES = 100_000


@dataclass(frozen=True, eq=False)
class Part:
    """The training or the held-out samples, whose labels are positions in their own `classes`."""

    split: Split | StoredSplit
    classes: Sequence[str]


Parts = tuple[Part, Part | None]


class Labels:
    """Collects samples' class names, in eight bytes a sample.

    The classes are sorted, after any `classes` that the data lists itself. If people `typed` the
    names, spellings that differ only slightly are one class.
    """

    def __init__(
        self, names: Iterable[str] = (), classes: Iterable[object] = (), *, typed: bool = False
    ) -> None:
        self._listed = [class_names.clean(str(name)) for name in classes]
        self._typed = typed
        self._numbers: dict[str, int] = {}
        self._labels = array("q")
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        self._labels.append(self._numbers.setdefault(name, len(self._numbers)))

    def part(self, images: NDArray[Any] | Store, columns: tuple[str, ...] = ()) -> Part:
        cleaned = [class_names.clean(name) for name in self._numbers]
        if self._typed:
            cleaned = class_names.merged(cleaned)
        classes = list(dict.fromkeys(self._listed + class_names.in_order(set(cleaned))))
        positions = {name: position for position, name in enumerate(classes)}
        renumbered = np.array([positions[name] for name in cleaned], np.int64)
        labels = renumbered[np.frombuffer(self._labels, np.int64)]
        if isinstance(images, Store):
            return Part(StoredSplit.whole(images, labels), classes)
        return Part(Split(images, labels, columns), classes)


class Files(Store):
    """Image files, by their paths from one folder. A path takes its own length in memory."""

    def __init__(self, folder: Path) -> None:
        self.location = str(folder)
        self._paths = bytearray()
        self._ends = array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(self, path: str) -> None:
        self._paths += os.fsencode(path)
        self._ends.append(len(self._paths))

    def name(self, index: int) -> str:
        return os.path.join(self.location, os.fsdecode(self.short_name(index)))  # noqa: PTH118

    def short_name(self, index: int) -> bytes:
        return bytes(self._paths[self._ends[index] : self._ends[index + 1]])

    def picture(self, index: int) -> str:
        return self.name(index)

    def identity(self) -> bytes:
        return bytes(self._paths)


def assemble(name: str, source: str, parts: Parts, *, split: bool) -> ImageDataset:
    """If nothing is held out yet, a fifth is; or without `split`, everything."""
    train, held_out = parts
    if not len(train.split) and held_out is None:
        raise ZooError(f"{source} holds no samples. Check the path.")
    if len(train.classes) > MAX_CLASSES:
        raise ZooError(
            f"{source} has {len(train.classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that its labels are classes."
        )
    if held_out is None:
        splits = train.split.take(np.zeros(len(train.split), bool)), train.split
    else:
        splits = train.split, _with_classes_of(source, train, held_out)
    classes = class_names.readable(train.classes)
    dataset = ImageDataset(name, source, classes, *splits, Augmentation())
    if split:
        dataset = dataset if held_out else dataset.divided()
        _check_trainable(dataset)
    # Finding a shape also checks a sample of the files.
    shapes = [part.image_shape for part in (dataset.train, dataset.test) if len(part)]
    if not dataset.test.holds_pictures:
        return dataset
    return replace(dataset, augmentation=usual_augmentation(shapes[0]))


def _check_trainable(dataset: ImageDataset) -> None:
    source, classes = dataset.source, dataset.classes
    if not len(dataset.train):
        raise ZooError(f"{source} has no training samples. It can only be given to `zoo eval`.")
    if len(classes) < 2:
        raise ZooError(
            f"{source} has only one class, {some(classes)}. Training needs two or more: "
            "put each class in a folder of its own, or give each its own label."
        )
    if not len(dataset.test):
        raise ZooError(
            f"{source} has one sample of each class ({some(classes, 3)}), so none can be held "
            "out for validation. Add more, and check that the labels are classes."
        )


def _with_classes_of(source: str, train: Part, held_out: Part) -> Split | StoredSplit:
    try:
        positions = class_names.positions_in(train.classes, held_out.classes)
    except LookupError as error:
        raise ZooError(
            f"The held-out part of {source} has classes that its training part lacks: {error} "
            "Rename or remove them."
        ) from error
    return replace(held_out.split, labels=np.array(positions, np.int64)[held_out.split.labels])
