"""A user's own data set: a Python class with `__len__` and `__getitem__`, as in PyTorch."""

import inspect
import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.decode import Picture, UnreadableImage
from zoo.datasets.messages import note
from zoo.datasets.readers.parts import Labels, Part, Parts
from zoo.datasets.splits import Store, StoredSplit, check_few_unreadable
from zoo.errors import ZooError, did_you_mean
from zoo.own_code import OwnCode, explain_errors

_UNREADABLE = object()


def read(file: Path, class_name: str) -> Parts:
    """If the class takes an argument `split` or `train`, it is made once for each part."""
    code = OwnCode.read(file)
    defined = code.run("zoo_own_data")
    classes = {name: value for name, value in defined.items() if inspect.isclass(value)}
    if class_name not in classes:
        raise ZooError(f"{file} has no class '{class_name}'. {did_you_mean(class_name, classes)}")
    if not all(hasattr(classes[class_name], method) for method in ("__len__", "__getitem__")):
        raise ZooError(
            f"{class_name} in {file} is no data set. Give it __len__, and a __getitem__ that "
            "returns an image and its label."
        )
    with _explained(code):
        kind: Any = classes[class_name]
        parameters = inspect.signature(kind).parameters
        if "split" in parameters:
            instances = [kind(split="train"), kind(split="val")]
        elif "train" in parameters:
            instances = [kind(train=True), kind(train=False)]
        else:
            instances = [kind()]
        train, *others = (_Own(code, class_name, instance).part() for instance in instances)
    return train, next(iter(others), None)


class _Own(Store):
    has_names = False

    def __init__(self, code: OwnCode, class_name: str, dataset: Any) -> None:
        self.location = f"{code.path}:{class_name}"
        self._code, self._class_name, self._dataset = code, class_name, dataset
        # Its code was not written for threads. Paths and bytes are still decoded on many.
        self._lock = threading.Lock()
        self._skipped: dict[str, str] = {}

    def name(self, index: int) -> str:
        return f"item {index} of {self.location}"

    def identity(self) -> bytes:
        return self._class_name.encode()

    def picture(self, index: int) -> Picture:
        with _explained(self._code):
            image, _ = self._item(index)
            return np.asarray(image) if hasattr(image, "__array__") else image

    def part(self) -> Part:
        dataset = self._dataset
        given = getattr(dataset, "labels", getattr(dataset, "targets", None))
        if given is None or len(given) != len(dataset):
            given = map(self._label, range(len(dataset)))
        names = getattr(dataset, "classes", None)
        members, labels = [], Labels(classes=names if isinstance(names, list | tuple) else ())
        for index, label in enumerate(given):
            if label is not _UNREADABLE:
                members.append(index)
                labels.add(self._class_of(label, names, index))
        check_few_unreadable(self, self._skipped, len(dataset))
        found = labels.part(self)
        split = StoredSplit(self, np.array(members, np.int64), found.split.labels, self._skipped)
        return Part(split, found.classes)

    def _label(self, index: int) -> Any:
        try:
            return self._item(index)[1]
        except UnreadableImage as error:
            note(f"Skipping {error.name}: {error.cause}.")
            self._skipped[error.name] = error.cause
            return _UNREADABLE

    def _item(self, index: int) -> tuple[Any, Any]:
        try:
            with self._lock:
                item = self._dataset[index]
        except OSError as error:  # A missing file, or one that Pillow cannot decode.
            raise UnreadableImage(self.name(index), str(error)) from error
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ZooError(f"{self.name(index)} is no pair. Return an image and its label.")
        return item[0], item[1]

    def _class_of(self, label: Any, names: Any, index: int) -> str:
        if isinstance(label, str):
            return label
        try:
            number = operator.index(label)
            if names is not None and number < 0:
                raise IndexError(number)
            return str(number if names is None else names[number])
        except (TypeError, LookupError) as error:
            raise ZooError(
                f"{self.name(index)} has the label {label!r}. A label is a name, or a whole "
                "number that is a position in `classes` if there are any."
            ) from error


@contextmanager
def _explained(code: OwnCode) -> Iterator[None]:
    """Also for faults that are at no line of the file, such as a constructor's missing argument."""
    try:
        with explain_errors(code):
            yield
    except ZooError:
        raise
    except Exception as error:
        raise ZooError(f"{code.path}:\n{type(error).__name__}: {error}") from error
