"""CSV files as people save them: any usual separator, a title on top, empty rows."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any, TextIO

from zoo.datasets import archive
from zoo.errors import ZooError
from zoo.files import check_fits_in_memory, open_regular, reading

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".list", ".data", ".csv.gz", ".tsv.gz")
LABEL_HEADINGS = ("label", "labels", "class", "class_name", "category", "target", "species", "y")
MAX_LINE_BYTES = 2**24

# Commas come late, because they may be decimal marks in a file with another separator.
_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 2**18
_BLOCK_BYTES = 2**16

Row = tuple[int, list[str]]
"""The number of the line that a row starts on, and its cells."""


class _Bounded(io.RawIOBase):
    """A table's bytes, up to the first line that has no end or the most that it may unpack to."""

    def __init__(self, path: Path, file: io.BufferedReader) -> None:
        self._path, self._file, self._line = path, file, 0
        self._unpacked = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._unpacked.read(len(buffer))
        self._line = 0 if b"\n" in block or b"\r" in block else self._line + len(block)
        if b"\0" in block:
            raise ZooError(
                f"{self._path} is not UTF-8 text: it has zero bytes, as UTF-16 and binary files "
                "do. Save it as CSV in UTF-8."
            )
        if self._line > MAX_LINE_BYTES:
            raise ZooError(
                f"{self._path} has a line of over {MAX_LINE_BYTES >> 20} MiB. "
                "Give a table with a line for each sample."
            )
        if self._unpacked.tell() > MAX_LINE_BYTES + archive.MAX_EXPANSION * self._file.tell():
            raise ZooError(
                f"{self._path} unpacks to more than {archive.MAX_EXPANSION} times its size. "
                "If it really is your table, unpack it first."
            )
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with reading(path), open_regular(path) as file:
        check_fits_in_memory(path, path.stat().st_size, "Use a part of its rows.")
        buffered = io.BufferedReader(_Bounded(path, file), _BLOCK_BYTES)
        try:
            yield io.TextIOWrapper(buffered, "utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise ZooError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ZooError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def layout(path: Path) -> tuple[str, int]:
    """The separator that gives the most rows of one width, and that width."""
    csv.field_size_limit(MAX_LINE_BYTES)
    with open_text(path) as file:
        lines = file.readlines(_SAMPLE_CHARACTERS)
        lines += [file.readline() for _ in range(8)]  # Enough rows to outvote a title, if long.
    best = 0, ",", 1
    for separator in _SEPARATORS:
        try:
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            widths = Counter(len(cells) for cells in rows if any(cells))
        except csv.Error:
            continue
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        if width > 1 and count > best[0]:
            best = count, separator, width
    return best[1:]


def read_rows(path: Path) -> Iterator[Row]:
    """The table's rows, of which the first may be a header. Cells have no outer spaces."""
    separator, width = layout(path)

    def is_title(row: Row) -> bool:
        return width > 1 and (len(row[1]) < width or sum(map(bool, row[1])) < min(width, 2))

    return dropwhile(is_title, _filled_rows(path, separator))


def is_fence(cells: list[str]) -> bool:
    """Whether a row is the edge of a Markdown code block, which was copied with the table."""
    return len(cells) == 1 and cells[0].startswith("```")


def heading(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())


def label_column(header: list[str]) -> int | None:
    headings = list(map(heading, header))
    names = (name for name in LABEL_HEADINGS if name != "y" or "x" not in headings)  # Coordinates.
    return next((headings.index(name) for name in names if name in headings), None)


def _filled_rows(path: Path, separator: str) -> Iterator[Row]:
    with open_text(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))) and not is_fence(cells):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ZooError(f"{path}, line {line}: {error}. Check its quotation marks.") from error
