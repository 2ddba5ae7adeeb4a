"""From the paths, Pillow images and arrays that users give, to single samples."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import Preprocessing, find_images
from zoo.datasets.table import TABLE_ENDINGS
from zoo.errors import ZooError

if TYPE_CHECKING:
    from PIL.Image import Image

Source: TypeAlias = "str | os.PathLike[str] | Image | NDArray[Any]"
Sources: TypeAlias = "Source | Iterable[Source]"

ARRAY_ENDINGS = (".npy", ".npz")


@dataclass(frozen=True)
class Sample:
    """`path` is None for an image from memory. A text's `content` is the text."""

    path: str | None
    content: "Path | Image | NDArray[Any] | str"

    @property
    def array_file(self) -> Path | None:
        is_file = isinstance(self.content, Path) and self.content.suffix.lower() in ARRAY_ENDINGS
        return Path(str(self.content)) if is_file else None


def listed(sources: Sources) -> list[Any]:
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str | bytes | np.ndarray)
    return [*sources] if is_many else [sources]  # type: ignore[misc]


def gather(sources: Sources) -> list[Sample]:
    """Each file, image and array, with a folder's images in its place. Nothing is read yet."""
    samples = []
    for source in listed(sources):
        if isinstance(source, str | os.PathLike):
            samples += [Sample(str(path), path) for path in _files(os.fspath(source))]
        else:
            samples.append(Sample(None, source))
    return samples


def _files(name: str) -> list[Path]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111  # pathlib's raises for an unknown user.
    if not name or not os.path.exists(path):  # noqa: PTH110  # And for too long a name.
        advice = "Download it first." if "://" in name else "Check its spelling."
        raise ZooError(f"There is no file or folder '{name}'. {advice}")
    files = find_images(path) if path.is_dir() else [path]
    if not files:
        raise ZooError(f"{name} holds no images. zoo reads JPEG, PNG, WebP, BMP and TIFF files.")
    return files


def unstacked(samples: Iterable[Sample], preprocessing: Preprocessing) -> Iterator[Sample]:
    """The same, with arrays and tables read, and those of several images or rows taken apart."""
    for sample in samples:
        content = sample.content
        if file := sample.array_file:
            from zoo.convert.arrays import read_array

            content = read_array(file)
        elif isinstance(content, Path) and content.name.lower().endswith(TABLE_ENDINGS):
            from zoo.datasets.readers.numbers import read_features

            size = math.prod(preprocessing.image_shape)
            content = read_features(content, size, preprocessing.columns)
        if not isinstance(content, np.ndarray):
            yield sample
        elif (parts := _parts(content, preprocessing, sample.path)) is None:
            yield Sample(sample.path, content)
        else:
            for index, part in enumerate(parts):
                yield Sample(sample.path and f"{sample.path}[{index}]", part)


def _parts(array: NDArray[Any], how: Preprocessing, name: str | None) -> NDArray[Any] | None:
    """The array as a stack of samples, unless it is a single one."""
    channels, height, width = how.image_shape
    is_grey_stack = channels == 1 and array.shape[1:] == (height, width)
    if array.ndim == 4 or is_grey_stack or (array.ndim == 2 and height == width == 1):
        return array
    if array.shape[1:] == (channels * height * width,) and array.size:
        from zoo.datasets.readers.arrays import as_images

        return as_images(Path(name or "the array"), array)
    return None
