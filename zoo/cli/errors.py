"""Showing the errors that a user can mend as one message, without a traceback."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from zoo.errors import ZooError, out_of_memory, printable


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            _flush_output()
    except ZooError as error:
        _exit(error)
    except BrokenPipeError:  # As after `zoo list | head`.
        sys.exit(1)
    except OSError as error:
        _exit(f"{error.filename}: {error.strerror}." if error.filename else error)
    except ValueError as error:
        # The engine reads these as it is imported, and knows nothing of ZooError.
        if not str(error).startswith(("ZOO_ISA", "ZOO_THREADS")):
            raise
        _exit(error)
    except (MemoryError, RuntimeError) as error:
        from zoo.engine.cuda import CudaError, OutOfMemoryError

        if isinstance(error, CudaError | OutOfMemoryError):
            _exit(error)
        if isinstance(error, RuntimeError):
            raise
        _exit(out_of_memory(error))


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Or Python would try again as it exits, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _exit(cause: object) -> NoReturn:
    lines = map(printable, f"Error: {cause}".split("\n"))
    sys.exit("\n".join(map(_wrapped, lines) if sys.stderr.isatty() else lines))


def _wrapped(line: str) -> str:
    """A terminal would break words. Paths and `commands` stay whole, for copying."""
    glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
    width = shutil.get_terminal_size().columns
    wrapped = textwrap.fill(glued, width, break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")
