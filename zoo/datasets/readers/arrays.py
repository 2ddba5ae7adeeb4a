"""Arrays of unknown layout and scale, as images or as rows of numbers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets.decode import as_bytes
from zoo.datasets.preprocessing import MAX_SIDE
from zoo.datasets.readers.parts import Labels, Parts
from zoo.errors import ZooError
from zoo.files import check_fits_in_memory

SMALLEST_FLAT_SIDE = 8


def check_array_fits(path: Path, nbytes: int) -> None:
    """Converting and dividing the samples makes a copy."""
    remedy = "Give the images as files or through your own class, which are read one by one."
    check_fits_in_memory(path, 2 * nbytes, remedy)


def as_parts(
    path: Path, pairs: Sequence[tuple[NDArray[Any], Labels]], columns: tuple[str, ...] = ()
) -> Parts:
    """The training samples and their labels, and then the held-out ones if there are any."""
    arrays = [samples for samples, _ in pairs]
    for samples in arrays:
        if samples.dtype.kind not in "biuf" or not 2 <= samples.ndim <= 4 or not samples.size:
            raise ZooError(
                f"{path} has samples of {samples.dtype} shaped {samples.shape}. "
                "Give numbers shaped [N, H, W], [N, H, W, C], [N, C, H, W] or [N, features]."
            )
        if samples.shape[1:] != arrays[0].shape[1:]:
            raise ZooError(
                f"{path} has training samples of shape {list(arrays[0].shape[1:])} and held-out "
                f"ones of {list(samples.shape[1:])}. Give both the same shape."
            )
    # Together, so that both parts get one scale and layout.
    images = as_images(path, np.concatenate(arrays) if len(arrays) > 1 else arrays[0])
    columns = columns if images.dtype == np.float32 else ()  # Pixels need no names.
    pieces = np.split(images, [len(arrays[0])])
    train, *others = (
        labels.part(piece, columns) for (_, labels), piece in zip(pairs, pieces, strict=False)
    )
    return train, next(iter(others), None)


def as_images(path: Path, samples: NDArray[Any]) -> NDArray[Any]:
    """[N, H, W, C]: bytes if the samples are evidently pictures, and otherwise float32."""
    if samples.ndim == 2:
        pixels = _as_pixels(samples) if flat_picture(samples.shape[1]) else None
        return _numbers(path, samples[:, None, None]) if pixels is None else _unflattened(pixels)
    if samples.ndim == 3:
        samples = samples[..., None]
    elif samples.shape[1] < samples.shape[3] and samples.shape[3] not in (1, 3):
        samples = samples.transpose(0, 2, 3, 1)
    if max(samples.shape[1:3]) > MAX_SIDE:
        raise ZooError(f"{path} has images over {MAX_SIDE} pixels on a side. Make them smaller.")
    pixels = _as_pixels(samples)
    return _numbers(path, samples) if pixels is None else pixels


def _as_pixels(samples: NDArray[Any]) -> NDArray[np.uint8] | None:
    pixels = as_bytes(samples)
    if pixels is None or pixels is samples:
        return pixels
    # Faint floats, or 12 bits of 16, would keep too few levels as bytes.
    return pixels if pixels.max() >= 64 or pixels.max() == samples.max() else None


def flat_picture(count: int) -> tuple[int, int] | None:
    """The channels and side of the square image that has `count` values, if there is one."""
    for channels in (1, 3):
        side = math.isqrt(count // channels)
        if side >= SMALLEST_FLAT_SIDE and channels * side**2 == count:
            return channels, side
    return None


def _unflattened(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    channels, side = flat_picture(rows.shape[1]) or (1, 1)
    planar = rows.reshape(-1, channels, side, side).transpose(0, 2, 3, 1)
    interleaved = rows.reshape(-1, side, side, channels)

    def roughness(images: NDArray[np.uint8]) -> float:
        few = images[:100].astype(np.int16)
        return sum(float(np.abs(np.diff(few, axis=axis)).mean()) for axis in (1, 2))

    return min(planar, interleaved, key=roughness)


def _numbers(path: Path, samples: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        numbers = samples.astype(np.float32, copy=False)
    finite = np.isfinite(numbers).all(axis=(1, 2, 3))
    if not finite.all():
        raise ZooError(
            f"Sample {finite.argmin() + 1} of {path} holds NaN or an infinite number. "
            "Fill it in or remove the sample."
        )
    return numbers
