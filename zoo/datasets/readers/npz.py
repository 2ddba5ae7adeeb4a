"""NumPy's .npz, with its arrays under any of the usual names."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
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

_SAMPLE_NAMES = ("x", "images", "image", "imgs", "data", "features", "inputs", "arr0")
_LABEL_NAMES = ("y", "labels", "label", "targets", "target", "arr1")
_CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")

Pair = tuple[NDArray[Any], Labels]


def read(train: Path, held_out: Path | None) -> Parts:
    pairs = _read_file(train)
    return as_parts(train, [pairs[0], _read_file(held_out)[0]] if held_out else pairs)


def _read_file(path: Path) -> list[Pair]:
    try:
        with open_regular(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            members = zipfile.ZipFile(file).infolist()
            check_array_fits(path, sum(member.file_size for member in members))
            return _read_arrays(path, arrays)
    except ZooError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds.
        if "pickle" in str(error):
            raise ZooError(
                f"{path} holds pickled objects, which can run code, so zoo does not open them. "
                "Save arrays of numbers or strings, with images of one size."
            ) from error
        raise ZooError(f"{path} is truncated or damaged ({error}). Save it again.") from error


def _read_arrays(path: Path, arrays: Mapping[str, Any]) -> list[Pair]:
    keys = {"".join(folders.words_of(key)): key for key in arrays}

    def find(names: Sequence[str], splits: Iterable[str]) -> NDArray[Any] | None:
        spellings = (
            both for split in splits for name in names for both in (name + split, split + name)
        )
        return next((np.asarray(arrays[keys[key]]) for key in spellings if key in keys), None)

    classes = find(_CLASS_NAMES, [""])

    def pair(splits: Iterable[str]) -> list[Pair]:
        for split in splits:
            labels = find(_LABEL_NAMES, [split])
            if labels is not None and (samples := find(_SAMPLE_NAMES, [split])) is not None:
                return [(samples, _labels(path, labels, samples, classes))]
        return []

    if pairs := pair([*folders.TRAINING_NAMES, ""]) + pair(folders.HELD_OUT_NAMES):
        return pairs
    raise ZooError(
        f"{path} has the arrays {some(list(arrays))}. Call them images and labels, "
        "or x_train, y_train, x_test and y_test."
    )


def _labels(
    path: Path, labels: NDArray[Any], samples: NDArray[Any], classes: NDArray[Any] | None
) -> Labels:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    whole = labels.dtype.kind in "biu" or (
        labels.dtype.kind == "f" and (abs(labels) < 2**31).all() and (labels % 1 == 0).all()
    )
    if labels.shape != samples.shape[:1] or not labels.ndim or not (whole or _is_text(labels)):
        raise ZooError(
            f"{path} has samples shaped {samples.shape} and labels of {labels.dtype} shaped "
            f"{labels.shape}. Give each sample one label: a whole number, a name or a one-hot row."
        )
    if not whole:
        return Labels(labels.astype(str).tolist())
    numbers = labels.astype(np.int64)
    if classes is None:
        return Labels(map(str, numbers.tolist()))
    names = classes.astype(str).ravel().tolist()
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(names):
        raise ZooError(
            f"{path} has {len(names)} class names, but labels from {numbers.min()} to "
            f"{numbers.max()}. Number the classes from 0."
        )
    return Labels((names[number] for number in numbers.tolist()), names)


def _is_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "SU"
