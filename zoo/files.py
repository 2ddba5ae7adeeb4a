"""Reading and writing files, so that a crash or a full disk never leaves half of one."""

import fcntl
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from zoo.errors import ZooError

_FREE_SPACE = "Free some space or choose a folder that you can write to."
_ALWAYS_FITS = 32 << 20


class WriteError(ZooError):
    """The system refused. `__cause__` is its `OSError`."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read `path`, or a file in it, into a message for the user."""
    try:
        yield
    except OSError as error:
        raise ZooError(
            f"Cannot read {error.filename or path}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


def open_regular(path: Path) -> BufferedReader:
    with reading(path):
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise ZooError(f"{path} is not a regular file. Give the file itself.")
        return path.open("rb")


def check_fits_in_memory(path: Path, nbytes: int, remedy: str) -> None:
    """Refuse a file whose reading would take `nbytes`, unless they are free."""
    if nbytes <= _ALWAYS_FITS:
        return
    from zoo.engine import host_memory  # Small files should not have to load the engine.

    try:
        host_memory.check(nbytes)
    except MemoryError as error:
        raise ZooError(f"{path} is too large for the memory: {error}. {remedy}") from error


@contextmanager
def writing(path: Path, remedy: str = _FREE_SPACE) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message. The outermost call words it."""
    try:
        yield
    except (OSError, WriteError) as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        reason = getattr(cause, "strerror", None) or cause
        raise WriteError(f"Cannot write {path}: {reason}. {remedy}") from cause


def check_target(out: Path, *suffixes: str, sources: Iterable[Path | str | None] = ()) -> None:
    """Refuse, before any work, an output that is misnamed or would destroy something."""
    if out.suffix.lower() not in suffixes:
        raise ZooError(f"Cannot write {out}: its name must end in {' or '.join(suffixes)}.")
    with writing(out):
        if not out.parent.is_dir():
            raise ZooError(f"Cannot write {out}: there is no folder {out.parent}. Make it first.")
        if out.is_dir():
            raise ZooError(f"Cannot write {out}: it is a folder. Choose another name.")
        if not os.access(out.parent, os.W_OK):
            raise ZooError(f"Cannot write {out}. Choose a folder that you can write to.")
        if not out.is_file():
            return
    if any(map(out.samefile, filter(os.path.exists, filter(None, sources)))):
        raise ZooError(f"Cannot write {out}: it is an input. Choose another name.")
    if out.name in ("best.safetensors", "last.safetensors"):
        raise ZooError(f"Cannot write {out}: it holds a run's weights. Choose another name.")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is whole and on the disk."""
    with writing(path):
        # Renaming would replace a device such as /dev/null, for a user who may.
        if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
            what = "a folder" if path.is_dir() else "a device or a pipe"
            raise ZooError(f"Cannot write {path}: it is {what}. Give the name of a file.")
        with staged(path) as new:
            with new.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            new.replace(path)


@contextmanager
def atomic_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` only once it is whole."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as new:
            new.mkdir()
            yield new
            if replace and path.exists():
                path.rename(new.with_name("old"))
            new.rename(path)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a free name that can be renamed to `path`, in a hidden folder of this writer's own.

    The folder goes when the block ends or, if its process is killed, at the next write of `path`.
    """
    prefix = f".{path.name[:50]}."
    scratch = Path(tempfile.mkdtemp(".partial", prefix, path.parent))
    try:
        with (scratch / "unlocked").open("wb") as lock:
            with suppress(OSError):  # Without locks, nobody can tell whose writer has died.
                fcntl.flock(lock, fcntl.LOCK_EX)
                (scratch / "unlocked").rename(scratch / "lock")
            for other in path.parent.glob(f"{glob.escape(prefix)}*.partial"):
                if other.name != scratch.name:
                    _remove_if_abandoned(other, scratch / "abandoned")
            yield scratch / "new"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_if_abandoned(scratch: Path, away: Path) -> None:
    with suppress(OSError), (scratch / "lock").open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Moved first: where machines do not share locks, a live writer then fails, and
        # cannot publish what is half deleted.
        shutil.rmtree(scratch.rename(away))
