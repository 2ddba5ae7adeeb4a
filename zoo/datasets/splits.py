"""Labelled images: in memory, or stored elsewhere and read one by one."""

import hashlib
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.decode import (
    Picture,
    Pixels,
    Reduction,
    UnreadableImage,
    read_image,
    read_shape,
)
from zoo.datasets.messages import note
from zoo.datasets.preprocessing import Preprocessing
from zoo.datasets.sampling import keys_of, some_of
from zoo.datasets.threads import in_parallel
from zoo.errors import ZooError, printable

PHOTO_SIDE = 224
LARGEST_KEPT_SIDE = 256
SURVEYED_IMAGES = 200

Moments = list[tuple[float, float]]
"""Each channel's mean and standard deviation."""

_skipping = threading.Lock()


@dataclass(frozen=True, eq=False)
class Split:
    """Images indexed [sample, row, column, channel], with any strides, and a label for each.

    Bytes stand for 0 to 1. Floats are numbers that are no picture, and are never resized. If
    they come from a table, `columns` has their headings.
    """

    images: NDArray[Any]
    labels: NDArray[np.int64]
    columns: tuple[str, ...] = ()

    has_names = False

    def __post_init__(self) -> None:
        if self.images.dtype not in (np.uint8, np.float32) or self.labels.dtype != np.int64:
            raise TypeError(
                "Split: expected uint8 or float32 images and int64 labels, "
                f"got {self.images.dtype} and {self.labels.dtype}"
            )
        if self.images.ndim != 4 or self.labels.shape != self.images.shape[:1]:
            raise ValueError(
                "Split: expected images [N, H, W, C] and labels [N], "
                f"got {self.images.shape} and {self.labels.shape}"
            )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.images.shape
        return channels, height, width

    @property
    def holds_pictures(self) -> bool:
        return self.images.dtype == np.uint8 and self.image_shape[0] in (1, 3)

    @property
    def skipped(self) -> dict[str, str]:
        return {}

    def name(self, sample: int) -> str:
        return f"image {sample + 1}"

    def short_name(self, sample: int) -> bytes:
        return _numbered(sample)

    def read(self, sample: int, reduction: Reduction | None = None) -> Pixels | None:
        pixels: Pixels = self.images[sample]
        return pixels

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, images=self.images[chosen], labels=self.labels[chosen])

    def moments(self) -> Moments:
        if self.images.dtype == np.uint8:
            return _byte_moments(self.images)
        numbers = self.images.reshape(-1, self.images.shape[3])
        means, deviations = numbers.mean(0, np.float64), numbers.std(0, np.float64)
        return list(zip(means.tolist(), deviations.tolist(), strict=True))

    def hash_into(self, digest: "hashlib._Hash") -> None:
        digest.update(np.array(self.images.shape, "<i8").tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        planes = self.images.transpose(0, 3, 1, 2)
        for first in range(0, len(self), 256):
            digest.update(np.ascontiguousarray(planes[first : first + 256]).data)


class Store(ABC):
    """Numbered images that stay where they are. Several threads may ask for them at once.

    If it `has_names`, an image keeps its short name when others are added or removed.
    """

    location: str
    has_names = True

    @abstractmethod
    def name(self, index: int) -> str:
        """How a message refers to an image."""

    def short_name(self, index: int) -> bytes:
        """The same wherever the store is moved. It decides whether the image is held out."""
        return _numbered(index)

    @abstractmethod
    def picture(self, index: int) -> Picture:
        """The image in a form that `read_image` takes. It may raise `UnreadableImage`."""

    @abstractmethod
    def identity(self) -> bytes:
        """What tells these images from others, wherever they are moved, without reading them."""


@dataclass(frozen=True, eq=False)
class StoredSplit:
    """The `members` of a store, and a label for each. `skipped` has the unreadable ones so far."""

    store: Store
    members: NDArray[np.int64]
    labels: NDArray[np.int64]
    skipped: dict[str, str] = field(default_factory=dict)
    _reported: set[str] = field(default_factory=set)  # Shared with the splits taken from it.

    holds_pictures = True

    @classmethod
    def whole(cls, store: Store, labels: NDArray[np.int64]) -> Self:
        return cls(store, np.arange(len(labels)), labels)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def image_shape(self) -> tuple[int, int, int]:
        """The images' own shape if they are small and alike; otherwise a square that suits them.

        This reads a sample of headers, so a set with many bad files fails before training starts.
        """
        surveyed = some_of(len(self), SURVEYED_IMAGES)
        shapes, faults = [], {}
        for sample in surveyed:
            try:
                shapes.append(read_shape(self._picture(sample)))
            except UnreadableImage as error:
                faults[self.name(sample)] = error.cause
        check_few_unreadable(self.store, faults, len(surveyed))
        for name, cause in faults.items():
            self._skip(name, cause)
        channels = max(shape[0] for shape in shapes)
        (height, width), *others = {shape[1:] for shape in shapes}
        if others or max(height, width) > LARGEST_KEPT_SIDE:
            shorter_sides = sorted(min(shape[1:]) for shape in shapes)
            height = width = min(shorter_sides[len(shapes) // 2], PHOTO_SIDE)
        return channels, height, width

    def name(self, sample: int) -> str:
        return self.store.name(int(self.members[sample]))

    def short_name(self, sample: int) -> bytes:
        return self.store.short_name(int(self.members[sample]))

    @property
    def has_names(self) -> bool:
        return self.store.has_names

    def read(self, sample: int, reduction: Reduction | None = None) -> Pixels | None:
        """The sample's pixels. An unreadable one is named and counted, and gives None."""
        try:
            return read_image(self._picture(sample), reduction)
        except UnreadableImage as error:
            self._skip(self.name(sample), error.cause)
            return None

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, members=self.members[chosen], labels=self.labels[chosen], skipped={})

    def moments(self) -> Moments:
        """An estimate, from a fixed sample of the images."""
        channels, *size = self.image_shape
        plain = Preprocessing(self.image_shape, (0,) * channels, (1,) * channels)
        samples = some_of(len(self), SURVEYED_IMAGES)

        def centre(index: int) -> Pixels | None:
            pixels = self.read(samples[index], lambda *sides: min(sides) / max(size))
            return None if pixels is None else plain.fit(pixels).copy()

        centres = in_parallel(centre, len(samples))
        return _byte_moments(np.stack([pixels for pixels in centres if pixels is not None]))

    def hash_into(self, digest: "hashlib._Hash") -> None:
        digest.update(self.store.identity())
        digest.update(self.members.astype("<i8").tobytes())
        digest.update(self.labels.astype("<i8").tobytes())

    def _picture(self, sample: int) -> Picture:
        return self.store.picture(int(self.members[sample]))

    def _skip(self, name: str, cause: str) -> None:
        with _skipping:
            if name not in self._reported:
                self._reported.add(name)
                note(f"Skipping {name}: {cause}.")
            self.skipped[name] = cause
            check_few_unreadable(self.store, self.skipped, len(self))


def name_keys(split: Split | StoredSplit) -> NDArray[np.int64]:
    return keys_of(map(split.short_name, range(len(split))))


def check_few_unreadable(store: Store, faults: dict[str, str], among: int) -> None:
    if len(faults) > min(max(among / 10, 5), among / 2):
        raise too_many_unreadable(store, faults, f"of {among:,}")


def too_many_unreadable(store: Store, faults: dict[str, str], among: str) -> ZooError:
    examples = "".join("\n  " + printable(f"{name}: {faults[name]}") for name in list(faults)[:5])
    return ZooError(
        f"Too many images in {store.location} are unreadable: {len(faults):,} {among}."
        f"{examples}\nReplace, convert or remove them, and run again."
    )


def _numbered(index: int) -> bytes:
    return b"image %d" % (index + 1)


def _byte_moments(images: NDArray[np.uint8]) -> Moments:
    count = images[..., 0].size
    return [
        # The variance is exact: these are Python integers.
        (total / count / 255, ((squares * count - total**2) / count**2) ** 0.5 / 255)
        for total, squares in _image.channel_sums(images)
    ]
