"""Random changes to training images. Each depends on the seed, the epoch and the sample alone."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.decode import Pixels

_ASPECT_RANGE = 4 / 3
_BOX_TRIES = 10


@dataclass(frozen=True)
class Augmentation:
    """What may happen to an image, in this order. The defaults change nothing.

    - `crop_area`: a random resized crop keeps at least this share of the area.
    - `jitter`: brightness, contrast and saturation are each multiplied by 1 ± up to this.
    - `hue`: colours move by up to this fraction of the colour wheel.
    - `quarter_turns`, `vertical_flip`, `flip`: it is turned and mirrored. With "alternate", each
      sample is mirrored in every other epoch.
    - `shift`: it moves by up to this many pixels, and `padding` fills the gap.
    """

    shift: int = 0
    flip: bool | Literal["alternate"] = False
    vertical_flip: bool = False
    quarter_turns: bool = False
    padding: Literal["black", "reflect"] = "black"
    crop_area: float = 1.0
    jitter: float = 0.0
    hue: float = 0.0

    def __post_init__(self) -> None:
        for holds, rule in (
            (self.shift >= 0, "shift must not be negative"),
            (self.flip in (True, False, "alternate"), "flip must be True, False or 'alternate'"),
            (self.padding in ("black", "reflect"), "padding must be 'black' or 'reflect'"),
            (0 < self.crop_area <= 1, "crop_area must be above 0 and at most 1"),
            (0 <= self.jitter <= 1, "jitter must be 0 to 1"),
            (0 <= self.hue <= 0.5, "hue must be 0 to 0.5"),
        ):
            if not holds:
                raise ValueError(f"Augmentation: {rule}")

    @property
    def changes_pixels(self) -> bool:
        """Whether it makes new pixel values, rather than only moving them."""
        return self.crop_area < 1 or self.jitter > 0 or self.hue > 0

    def draw_moves(self, keys: NDArray[np.int64], seed: int, epoch: int) -> NDArray[np.int32]:
        """For each key: down, right, mirrored, upside down, transposed (`csrc/image/draws.h`)."""
        return _image.draw_crops(
            keys,
            shift=self.shift,
            flip=bool(self.flip),
            alternate=self.flip == "alternate",
            vertical_flip=self.vertical_flip,
            quarter_turns=self.quarter_turns,
            seed=seed,
            epoch=epoch,
        )


class PixelDraws:
    """One sample's random resized crop and colours."""

    def __init__(self, how: Augmentation, key: int, seed: int, epoch: int) -> None:
        self._how = how
        draws = _image.draw_uniform(key, 6 + 2 * _BOX_TRIES, seed, epoch)
        self._colours, self._place, self._tries = draws[:4], draws[4:6], draws[6:]

    def box_size(self, height: int, width: int, aspect: float) -> tuple[float, float]:
        """The first drawn shape that fits, as in torchvision, or else the largest allowed one.

        It scales with the image, so it can be drawn before a JPEG's reduction is chosen.
        """
        least = self._how.crop_area
        for size, shape in zip(self._tries[::2], self._tries[1::2], strict=True):
            area = height * width * (least + (1 - least) * size)
            ratio = aspect * _ASPECT_RANGE ** (2 * shape - 1)
            rows, columns = math.sqrt(area / ratio), math.sqrt(area * ratio)
            if rows <= height and columns <= width:
                return rows, columns
        tallest, widest = width / aspect * _ASPECT_RANGE, height * aspect * _ASPECT_RANGE
        return min(height, tallest), min(width, widest)

    def box(self, height: int, width: int, aspect: float) -> tuple[int, int, int, int]:
        """Top, left, height and width of the crop, whose width over height is near `aspect`."""
        rows, columns = (max(round(side), 1) for side in self.box_size(height, width, aspect))
        top = int(self._place[0] * (height - rows + 1))
        return top, int(self._place[1] * (width - columns + 1)), rows, columns

    def recolour(self, pixels: Pixels) -> Pixels:
        how = self._how
        if not how.jitter and not how.hue:
            return pixels
        *signed, hue = (2 * draw - 1 for draw in self._colours)
        brightness, contrast, saturation = (1 + how.jitter * draw for draw in signed)
        return _image.jitter(pixels, brightness, contrast, saturation, how.hue * hue)


def usual_augmentation(image_shape: tuple[int, int, int]) -> Augmentation:
    """What suits images of this shape when nothing else is known of them."""
    channels, *size = image_shape
    if channels not in (1, 3):
        return Augmentation()
    # Small grey images are mostly writing, which a mirror would spoil.
    if min(size) <= 64:
        return Augmentation(shift=min(size) // 8, flip=channels == 3)
    return Augmentation(flip=channels == 3, crop_area=0.35)
