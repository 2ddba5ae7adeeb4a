"""A data set of labelled images: its classes, and its training and held-out splits."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from zoo.datasets.augmentation import Augmentation
from zoo.datasets.classes import positions_in
from zoo.datasets.preprocessing import Preprocessing
from zoo.datasets.sampling import hold_out
from zoo.datasets.splits import Moments, Split, StoredSplit, name_keys
from zoo.errors import ZooError

PHOTO_CROP_FRACTION = 0.875


@dataclass(frozen=True)
class DatasetInfo:
    """What a model must know of a data set. `image_shape` is (channels, height, width)."""

    name: str
    classes: tuple[str, ...]
    image_shape: tuple[int, int, int]
    train_size: int
    test_size: int


@dataclass(frozen=True, eq=False)
class ImageDataset:
    """A training and a test split. `source` opens the same data again from any folder.

    If zoo chose the test images and they have names, `held_out_keys` finds them again after the
    data has changed. It is base64 of their names' hashes.
    """

    name: str
    source: str
    classes: tuple[str, ...]
    train: Split | StoredSplit
    test: Split | StoredSplit
    augmentation: Augmentation
    held_out_keys: str | None = field(default=None, repr=False)

    @property
    def _typical(self) -> Split | StoredSplit:
        return self.train if len(self.train) else self.test

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """The images' own shape; for photographs of many sizes, 224 pixels square."""
        return self._typical.image_shape

    @property
    def info(self) -> DatasetInfo:
        return DatasetInfo(
            self.name, self.classes, self.image_shape, len(self.train), len(self.test)
        )

    @property
    def class_counts(self) -> tuple[int, ...]:
        """The number of training images in each class."""
        return tuple(np.bincount(self.train.labels, minlength=len(self.classes)).tolist())

    @property
    def skipped(self) -> dict[str, str]:
        """The unreadable images that this process has met so far, and what is wrong with each."""
        return self.train.skipped | self.test.skipped

    @property
    def mean(self) -> tuple[float, ...]:
        """Each channel's mean over the training images, on the scale 0 to 1."""
        return tuple(mean for mean, _ in self._moments)

    @property
    def std(self) -> tuple[float, ...]:
        """Each channel's standard deviation; 1 for a constant channel, so that it can divide."""
        return tuple(deviation or 1.0 for _, deviation in self._moments)

    @cached_property
    def _moments(self) -> Moments:
        return self._typical.moments()

    def preprocessing(self, size: int | tuple[int, int] | None = None) -> Preprocessing:
        """For a model trained from scratch on this set, at the set's own size or at `size`."""
        channels, height, width = self.image_shape
        if size is not None:
            height, width = (size, size) if isinstance(size, int) else size
        split = self._typical
        numbers = isinstance(split, Split) and split.images.dtype != np.uint8
        return Preprocessing(
            (channels, height, width),
            self.mean,
            self.std,
            resize="none" if numbers else "crop",
            # Random crops enlarge what they show, so evaluation does too.
            crop_fraction=PHOTO_CROP_FRACTION if self.augmentation.crop_area < 1 else 1.0,
            columns=split.columns if isinstance(split, Split) else (),
        )

    def divided(self) -> Self:
        """For a set that is all in `test`: with most of it moved to `train`."""
        keys = name_keys(self.test)
        chosen = hold_out(self.test.labels, keys)
        train, test = self.test.take(~chosen), self.test.take(chosen)
        train.skipped.update(self.skipped)
        stored = base64.b64encode(keys[chosen].astype("<i8").tobytes()).decode()
        return replace(
            self, train=train, test=test, held_out_keys=stored if test.has_names else None
        )

    def held_out_before(self, held_out_keys: str) -> Self:
        """For a set that is all in `test`: only those images that an earlier division held out."""
        keys = np.frombuffer(base64.b64decode(held_out_keys), "<i8")
        return replace(self, test=self.test.take(np.isin(name_keys(self.test), keys)))

    def matched(self, classes: Sequence[str]) -> Self:
        """The same images, labelled with the positions of their classes among a model's."""
        if tuple(classes) == self.classes:
            return self
        used = np.union1d(self.train.labels, self.test.labels)
        numbers = np.zeros(len(self.classes), np.int64)
        try:
            numbers[used] = positions_in(classes, [self.classes[label] for label in used])
        except LookupError as error:
            raise ZooError(
                f"{self.source} has classes that the model lacks: {error} "
                "Rename or remove them, or choose --data of the kind that it was trained on."
            ) from error
        train, test = (
            replace(split, labels=numbers[split.labels]) for split in (self.train, self.test)
        )
        return replace(self, classes=tuple(classes), train=train, test=test)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labels, and of the pixels or the files' names.

        Checkpoints store it, so it must never change.
        """
        digest = hashlib.sha256()
        self.train.hash_into(digest)
        self.test.hash_into(digest)
        return digest.hexdigest()[:16]
