"""Users' own models, which a recipe names as `file.py:Class`."""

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

from zoo.engine import nn
from zoo.errors import ZooError, did_you_mean
from zoo.files import check_fits_in_memory

MODULE_NAME = "zoo_own_model"
LIBRARY_FOLDERS = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))


def split_reference(name: str) -> tuple[Path, str] | None:
    """The file and the class in `file.py:Class`; None for any other kind of name."""
    file, _, class_name = name.rpartition(":")
    return (Path(file), class_name) if file.lower().endswith(".py") else None


@dataclass(frozen=True)
class ModelCode:
    """A model file's text, read once, so that what runs is what a run folder keeps.

    `home` is the folder that its imports may come from.
    """

    path: Path
    source: bytes
    home: Path

    @classmethod
    def read(cls, path: Path, home: Path | None = None) -> "ModelCode":
        try:
            check_fits_in_memory(path, path.stat().st_size, "Name the model's own file.")
            return cls(path, path.read_bytes(), home or path.parent)
        except OSError as error:
            raise ZooError(
                f"Cannot read the model file {path}: {error.strerror}. Correct model.name: "
                "in a recipe file, a path starts from that file's folder."
            ) from error

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def load_class(self, name: str) -> type[nn.Module]:
        """Run the file, and return its model class `name`."""
        module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
        module.__file__ = str(self.path)
        # Last, so that a neighbour called random.py cannot hide a library that zoo imports later.
        sys.path.append(str(self.home))
        with explain_errors(self):
            exec(compile(self.source, self.path, "exec"), vars(module))
        models = {
            key: value
            for key, value in vars(module).items()
            if isinstance(value, type) and issubclass(value, nn.Module)
        }
        if name in models:
            return models[name]
        if name in vars(module) or not models:
            remedy = "A model is a subclass of zoo.engine.nn.Module; `zoo new NAME` writes one."
        else:
            remedy = did_you_mean(name, models)
        raise ZooError(f"{self.path} has no model class '{name}'. {remedy}")

    def owns(self, filename: str) -> bool:
        """Whether a traceback's file is this one, or a module of the user's beside it."""
        file = Path(filename)
        in_library = "site-packages" in file.parts or any(map(file.is_relative_to, LIBRARY_FOLDERS))
        return file == self.path or (file.is_relative_to(self.home) and not in_library)


@contextmanager
def explain_errors(code: ModelCode | None) -> Iterator[None]:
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
