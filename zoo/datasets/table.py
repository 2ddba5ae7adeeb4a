"""CSV files as people save them: any usual separator, a title on top, empty rows."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import TextIO

from zoo.datasets.messages import reading
from zoo.errors import ZooError

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".list", ".data", ".csv.gz", ".tsv.gz")
LABEL_HEADINGS = ("label", "labels", "class", "class_name", "category", "target", "species", "y")
MAX_CELL_CHARACTERS = 2**24

# Commas come late, because they may be decimal marks in a file with another separator.
_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 2**18

Row = tuple[int, list[str]]
"""The number of the line that a row starts on, and its cells."""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with reading(path), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (EOFError, zlib.error) as error:
        raise ZooError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def layout(path: Path) -> tuple[str, int]:
    """The separator that gives the most rows of one width, and that width."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with open_text(path) as file:
        lines = file.readlines(_SAMPLE_CHARACTERS)
        lines += [file.readline() for _ in range(8)]  # Enough rows to outvote a title, if long.
    if any("\0" in line for line in lines):
        raise ZooError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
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
                if any(cells := list(map(str.strip, cells))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ZooError(f"{path}, line {line}: {error}. Check its quotation marks.") from error
