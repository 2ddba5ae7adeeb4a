"""IDX, the format of MNIST: a file of images and a file of labels for each split."""

import gzip
import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import folders
from zoo.datasets.messages import some
from zoo.datasets.readers.arrays import as_parts, check_array_fits
from zoo.datasets.readers.parts import Labels, Parts
from zoo.errors import ZooError
from zoo.files import open_regular

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_BEST_GZIP_RATIO = 1032
_NAME = re.compile(r"idx[0-9]?([-._]ubyte)?(\.gz)?$|ubyte(\.gz)?$", re.IGNORECASE)


def is_idx(name: str) -> bool:
    return bool(_NAME.search(name))


def read(path: Path) -> Parts:
    """A folder of IDX files, or one file of images with its labels beside it."""
    folder = path if path.is_dir() else path.parent
    # A file may be there both packed and unpacked, and with a dot or a dash before "idx".
    files = {_key(name): folder / name for name in folders.contents(folder)[1] if is_idx(name)}
    images = [file for key, file in files.items() if "images" in key]
    chosen = folders.pair(images if path == folder else [path])
    if chosen is None:
        raise ZooError(
            f"{path} has the IDX files {some([file.name for file in files.values()])}. Keep one "
            "train-images and one t10k-images file, each with its labels."
        )
    return as_parts(path, [_read_pair(file, files) for file in chosen if file])


def _key(name: str) -> str:
    return " ".join(folders.words_of(_NAME.sub("", name)))


def _read_pair(path: Path, files: dict[str, Path]) -> tuple[NDArray[Any], Labels]:
    key = _key(path.name)
    labels_path = files.get(key.replace("images", "labels")) if "images" in key else None
    if labels_path is None:
        raise ZooError(
            f"{path} has no labels beside it. Give a folder with pairs of files such as "
            "train-images-idx3-ubyte and train-labels-idx1-ubyte."
        )
    images, labels = _read_array(path), _read_array(labels_path)
    if labels.shape != images.shape[:1]:
        raise ZooError(
            f"{path} has {len(images):,} images, but {labels_path.name} has {labels.size:,} "
            "labels. Use the two files of one split."
        )
    return images, Labels(map(str, labels.astype(np.int64).tolist()))


def _read_array(path: Path) -> NDArray[Any]:
    remedy = "Download or copy it again."
    with open_regular(path) as file:
        packed = file.read(2) == b"\x1f\x8b"  # Browsers unpack these files and keep the ending.
    try:
        with gzip.open(path) if packed else path.open("rb") as stream:
            magic = stream.read(4)
            if len(magic) < 4 or any(magic[:2]) or magic[2] not in _TYPES or not 0 < magic[3] < 5:
                raise ZooError(f"{path} does not start as an IDX file does. {remedy}")
            shape = [int.from_bytes(stream.read(4)) for _ in range(magic[3])]
            dtype = np.dtype(_TYPES[magic[2]])
            size = math.prod(shape) * dtype.itemsize
            could_hold = path.stat().st_size * (_BEST_GZIP_RATIO if packed else 1)
            content = None
            if 0 < size <= could_hold:
                check_array_fits(path, size)
                content = stream.read(size + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ZooError(f"{path} is truncated or damaged ({error}). {remedy}") from error
    if content is None or len(content) != size:
        raise ZooError(
            f"{path} is truncated or damaged: it does not hold the {shape} values that its header "
            f"promises. {remedy}"
        )
    return np.frombuffer(content, dtype).reshape(shape)
