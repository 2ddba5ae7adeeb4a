"""Labelled images in memory."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image


@dataclass(frozen=True)
class Augmentation:
    """Pad with black and crop, which moves an image by up to `shift` pixels; mirror if `flip`."""

    shift: int
    flip: bool


@dataclass(frozen=True, eq=False)
class Split:
    """Images indexed [sample, row, column, channel], with any strides, and a label for each."""

    images: NDArray[np.uint8]
    labels: NDArray[np.int64]

    def __post_init__(self) -> None:
        if self.images.dtype != np.uint8 or self.labels.dtype != np.int64:
            raise TypeError(
                "Split: expected uint8 images and int64 labels, "
                f"got {self.images.dtype} and {self.labels.dtype}"
            )
        if self.images.ndim != 4 or self.labels.shape != self.images.shape[:1]:
            raise ValueError(
                "Split: expected images [N, H, W, C] and labels [N], "
                f"got {self.images.shape} and {self.labels.shape}"
            )

    def __len__(self) -> int:
        return len(self.labels)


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
    """A training and a test split. `source` opens the same data again from any folder."""

    name: str
    source: str
    classes: tuple[str, ...]
    train: Split
    test: Split
    augmentation: Augmentation

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.train.images.shape
        return channels, height, width

    @property
    def info(self) -> DatasetInfo:
        return DatasetInfo(
            self.name, self.classes, self.image_shape, len(self.train), len(self.test)
        )

    @property
    def mean(self) -> tuple[float, ...]:
        """Each channel's mean over the training images, on the scale 0 to 1."""
        return tuple(mean / 255 for mean, _ in self._moments)

    @property
    def std(self) -> tuple[float, ...]:
        """Each channel's standard deviation; 1 for a constant channel, so that it can divide."""
        return tuple(variance**0.5 / 255 or 1.0 for _, variance in self._moments)

    @cached_property
    def _moments(self) -> list[tuple[float, float]]:
        count = self.train.images[..., 0].size
        return [
            (total / count, (squares * count - total**2) / count**2)  # Exact: Python integers.
            for total, squares in _image.channel_sums(self.train.images)
        ]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every pixel and label. Checkpoints store it, so it must never change."""
        digest = hashlib.sha256()
        for split in (self.train, self.test):
            digest.update(np.array(split.images.shape, "<i8").tobytes())
            digest.update(split.labels.astype("<i8").tobytes())
            planes = split.images.transpose(0, 3, 1, 2)
            for first in range(0, len(split), 256):
                digest.update(np.ascontiguousarray(planes[first : first + 256]).data)
        return digest.hexdigest()[:16]
