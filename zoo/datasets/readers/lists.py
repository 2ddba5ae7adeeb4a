"""A list or CSV of images' paths and labels."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from zoo.datasets import folders, table
from zoo.datasets.messages import some
from zoo.datasets.readers.parts import Files, Labels, Part, Parts
from zoo.errors import ZooError

# Caffe's form, "path label". Either may have spaces in it, so the image's ending divides them.
_ENDING = "|".join(map(re.escape, folders.IMAGE_ENDINGS))
_PLAIN_LINE = re.compile(rf"(.*?(?:{_ENDING})) +([^\s,;|].*)", re.IGNORECASE)
_SPLIT_HEADINGS = ("split", "set", "subset")
_TRIED_LINES = 20
_TRIED_PATHS = 20


def is_list(path: Path) -> bool:
    """Whether images are named in the file's first rows."""
    return any(any(map(folders.is_image, cells)) for _, cells in islice(_rows(path), 2))


def has_labelled_paths(path: Path) -> bool:
    """Whether a file that merely lies beside images is a list of them, with their labels."""
    try:
        return is_list(path) and len(next(_entries(path))[1]) > 1
    except (ZooError, StopIteration):
        return False


def read(path: Path) -> Parts:
    header, (first, *_) = _header(path), _entries(path, 1)
    where = next(column for column, cell in enumerate(first[1]) if folders.is_image(cell))
    split = next((i for i, cell in enumerate(header) if table.heading(cell) in _SPLIT_HEADINGS), -1)
    what = _label_column(path, header, first[1], {where, split})
    tried = [cells[where] for _, cells in _entries(path, _TRIED_PATHS) if cells[where:]]
    root = _root(path, tried)
    files, labels, splits = Files(root), Labels(typed=True), []
    for line, cells in _entries(path):
        if len(cells) <= max(where, what, split) or not cells[where] or not cells[what]:
            raise ZooError(f"{path}, line {line}: a path or label is missing. Mend or delete it.")
        if any(cells[max(len(header), len(first[1])) :]):
            raise ZooError(f"{path}, line {line} has too many cells. Put its texts in quotes.")
        files.add(_as_stored(root, cells[where]))
        labels.add(cells[what])
        if split >= 0:
            splits.append(_split_number(path, line, cells[split]))
    part = labels.part(files)
    if len(set(splits)) < 2:
        return part, None
    numbers = np.array(splits)
    training, held_out = (
        Part(part.split.take(numbers == number), part.classes)
        for number in (0, numbers[numbers > 0].min())
    )
    return training, held_out


def _rows(path: Path) -> Iterator[table.Row]:
    with table.open_text(path) as file:
        lines = ((number, text.strip()) for number, text in enumerate(file, 1) if text.strip())
        head = list(dropwhile(_is_title, islice(lines, _TRIED_LINES)))
        if sum(bool(_PLAIN_LINE.fullmatch(text)) for _, text in head) * 2 <= len(head):
            yield from table.read_rows(path)
            return
        for number, text in chain(head, lines):
            if not text.startswith("#") and not table.is_fence([text]):
                parts = _PLAIN_LINE.fullmatch(text)
                yield number, list(parts.groups()) if parts else [text]


def _is_title(line: tuple[int, str]) -> bool:
    return not re.search(_ENDING, line[1], re.IGNORECASE)


def _header(path: Path) -> list[str]:
    _, cells = next(_rows(path))
    return [] if any(map(folders.is_image, cells)) else cells


def _entries(path: Path, count: int | None = None) -> Iterator[table.Row]:
    return islice(islice(_rows(path), bool(_header(path)), None), count)


def _label_column(path: Path, header: list[str], cells: list[str], taken: set[int]) -> int:
    named = table.label_column(header)
    if named is not None:
        return named
    others = [column for column, cell in enumerate(cells) if cell and column not in taken]
    others = [column for column in others if not header[column:] or header[column]]
    if len(others) == 1:
        return others[0]
    if not others:
        raise ZooError(f"{path} lists images without labels. Write each one's class after it.")
    raise ZooError(
        f"{path} has several columns that could be the label ({some(header or cells)}). "
        "Call one of them 'label' in a header row."
    )


def _as_stored(folder: Path, name: str) -> str:
    """A list made on Windows has backslashes, and macOS spells accents in its own way."""
    name = name.replace("\\", "/")
    if name.isascii():
        return name
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((each for each in spellings if os.path.lexists(folder / each)), name)


def _root(path: Path, names: list[str]) -> Path:
    """The folder that the paths start from: the list's own, or one beside the list."""
    home = path.parent
    beside = [home / name for name in folders.contents(home)[0]]
    namesakes = [folder for folder in beside if folder.name.lower() in folders.words_of(path)]
    for candidates in ([home], namesakes, beside, [Path.cwd()]):
        found = [
            folder
            for folder in candidates
            if any(os.path.isfile(folder / _as_stored(folder, name)) for name in names)  # noqa: PTH113
        ]
        if len(found) == 1:
            return found[0]
    raise ZooError(
        f"{path} lists images that are not there, such as {some([str(home / names[0])])}. "
        "Write the paths in full, or from the list's own folder."
    )


def _split_number(path: Path, line: int, cell: str) -> int:
    """0 for training. Of the others, the lowest that the list has is held out."""
    if cell.lower() in folders.TRAINING_NAMES:
        return 0
    if cell.lower() in folders.HELD_OUT_NAMES:
        return 1 + folders.HELD_OUT_NAMES.index(cell.lower())
    raise ZooError(f"{path}, line {line}: the split is '{some([cell])}'. Use train, val or test.")
