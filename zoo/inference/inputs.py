"""From the paths, Pillow images and arrays that users give, to single samples."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import find_images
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


def unstacked(samples: Iterable[Sample], sample_shape: tuple[int, ...]) -> Iterator[Sample]:
    """The same, with array files read, and each array of several images or rows taken apart."""
    is_table = sample_shape[1:] == (1, 1)
    for sample in samples:
        content = sample.content
        if file := sample.array_file:
            from zoo.convert.arrays import read_array

            content = read_array(file)
        if not isinstance(content, np.ndarray):
            yield sample
        elif content.ndim == 4 or (is_table and content.ndim == 2):
            for index, part in enumerate(content):
                yield Sample(sample.path and f"{sample.path}[{index}]", part)
        else:
            yield Sample(sample.path, content)
