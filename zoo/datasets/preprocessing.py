"""How an image becomes a model's input. A weights file stores it."""

import base64
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.decode import Picture, Pixels, UnreadableImage, read_image, with_channels
from zoo.datasets.threads import in_parallel
from zoo.errors import ZooError

MAX_SIDE = 8192

_ONLY_SAMPLE = np.zeros(1, np.int64)
_UNMOVED = np.zeros((1, 5), np.int32)


@dataclass(frozen=True)
class Preprocessing:
    """Resize to `image_shape` / `crop_fraction`, crop the centre, and normalise.

    `resize` is "crop" to keep the aspect ratio, "stretch" to ignore it, or "none" for numbers that
    are no picture and are taken as they are. A byte becomes (byte / 255 * scale - mean) / std.
    `mean` and `std` are in the model's channel `order`. Caffe's `mean_image` is subtracted along
    with `mean`: it is base64 of little-endian float32, shaped `image_shape`. `columns` are the
    headings of a table's numbers.
    """

    image_shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resize: Literal["crop", "stretch", "none"] = "crop"
    crop_fraction: float = 1.0
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    scale: float = 1.0
    order: Literal["rgb", "bgr"] = "rgb"
    mean_image: str | None = field(default=None, repr=False)
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        channels, *size = self.image_shape
        if not len(self.mean) == len(self.std) == channels:
            raise ValueError(f"mean and std need a number for each of the {channels} channels")
        if len(size) != 2 or not 1 <= min(size) <= max(size) <= MAX_SIDE:
            raise ValueError(f"height and width must be 1 to {MAX_SIDE}, got {size}")
        divisors = (*self.std, self.scale)
        if not all(map(math.isfinite, (*self.mean, *divisors))) or min(divisors) <= 0:
            raise ValueError("mean must be finite, and std and scale finite and positive")
        if not 0.01 <= self.crop_fraction <= 1:
            raise ValueError(f"crop_fraction must be 0.01 to 1, got {self.crop_fraction}")
        for value, choices in (
            (self.resize, ("crop", "stretch", "none")),
            (self.interpolation, ("bilinear", "bicubic")),
            (self.order, ("rgb", "bgr")),
        ):
            if value not in choices:
                raise ValueError(f"expected one of {choices}, got {value!r}")
        if (offsets := self.offsets()) is not None and not np.isfinite(offsets).all():
            raise ValueError("mean_image must be finite")

    def at_size(self, height: int, width: int) -> Self:
        """The same for an input of another size, which the mean image would not fit."""
        shape = self.image_shape[0], height, width
        return (
            self if shape == self.image_shape else replace(self, image_shape=shape, mean_image=None)
        )

    def offsets(self) -> NDArray[np.float32] | None:
        """The mean image's part of an input, as [row, column, channel], if there is one."""
        if self.mean_image is None:
            return None
        planes = np.frombuffer(base64.b64decode(self.mean_image), "<f4").reshape(self.image_shape)
        return np.asarray(planes.transpose(1, 2, 0) / self.std, np.float32)

    def finish(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        """Subtract the mean image from normalised rows, and view them as NCHW."""
        if (offsets := self.offsets()) is not None:
            batch -= offsets
        return batch.transpose(0, 3, 1, 2)

    @property
    def takes_pictures(self) -> bool:
        """Whether the input is a grey or colour image, which can be resized."""
        return self.resize != "none" and self.image_shape[0] in (1, 3)

    def resized_size(self, height: int, width: int) -> tuple[int, int]:
        """An image's size before the centre crop. It is rounded down, as in timm."""
        rows, columns = (int(side / self.crop_fraction + 1e-6) for side in self.image_shape[1:])
        if self.resize == "stretch":
            return rows, columns
        if rows * width >= columns * height:
            return rows, rows * width // height
        return columns * height // width, columns

    def fit(self, pixels: Pixels) -> Pixels:
        """The resized centre. What the crop would discard is never computed."""
        sizes = self.resized_size(*pixels.shape[:2])
        # Caffe rounds a half down, and torchvision to the even number.
        rounded: Callable[[float], int] = int if self.resize == "stretch" else round
        rows, columns = (
            (size, rounded((size - side) / 2), side)
            for size, side in zip(sizes, self.image_shape[1:], strict=True)
        )
        return self._resample(pixels, rows, columns)

    def stretch(self, pixels: Pixels) -> Pixels:
        """The whole image at the model's size."""
        _, height, width = self.image_shape
        return self._resample(pixels, (height, 0, height), (width, 0, width))

    def _resample(
        self, pixels: Pixels, rows: tuple[int, int, int], columns: tuple[int, int, int]
    ) -> Pixels:
        channels = self.image_shape[0]
        if channels == 1:
            pixels = with_channels(pixels, 1)
        if pixels.shape[:2] == (rows[0], columns[0]):
            pixels = pixels[rows[1] : sum(rows[1:]), columns[1] : sum(columns[1:])]
        else:
            pixels = _image.resize(pixels, rows, columns, self.interpolation == "bicubic")
        return with_channels(pixels, channels)

    def empty_batch(self, count: int) -> NDArray[np.float32]:
        """Room for `count` inputs, as [sample, row, column, channel]."""
        channels, height, width = self.image_shape
        return np.empty((count, height, width, channels), np.float32)

    @property
    def unit_moments(self) -> tuple[list[float], list[float]]:
        """The mean and std that apply to byte / 255."""
        return [mean / self.scale for mean in self.mean], [std / self.scale for std in self.std]

    def in_order(self, images: NDArray[Any]) -> NDArray[Any]:
        """A view of RGB images, channels last, with the model's order of channels."""
        return images[..., ::-1] if self.order == "bgr" else images

    def normalise(
        self,
        image: NDArray[Any],
        out: NDArray[np.float32],
        crop: NDArray[np.int32] = _UNMOVED,
        reflect: bool = False,
    ) -> None:
        """Write one image of the model's size into its row of a batch."""
        images = self.in_order(image)[None]
        _image.make_batch(images, _ONLY_SAMPLE, crop, *self.unit_moments, reflect, out)


def prepare(
    images: Sequence[Picture] | NDArray[Any],
    preprocessing: Preprocessing,
    skip: Callable[[int, UnreadableImage], None] | None = None,
) -> NDArray[np.float32]:
    """Paths, Pillow images or arrays as one batch, shaped NCHW and channels-last in memory.

    An unreadable image raises, unless `skip` is given: that is told its position and the error,
    and the batch leaves it out.
    """
    pictures = list(images)
    batch = preprocessing.empty_batch(len(pictures))
    # One Pillow image may be given twice, and two threads cannot both load it.
    locks = {id(picture): threading.Lock() for picture in pictures}

    def fill(row: int) -> UnreadableImage | None:
        try:
            if preprocessing.takes_pictures:
                with locks[id(pictures[row])]:
                    pixels = read_image(pictures[row])
                image = preprocessing.fit(pixels)
            else:
                image = _as_it_is(pictures[row], preprocessing)
        except UnreadableImage as error:
            if skip is None:
                raise
            return UnreadableImage(error.name, error.cause)  # Its traceback would hold the pixels.
        preprocessing.normalise(image, batch[row])
        return None

    errors = in_parallel(fill, len(batch))
    if skip and any(errors):
        for position, error in enumerate(errors):
            if error:
                skip(position, error)
        batch = batch[[error is None for error in errors]]
    return preprocessing.finish(batch)


def _as_it_is(numbers: Picture, preprocessing: Preprocessing) -> NDArray[Any]:
    channels, height, width = preprocessing.image_shape
    shape = (height, width, channels)
    if isinstance(numbers, np.ndarray):
        if numbers.shape == preprocessing.image_shape != shape:
            numbers = numbers.transpose(1, 2, 0)
        if numbers.squeeze().shape == tuple(side for side in shape if side > 1):
            dtype = np.float32 if preprocessing.resize == "none" else np.uint8
            if np.can_cast(numbers.dtype, dtype, "same_kind"):
                return numbers.reshape(shape).astype(dtype)
    raise ZooError(
        f"This model was not trained on pictures. Give it arrays shaped {shape}, or the rows of a "
        "table, of the type and on the scale of its training data."
    )
