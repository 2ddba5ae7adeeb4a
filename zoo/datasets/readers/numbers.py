"""A CSV of a label and numbers: pixels, or any other features."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import table
from zoo.datasets.messages import note, some
from zoo.datasets.readers.arrays import as_parts, flat_picture
from zoo.datasets.readers.parts import Labels, Parts
from zoo.errors import ZooError

# Row numbers would give the label away in a sorted file.
_INDEX_HEADINGS = ("", "id", "index", "unnamed:_0")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.])[0-9]{3}")

Loaded = tuple[NDArray[np.float32], Labels]


def read(train: Path, held_out: Path | None) -> Parts:
    first = _Table(train)
    tables = [first, _Table(held_out)] if held_out else [first]
    if (tables[-1].header, tables[-1].width) != (first.header, first.width):
        raise ZooError(
            f"{held_out} does not have the columns of {train}. Give it the same ones, or give "
            "--data the training file alone."
        )
    label = first.label_column()
    features = [column for column in first.columns if column != label]
    names = tuple(first.header[i] for i in features if i < len(first.header))
    return as_parts(train, [each.load(label, features) for each in tables], names)


def read_features(path: Path, count: int, names: Sequence[str]) -> NDArray[np.float32]:
    """The `count` numbers of each row that a model takes, by their `names` if both have any."""
    rows = _Table(path)
    features = rows.columns
    if names and rows.header:
        if missing := [name for name in names if name not in rows.header]:
            raise ZooError(f"{path} lacks the columns {some(missing)}, which the model takes.")
        if len(set(names)) == count:
            features = list(map(rows.header.index, names))
    if len(features) == count + 1:
        features.remove(rows.label_column())
    if len(features) != count:
        raise ZooError(
            f"{path} has {len(features):,} columns, and the model takes {count:,}. "
            "Give it the columns of the training data."
        )
    return rows.load(None, features)[0]


class _Table:
    def __init__(self, path: Path) -> None:
        self.path = path
        head = list(islice(table.read_rows(path), 2))
        if len(head) < 2:
            raise ZooError(f"{path} is empty, or has only one row. Give it a row for each sample.")
        if len(head[1][1]) < 2:
            raise ZooError(
                f"{path} is not a table of images' paths and labels, or of a label and numbers. "
                "Give it one row for each sample, with commas, semicolons or tabs between cells."
            )
        (top_line, top), (next_line, below) = head
        has_header = _is_header(top, below)
        self.header = list(map(table.heading, _trimmed(top))) if has_header else []
        self.first_line = next_line if has_header else top_line
        self.width = max(len(_trimmed(top)), len(_trimmed(below)))
        unused = [i for i, cell in enumerate(self.header) if cell in _INDEX_HEADINGS]
        self.columns = sorted(set(range(self.width)).difference(unused))

    def rows(self) -> Iterable[table.Row]:
        for line, cells in islice(table.read_rows(self.path), bool(self.header), None):
            if len(cells) < self.width or any(cells[self.width :]):
                raise ZooError(
                    f"{self.path}, line {line} has {len(_trimmed(cells))} cells where the first "
                    f"row has {self.width}. Mend or delete it."
                )
            yield line, cells

    def label_column(self) -> int:
        """The one called so, or the only one of words, or the end that looks like classes."""
        named = table.label_column(self.header)
        if named is not None:
            return named
        rows = [cells for _, cells in islice(self.rows(), 2000)]
        found = [i for i in self.columns if not any(_is_number(row[i]) for row in rows)]
        if not found:
            ends = {
                i: {_class_name(row[i] or "?") for row in rows}
                for i in (self.columns[0], self.columns[-1])
            }
            found = [i for i, cells in ends.items() if _could_be_classes(cells, len(rows))]
            if flat_picture(len(self.columns) - 1):  # A pixel takes more values than a label.
                few = [i for i in found if len(ends[i]) > 1]
                found = sorted(few or found, key=lambda i: len(ends[i]))[:1]
        if len(found) != 1:
            raise ZooError(
                f"Cannot tell which column of {self.path} is the label. "
                "Call it 'label' in a header row; the other columns must be numbers. "
                "In a list of images, each path needs its ending, such as .jpg."
            )
        [column] = found
        name = f" ({self.header[column]})" if self.header[column:] else ""
        note(f"Taking column {column + 1}{name} of {self.path} as the label.")
        return column

    def load(self, label: int | None, features: list[int]) -> Loaded:
        try:
            return self._load_clean(label, features)
        except ValueError:
            return self._load_by_cell(label, features)

    def _load_clean(self, label: int | None, features: list[int]) -> Loaded:
        """NumPy's parser is several times faster, but it takes only tidy files."""
        labels = Labels(typed=True)

        def take_label(cell: str) -> int:
            labels.add(_class_name(cell))
            return 0

        skipped: dict[int | str, Callable[[str], int]]
        skipped = dict.fromkeys(set(range(self.width)) - set(features), len)
        if label is not None:
            skipped[label] = take_label
        with table.open_text(self.path) as file:
            numbers = np.loadtxt(
                islice(file, self.first_line - 1, None),
                np.float32,
                comments=None,
                delimiter=table.layout(self.path)[0],
                converters=skipped,
                ndmin=2,
                quotechar='"',
            )
        if numbers.shape[1] != self.width:
            raise ValueError("the rows are not as wide as the header")
        return numbers.take(features, axis=1), labels

    def _load_by_cell(self, label: int | None, features: list[int]) -> Loaded:
        labels, rows = Labels(typed=True), []
        decimal_commas = False
        doubtful: dict[str, str] = {}  # For each mark, the first cell such as 1,234.
        for line, cells in self.rows():
            texts = [cells[column] for column in features]
            try:
                if label is not None:
                    labels.add(_class_name(cells[label]))
                rows.append(np.array([_number(text) for text in texts], np.float32))
            except ValueError as error:
                bad = next((i for i in features if not _is_number(cells[i])), label or 0)
                what = f"'{some([cells[bad]])}' is not a number" if cells[bad] else "it is empty"
                raise ZooError(
                    f"{self.path}, line {line}, column {bad + 1}: {what}. "
                    "Mend it, or delete its row or column."
                ) from error
            for text in texts:
                if found := _MAYBE_THOUSANDS.fullmatch(text):
                    doubtful.setdefault(found[1], f"line {line}: '{text}'")
                elif "," in text:
                    decimal_commas = True
        # A point is a decimal mark unless the file has decimal commas.
        if doubt := doubtful.get("." if decimal_commas else ","):
            raise ZooError(
                f"{self.path}, {doubt} could have a decimal mark or a thousands separator. "
                "Write numbers with a decimal point and no separators."
            )
        return np.stack(rows), labels


def _is_header(top: list[str], below: list[str]) -> bool:
    """Words above numbers make a header, and so do the column numbers that pandas writes."""
    if any(a and not _is_number(a) and _is_number(b) for a, b in zip(top, below, strict=False)):
        return True
    numbers = [cell for cell in top if _is_number(cell)]
    if not numbers:
        return True  # Above a row of units, perhaps, which is then the one to be named.
    return len(numbers) > 3 and numbers == [str(column) for column in range(len(numbers))]


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _class_name(cell: str) -> str:
    """1, 1.0 and 1e0 are one class."""
    if not (cell := cell.strip()):
        raise ValueError("no label")
    return str(int(_number(cell))) if _is_number(cell) and _number(cell).is_integer() else cell


def _could_be_classes(cells: set[str], rows: int) -> bool:
    whole = all(_is_number(cell) and _number(cell).is_integer() for cell in cells)
    return whole and len(cells) <= max(rows // 2, 2)


def _trimmed(cells: Sequence[str]) -> Sequence[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    return cells[: max(i for i, cell in enumerate(cells) if cell) + 1]
