"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zoo.errors import ZooError


@contextmanager
def writing(
    path: Path, remedy: str = "Free some space or choose a folder that you can write to."
) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise ZooError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
