"""The folder that holds one run. A run exists from the moment its first checkpoint does."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from shlex import quote

from filelock import FileLock, Timeout

from zoo.errors import ZooError
from zoo.files import WriteError, atomic_folder, atomic_write, open_regular, reading, writing
from zoo.inference.saved import BEST_FILE, CODE_FILE, LAST_FILE
from zoo.own_code import OwnCode
from zoo.recipes import Recipe
from zoo.recipes.syntax import dump_yaml
from zoo.training.metrics import Row, scores_in
from zoo.weights import Weights, write_weights

RUNS = Path("runs")
LOCK_SECONDS = 0.5  # Outlasts a rival that holds the lock only to see that the folder is taken.
ROW_KEYS = ("epoch", "step", "seconds")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last = path / LAST_FILE
        self.best = path / BEST_FILE
        self.curves = path / "curves.png"
        self.metrics = path / "metrics.jsonl"
        self.recipe = path / "recipe.yaml"
        self.tensorboard = path / "tensorboard"

    @classmethod
    def create(cls, out: Path | None, name: str, checkpoint: Weights) -> "RunFolder":
        """Start a run in `out`, or else in the first free `runs/NAME-N`."""
        with writing(out or RUNS):
            if out is None:
                numbered = (cls(RUNS / f"{name}-{number}") for number in count(_next_number(name)))
                return next(folder for folder in numbered if folder._claim(checkpoint))
            folder = cls(out)
            if not folder._claim(checkpoint):
                # The folder is there already. It may be a mount point, so it cannot be replaced.
                folder.check_unused()
                with folder.locked():
                    folder.check_unused()
                    write_weights(folder.last, checkpoint)
            return folder

    def _claim(self, checkpoint: Weights) -> bool:
        """Make the folder appear with the checkpoint in it, unless its name is taken."""
        if os.path.lexists(self.path):
            return False
        try:
            with atomic_folder(self.path) as new:
                write_weights(new / LAST_FILE, checkpoint)
        except WriteError:
            if os.path.lexists(self.path):  # Another run got there first.
                return False
            raise
        return True

    def check_unused(self) -> None:
        """Refuse a place where a new run could overwrite something."""
        with writing(self.path):
            if self.last.exists():
                raise ZooError(
                    f"{self.path} already holds a run. Choose another --out, or continue that "
                    f"one with: zoo train --resume {quote(str(self.path))}"
                )
            if self.path.exists() and not self.path.is_dir():
                raise ZooError(f"{self.path} is a file. Give --out a new or empty folder.")
            if any(self.path.glob("[!.]*")):
                raise ZooError(f"{self.path} is not empty. Give --out a new or empty folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here. A killed holder leaves no stale lock."""
        lock = FileLock(self.path / ".lock")
        with writing(self.path):
            try:
                lock.acquire(timeout=LOCK_SECONDS)
            except Timeout:
                raise ZooError(
                    f"Another zoo process is training in {self.path}. "
                    "Stop it, or choose another folder."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def describe(self, recipe: Recipe, code: OwnCode | None) -> None:
        """Write the recipe and a copy of the user's model file, where they are not there yet."""
        contents = {self.recipe.name: dump_yaml(recipe.as_dict()).encode()}
        if code:
            contents[CODE_FILE] = code.source
        for name, content in contents.items():
            if not (self.path / name).exists():
                with atomic_write(self.path / name) as file:
                    file.write(content)

    def read_metrics(self) -> list[Row]:
        with reading(self.metrics):
            if not self.metrics.exists():
                return []
            with open_regular(self.metrics) as file:
                lines = file.read().splitlines()
        rows = []
        for number, line in enumerate(lines, 1):
            if row := _parse_row(line):
                rows.append(row)
            elif line.strip() and number < len(lines):  # A crash can tear only the last line.
                raise ZooError(f"{self.metrics}, line {number} is damaged. Mend or delete it.")
        return rows

    def rewind_metrics(self, step: int) -> list[Row]:
        """Keep and return the rows up to `step`. Later ones are about to be measured again."""
        rows = [row for row in self.read_metrics() if row["step"] <= step]
        with atomic_write(self.metrics) as file:
            file.writelines(map(_format_row, rows))
        return rows

    def append_metrics(self, row: Row) -> None:
        with writing(self.metrics), self.metrics.open("ab") as file:
            file.write(_format_row(row))

    def save(self, checkpoint: Weights) -> None:
        # Rows reach the disk before the checkpoint that follows them, so they can have no holes.
        with writing(self.metrics), self.metrics.open("ab") as file:
            os.fsync(file.fileno())
        write_weights(self.last, checkpoint)


def recent_runs(name: str = "*") -> list[RunFolder]:
    """The runs in `runs/NAME-N`, from the one with the newest checkpoint on."""
    pattern = name if name == "*" else f"{glob.escape(name)}-[0-9]*"
    checkpoints = sorted(RUNS.glob(f"{pattern}/{LAST_FILE}"), key=os.path.getmtime, reverse=True)
    return [RunFolder(file.parent) for file in checkpoints if not file.parent.name.startswith(".")]


def _next_number(name: str) -> int:
    endings = (path.name.removeprefix(f"{name}-") for path in RUNS.glob("*-*"))
    return 1 + max((int(ending) for ending in endings if ending.isdecimal()), default=0)


def _format_row(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _parse_row(line: bytes) -> Row | None:
    try:
        row: Row = json.loads(line)
        numbers = [row[key] for key in (*ROW_KEYS, *scores_in(row))]
        return row if all(isinstance(number, int | float) for number in numbers) else None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
