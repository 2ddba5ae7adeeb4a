"""Caffe's LMDB databases, whose values are `Datum` messages."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from zoo.datasets.decode import Picture, UnreadableImage
from zoo.datasets.readers.arrays import as_parts, check_array_fits
from zoo.datasets.readers.parts import Labels, Part, Parts
from zoo.datasets.splits import Store
from zoo.errors import ZooError

_RECORDS_AT_ONCE = 128
_CIFAR_KEY = re.compile(rb"[0-9]{5}")  # The other tools write eight digits.

# A process may have a database open only once.
_lock = threading.Lock()

_OPTIONS = {"subdir": False, "readonly": True, "lock": False, "readahead": False}
# Visits each record in order and by its key. Keys that do not rise would be read for ever.
_VISIT = f"""
import sys, lmdb
with lmdb.open(sys.argv[1], **{_OPTIONS}) as database, database.begin(buffers=True) as records:
    last = b""
    for key, value in records.cursor():
        if bytes(key) <= last or bytes(records.get(key)[-1:]) != bytes(value[-1:]):
            sys.exit(1)
        last = bytes(key)
"""


def read(train: Path, held_out: Path | None) -> Parts:
    databases = [_Database(path) for path in (train, held_out) if path]
    for database in databases:
        database.check_pages()
    if databases[0].holds_floats():
        return as_parts(train, [database.numbers() for database in databases])
    first, *others = (database.part() for database in databases)
    return first, next(iter(others), None)


@cache
def _datum_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    message = file.message_type.add(name="Datum")
    kinds = {"data": field.TYPE_BYTES, "float_data": field.TYPE_FLOAT, "encoded": field.TYPE_BOOL}
    names = ("channels", "height", "width", "data", "label", "float_data", "encoded")
    for number, name in enumerate(names, 1):
        label = field.LABEL_REPEATED if name == "float_data" else field.LABEL_OPTIONAL
        kind = kinds.get(name, field.TYPE_INT32)
        message.field.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Datum"))


class _Database(Store):
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._file = path / "data.mdb" if path.is_dir() else path
        self._keys: list[bytes] = []

    def name(self, index: int) -> str:
        return f"record {self._keys[index].decode(errors='replace')} of {self.location}"

    def short_name(self, index: int) -> bytes:
        return self._keys[index]

    def identity(self) -> bytes:
        return b"\0".join(self._keys)

    def picture(self, index: int) -> Picture:
        with self._transaction() as transaction:
            value = transaction.get(self._keys[index], b"")
        datum = self._parse(self._keys[index], value)
        if datum.encoded:
            return bytes(datum.data)
        shape = datum.channels, datum.height, datum.width
        if shape[0] not in (1, 3) or min(shape) < 1 or np.prod(shape) != len(datum.data):
            cause = f"its {len(datum.data):,} bytes are not a grey or colour image of {shape}"
            raise UnreadableImage(self.name(index), cause)
        pixels = np.frombuffer(datum.data, np.uint8).reshape(shape).transpose(1, 2, 0)
        # Caffe's tools store planes in OpenCV's order, blue first. Its CIFAR converter does not.
        is_cifar = shape == (3, 32, 32) and _CIFAR_KEY.fullmatch(self._keys[index])
        return pixels if is_cifar else pixels[..., ::-1]

    def check_pages(self) -> None:
        """In another process, because LMDB trusts its pages and a damaged one can crash it."""
        with self._transaction():
            pass  # What the header alone shows gets its own message.
        visit = [sys.executable, "-P", "-c", _VISIT, str(self._file)]
        if subprocess.run(visit, capture_output=True).returncode:
            raise ZooError(f"The LMDB database {self.location} is damaged. Copy or write it again.")

    def holds_floats(self) -> bool:
        return any(len(datum.float_data) for _, datum in islice(self._records(), 1))

    def part(self) -> Part:
        labels = Labels()
        for key, datum in self._records():
            self._keys.append(key)
            labels.add(str(datum.label))
        return labels.part(self)

    def numbers(self) -> tuple[NDArray[np.float32], Labels]:
        """Floats have no place among images that are read one by one, so they are all loaded."""
        check_array_fits(self._file, self._file.stat().st_size)
        labels, samples = Labels(), []
        try:
            for _, datum in self._records():
                labels.add(str(datum.label))
                shape = (max(size, 1) for size in (datum.channels, datum.height, datum.width))
                samples.append(np.array(datum.float_data, np.float32).reshape(*shape).squeeze())
            return np.stack(samples), labels
        except ValueError as error:
            raise ZooError(
                f"{self.location} has float_data of different shapes. Write it again with one."
            ) from error

    def _records(self) -> Iterator[tuple[bytes, Any]]:
        start = b""
        while True:
            with self._transaction() as transaction:
                cursor = transaction.cursor()
                records = list(islice(cursor, _RECORDS_AT_ONCE)) if cursor.set_range(start) else []
            if not records:
                return
            yield from ((key, self._parse(key, value)) for key, value in records)
            start = records[-1][0] + b"\0"

    def _parse(self, key: bytes, value: bytes) -> Any:
        try:
            return _datum_class().FromString(value)
        except DecodeError as error:
            raise ZooError(
                f"The record {key!r} of {self.location} is not one of Caffe's Datum messages. "
                "To read another kind of LMDB, give --data your own class."
            ) from error

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        """The database is closed after each use, or its pages would fill the process's memory."""
        try:
            import lmdb
        except ImportError as error:
            raise ZooError(
                f"{self.location} is an LMDB database. To read it, run `pip install lmdb`."
            ) from error
        try:
            with _lock, lmdb.open(str(self._file), **_OPTIONS) as database:
                # Reading past the end of a mapped file would kill the process.
                pages = database.info()["last_pgno"] + 1
                if self._file.stat().st_size < pages * database.stat()["psize"]:
                    raise lmdb.Error("the file is truncated")
                with database.begin() as transaction:
                    yield transaction
        except lmdb.Error as error:
            raise ZooError(
                f"Cannot read the LMDB database {self.location}: {error}. Copy or write it again."
            ) from error
