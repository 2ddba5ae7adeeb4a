"""How a photograph becomes a net's input, from the user's options or the net's data layer."""

import base64
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from zoo.convert.arrays import read_array
from zoo.convert.caffe import schema
from zoo.convert.caffe.caffemodel import Floats, read_binaryproto
from zoo.convert.caffe.inputs import transform_of
from zoo.convert.caffe.problems import show
from zoo.convert.caffe.prototxt import Layer
from zoo.convert.graph import Shape
from zoo.datasets.preprocessing import MAX_SIDE, Preprocessing
from zoo.errors import ZooError

Mean = str | Path | Sequence[float] | NDArray[np.floating]

MAX_SCALE = 10  # A larger one is meant as a divisor, or as pycaffe's raw_scale.


@dataclass(frozen=True)
class Pixels:
    """Caffe computes (pixel - mean) * scale on values of 0 to 255. None means "not said".

    `std` divides in place of `scale`, and `white` is the top of another range of values.
    """

    mean: Mean | None = None
    scale: float | None = None
    std: Sequence[float] | None = None
    white: float | None = None
    rgb: bool = False

    @property
    def is_given(self) -> bool:
        return self.rgb or any(v is not None for v in (self.mean, self.scale, self.std, self.white))


def describe_pixels(
    pixels: Pixels, shape: Shape, source: Layer | None = None, folder: Path = Path()
) -> tuple[Preprocessing | None, str]:
    """The preprocessing of an input of (N, C, H, W), and a sentence that says what it is.

    The options win over `source`, the data layer, whose mean file is looked for in `folder` too.
    """
    if len(shape) != 4 or shape[1] not in (1, 3) or max(shape[2:]) > MAX_SIDE:
        if pixels.is_given:
            raise ZooError(
                f"--mean, --std, --scale, --white and --rgb describe an image, but the input is "
                f"{show(shape)}. Leave them out."
            )
        return None, "none stored, as the input is not an image"
    _, channels, height, width = map(int, shape)
    transform = transform_of(source) if source else schema.new("transform")
    mean = pixels.mean
    if mean is None and transform.mean_file:
        named = Path(transform.mean_file)
        mean = next(filter(os.path.isfile, (named, folder / named, folder / named.name)), None)
        if mean is None and pixels.is_given:
            raise ZooError(f"The net subtracts {named}, which is not here. Give it with --mean.")
        if mean is None:
            return None, f"none stored, as the net's mean file {named} is not here. Add --mean"
    values = _mean_values(list(transform.mean_value) or [0] if mean is None else mean, channels)
    std = _divisors(pixels, transform.scale, channels)
    white = _white(pixels, float(np.abs(values).max()))
    if schema.choice(transform.resize_param, "resize_mode") != "WARP":
        return None, "none stored, as the data layer's resize_mode is not WARP"

    images = source.message.image_data_param if source else schema.new("image_data")
    whole = values.shape[1:] or (images.new_height or height, images.new_width or width)
    fractions = (height / whole[0], width / whole[1])
    is_crop = 0.01 <= fractions[0] <= 1 and math.isclose(*fractions)
    average = values.reshape(channels, -1).mean(axis=1, dtype=np.float64)
    residue = None
    if values.ndim == 3 and is_crop:
        top, left = (whole[0] - height) // 2, (whole[1] - width) // 2
        part = values[:, top : top + height, left : left + width] - average[:, None, None]
        residue = base64.b64encode(part.astype("<f4").tobytes()).decode()
    order: Literal["rgb", "bgr"] = "rgb" if pixels.rgb or channels == 1 else "bgr"
    preprocessing = Preprocessing(
        image_shape=(channels, height, width),
        mean=tuple(average.tolist()),
        std=std,
        resize="stretch",
        crop_fraction=fractions[0] if is_crop else 1,
        scale=white,
        order=order,
        mean_image=residue,
    )
    words = ["grey" if channels == 1 else order.upper(), f"0 to {white:g}"]
    if preprocessing.crop_fraction < 1:
        words.append(f"resized to {show(whole)} and cropped")
    elif not is_crop and max(fractions) <= 1:
        words.append(f"stretched to the input's size, where Caffe would crop {show(whole)}")
    numbers = ", ".join(f"{value:.6g}" for value in average)
    if values.ndim == 3:
        words.append(f"minus {'' if residue else 'the channel means of '}{mean} ({numbers})")
    else:
        words.append(f"minus ({numbers})" if average.any() else "no mean")
    if pixels.std is not None:
        words.append(f"divided by ({', '.join(f'{value:.6g}' for value in std)})")
    else:
        words.append(f"times {1 / std[0]:.6g}" if std[0] != 1 else "no scale")
    return preprocessing, ", ".join(words)


def _white(pixels: Pixels, mean: float) -> float:
    """The top of the pixels' range, which the largest value of the mean must suit."""
    if pixels.white is None:
        if pixels.mean is not None and 0 < mean < 1:
            raise ZooError(
                "--mean is taken from pixels of 0 to 255, and this one is for pixels of 0 to 1. "
                "Add --white 1."
            )
        return 255
    if not 1e-30 < pixels.white < 1e30:
        raise ZooError(f"--white must be a positive number, such as 1, not {pixels.white:g}.")
    if mean > pixels.white:
        raise ZooError(
            f"A mean of {mean:g} does not suit pixels of 0 to {pixels.white:g}. "
            "Leave --white out, or give another --mean."
        )
    return pixels.white


def _divisors(pixels: Pixels, own_scale: float, channels: int) -> tuple[float, ...]:
    """One for each channel. `own_scale` is the data layer's."""
    if pixels.std is not None:
        if pixels.scale is not None:
            raise ZooError("--scale X means --std 1/X. Give one of the two.")
        if len(pixels.std) not in (1, channels) or not all(1e-30 < n < 1e30 for n in pixels.std):
            raise ZooError(
                f"--std takes one positive number, or one for each of {channels} channels."
            )
        return tuple(pixels.std) * (channels // len(pixels.std))
    scale = own_scale if pixels.scale is None else pixels.scale
    if not 1e-30 < scale < 1e30:
        raise ZooError(f"The scale must be a positive number, such as 0.0039, not {scale:g}.")
    if pixels.scale is not None and pixels.white is None and scale > MAX_SCALE:
        raise ZooError(
            f"--scale multiplies pixels that already run from 0 to 255, so {scale:g} is too much. "
            f"Leave it out or, to divide, give {1 / scale:.6g}."
        )
    return (1 / scale,) * channels


def _mean_values(mean: Mean, channels: int) -> Floats:
    """One number for each channel, or an image of (C, H, W)."""
    if isinstance(mean, str) and re.fullmatch(r"[-+\d.eE,;\s()\[\]]+", mean):
        try:
            mean = [float(word) for word in re.findall(r"[-+\d.eE]+", mean)]
        except ValueError:
            raise ZooError(
                f"--mean {mean} is neither a file nor numbers like 104,117,123."
            ) from None
    if isinstance(mean, str | Path):
        path = Path(mean)
        values = read_array(path) if path.suffix.lower() == ".npy" else read_binaryproto(path)
    else:
        values = np.array(mean)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 2 and channels == 1:
        values = values[None]
    if values.size in (1, channels):
        values = np.broadcast_to(values.ravel(), (channels,))
    if values.ndim not in (1, 3) or len(values) != channels or not values.size:
        raise ZooError(
            f"The mean is {show(values.shape)}, but the input has {channels} channels. "
            f"Give one number, one for each channel, or an image of {channels} x H x W."
        )
    if not np.isfinite(values).all():
        raise ZooError("The mean holds an infinity or a NaN. Give --mean other values.")
    return values
