"""Running users' Python files, which recipes and `--data` name as `file.py:Class`."""

import hashlib
import linecache
import sys
import sysconfig
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from zoo.errors import ZooError
from zoo.files import check_fits_in_memory, open_regular

LIBRARY_FOLDERS = (Path(__file__).parent, Path(sysconfig.get_path("stdlib")))


def split_reference(name: str) -> tuple[Path, str] | None:
    """The file and the class in `file.py:Class`; None for any other kind of name."""
    file, _, class_name = name.rpartition(":")
    return (Path(file), class_name) if file.lower().endswith(".py") and "\0" not in name else None


@dataclass(frozen=True)
class OwnCode:
    """A file's text, read once, so that what runs is what was checked and what a run keeps.

    `home` is the folder that its imports may come from.
    """

    path: Path
    source: bytes
    home: Path

    @classmethod
    def read(cls, path: Path, home: Path | None = None) -> Self:
        with open_regular(path) as file:
            check_fits_in_memory(path, path.stat().st_size, "Name a file of Python code.")
            return cls(path, file.read(), home or path.parent)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def run(self, module_name: str) -> dict[str, Any]:
        """Run the file as a module, and return what it defines."""
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(self.path)
        # Last, so that a neighbour called random.py cannot hide a library that zoo imports later.
        sys.path.append(str(self.home))
        with explain_errors(self):
            exec(compile(self.source, self.path, "exec"), vars(module))
        return vars(module)

    def owns(self, filename: str) -> bool:
        """Whether a traceback's file is this one, or a module of the user's beside it."""
        file = Path(filename)
        in_library = "site-packages" in file.parts or any(map(file.is_relative_to, LIBRARY_FOLDERS))
        return file == self.path or (file.is_relative_to(self.home) and not in_library)


@contextmanager
def explain_errors(code: OwnCode | None) -> Iterator[None]:
    """Report an exception that passed through the user's code by its file and line there."""
    try:
        yield
    except BdbQuit as error:
        raise KeyboardInterrupt from error
    except (Exception, SystemExit) as error:
        places = [(at.filename, at.lineno) for at in traceback.extract_tb(error.__traceback__)]
        cause = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            cause = error.msg
        places = [place for place in places if code and code.owns(place[0])]
        if not places:
            raise
        if "while tracing" in cause:
            cause += "\nTo read values inside a model, add --eager."
        filename, line = places[-1]
        raise ZooError(
            f"{filename}, line {line or 1}:\n    {linecache.getline(filename, line or 1).strip()}\n"
            f"{type(error).__name__}: {cause}"
        ) from error
