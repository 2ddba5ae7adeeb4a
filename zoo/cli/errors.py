"""Showing the errors that a user can mend as one message, without a traceback."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from zoo.errors import OUT_OF_MEMORY, ZooError


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        yield
    except ZooError as error:
        _exit(error)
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
        _exit(OUT_OF_MEMORY)


def _exit(cause: object) -> NoReturn:
    lines = f"Error: {cause}".splitlines()
    sys.exit("\n".join(map(_wrapped, lines) if sys.stderr.isatty() else lines))


def _wrapped(line: str) -> str:
    """A terminal would break words. Paths and `commands` stay whole, for copying."""
    glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
    width = shutil.get_terminal_size().columns
    wrapped = textwrap.fill(glued, width, break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")
