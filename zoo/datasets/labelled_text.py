"""Texts with a class each: a table, or a folder or archive with a folder for each class."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import archive, catalogue, classes, folders, table
from zoo.datasets.messages import note, some
from zoo.datasets.sampling import hold_out
from zoo.datasets.text import check_text_fits, decode_text, read_text_file, read_whole, tidy
from zoo.errors import ZooError
from zoo.files import reading

TEXT_HEADINGS = ("text", "review", "sentence", "comment", "message", "content", "tweet", "body")
LABEL_HEADINGS = (*table.LABEL_HEADINGS, "sentiment", "polarity", "topic", "intent")
UNLABELLED_FOLDER = "unsup"  # IMDB's
SPREADSHEET_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")

_MISSING = re.compile(r"(?i)#?n/a|nan|null|#[a-z/0]+[!?]")
_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)[.,]00?$")

Pairs = list[tuple[str, str]]
"""Each text, with the name of its class."""


class Columns(NamedTuple):
    """A table's columns, by heading or by number from 1. None leaves the choice to the reader."""

    text: str | int | None = None
    label: str | int | None = None


@dataclass(frozen=True, eq=False)
class Texts:
    texts: Sequence[str]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, chosen: NDArray[np.bool_]) -> "Texts":
        return Texts(list(compress(self.texts, chosen)), self.labels[chosen])


@dataclass(frozen=True, eq=False)
class LabelledTexts:
    name: str
    source: str
    fingerprint: str
    classes: tuple[str, ...]
    train: Texts
    test: Texts

    def divided(self) -> Self:
        """For training. Data without a held-out part of its own holds out a fifth."""
        if len(self.classes) < 2:
            raise ZooError(
                f"{self.source} has only the class '{self.classes[0]}'. "
                "A classifier needs two or more."
            )
        counts = np.bincount(self.train.labels, minlength=len(self.classes))
        if lone := list(compress(self.classes, counts == 1)):
            note(f"Note: these classes of {self.name} have one text each: {some(lone)}.")
        if len(self.test):
            return self
        chosen = hold_out(self.train.labels)
        if not chosen.any():
            raise ZooError(
                f"No two texts in {self.source} share a class, so none can be held out. "
                "Add texts or, in a table, name the right column with task.label_column=NAME."
            )
        return replace(self, train=self.train.where(~chosen), test=self.train.where(chosen))

    def for_scoring(self) -> Self:
        """Data without a held-out part of its own is held out whole."""
        return self if len(self.test) else replace(self, train=self.test, test=self.train)

    def matched(self, known: Sequence[str]) -> Self:
        """The same texts, with their labels numbered as a trained model's classes are."""
        try:
            numbers = np.array(classes.positions_in(known, self.classes), np.int64)
        except LookupError as error:
            raise ZooError(f"{self.name} has classes that the model lacks: {error}") from error
        train, test = (Texts(s.texts, numbers[s.labels]) for s in (self.train, self.test))
        return replace(self, classes=tuple(known), train=train, test=test)


def open_labelled_texts(source: str, columns: Columns | None = None) -> LabelledTexts:
    """A catalogue name or a path. `test` is empty unless the data has a held-out part."""
    name, source, path = catalogue.locate(source)
    train, held_out = _read(path, columns or Columns())
    spellings = [
        label for label, _ in Counter(label for _, label in train + held_out).most_common()
    ]
    usual = dict(zip(spellings, classes.merged(spellings), strict=True))
    names = tuple(classes.in_order(set(usual.values())))
    numbers = {name: number for number, name in enumerate(names)}

    def numbered(pairs: Pairs) -> Texts:
        labels = [numbers[usual[label]] for _, label in pairs]
        return Texts([text for text, _ in pairs], np.array(labels, np.int64))

    digest = hashlib.sha256()  # Checkpoints store it, so it must never change.
    for pair in (len(train), *train, *held_out):
        digest.update(json.dumps(pair).encode())
    fingerprint = digest.hexdigest()[:16]
    return LabelledTexts(name, source, fingerprint, names, numbered(train), numbered(held_out))


def _read(path: Path, columns: Columns) -> tuple[Pairs, Pairs]:
    if path.name.lower().endswith(table.TABLE_ENDINGS) and not path.is_dir():
        return _read_table(path, columns), []
    if not path.is_dir():
        return _read_classes(path, _archived(path))
    files = folders.contents(path)[1]
    tables = [path / name for name in files if name.lower().endswith(SPREADSHEET_ENDINGS)]
    if len(folders.contents(path)[0]) < 2 and (pair := folders.pair(tables)):
        return _read_table(pair[0], columns), _read_table(pair[1], columns) if pair[1] else []
    readers = {PurePosixPath(n): partial(read_text_file, path / n) for n in folders.walk(path)}
    return _read_classes(path, dict(readers))


def _archived(path: Path) -> dict[PurePosixPath, Callable[[], str]]:
    return {
        location: partial(decode_text, read_whole(file, path), f"{location} in {path}")
        for location, file in archive.bounded_members(path)
    }


def _read_classes(path: Path, files: dict[PurePosixPath, Callable[[], str]]) -> tuple[Pairs, Pairs]:
    """Files that are in no class's folder, such as a README, are not read."""
    locations = sorted(files)

    def folders_at(depth: int) -> set[str]:
        return {file.parts[depth].lower() for file in locations if len(file.parts) > depth + 1}

    def class_pairs(depth: int, parent: str | None) -> Iterator[tuple[str, str]]:
        for file in locations:
            parts = file.parts
            inside = len(parts) > depth + 1 and parent in (None, parts[depth - 1].lower())
            if inside and parts[depth] != UNLABELLED_FOLDER:
                yield files[file](), classes.clean(parts[depth])

    depth = 0
    while len(folders_at(depth)) == 1 and folders_at(depth + 1):
        depth += 1  # Past folders that only wrap the rest.
    train, held_out = (
        next((name for name in names if name in folders_at(depth)), None)
        for names in (folders.TRAINING_NAMES, folders.HELD_OUT_NAMES)
    )
    if train and (pairs := list(class_pairs(depth + 1, train))):
        return pairs, list(class_pairs(depth + 1, held_out)) if held_out else []
    if pairs := list(class_pairs(depth, None)):
        return pairs, []
    raise ZooError(
        f"{path} has no labelled texts. Give --data a CSV file of texts and labels, "
        "or a folder with one folder of text files for each class."
    )


def _read_table(path: Path, columns: Columns) -> Pairs:
    with reading(path):
        check_text_fits(path, path.stat().st_size)
    rows = list(table.read_rows(path))
    if len(rows) < 2 or len(rows[0][1]) < 2:
        raise ZooError(f"{path} is no table of texts and labels. It needs a column of each.")
    first = rows[0][1]
    for line, cells in rows:
        if any(cells[len(first) :]):
            raise ZooError(
                f"{path}, line {line}, has {len(cells)} cells where the first row has "
                f"{len(first)}. Put quotation marks round a text that holds the separator."
            )
        cells += [""] * (len(first) - len(cells))
    text, label, has_header = _choose_columns(path, [cells for _, cells in rows], columns)
    rows = rows[has_header:]
    for _, cells in rows:
        cells[label] = _class_name(cells[label])
    if not any(cells[text] for _, cells in rows):
        raise ZooError(f"{path} has no texts in column {text + 1}. Fill it in.")
    if unlabelled := [str(line) for line, cells in rows if not cells[label]]:
        if len(unlabelled) == len(rows):
            raise ZooError(f"{path} has no labels in column {label + 1}. Fill it in.")
        note(f"Leaving out the rows of {path} that have no label, at lines {some(unlabelled)}.")
    return [(tidy(cells[text]), cells[label]) for _, cells in rows if cells[label]]


def _class_name(cell: str) -> str:
    """Empty if the label is missing. pandas writes 1 as 1.0 in a column that has gaps."""
    return "" if _MISSING.fullmatch(cell) else _WHOLE_NUMBER.sub(r"\1", classes.clean(cell))


def _choose_columns(path: Path, rows: list[list[str]], columns: Columns) -> tuple[int, int, bool]:
    """The positions of the text and the label, and whether the first row is a header."""
    first = rows[0]
    headings = list(map(table.heading, first))

    def find(key: str, given: str | int | None, usual: Sequence[str]) -> int | None:
        if given is None:
            return next((headings.index(name) for name in usual if name in headings), None)
        if table.heading(str(given)) in headings and isinstance(given, str):
            return headings.index(table.heading(given))
        if isinstance(given, int) and given <= len(first):
            return given - 1
        raise ZooError(f"task.{key} is {given!r}, but the first row of {path} is: {some(first)}.")

    text = find("text_column", columns.text, TEXT_HEADINGS)
    label = find("label_column", columns.label, LABEL_HEADINGS)
    filled = [index for index in range(len(first)) if any(row[index] for row in rows)]
    if len(filled) == 2:  # What is not named is the other column, or else the text is the longer.
        by_length = sorted(filled, key=lambda index: sum(len(row[index]) for row in rows))
        label = next(index for index in by_length if index != text) if label is None else label
        text = next(index for index in by_length if index != label) if text is None else text
    if text is None or label is None or text == label:
        raise ZooError(
            f"Cannot tell which columns of {path} hold the text and the label. Its first row is: "
            f"{some(first)}. Add task.text_column=NAME and task.label_column=NAME, "
            "or give their numbers from 1."
        )
    is_unique = all(row[label].casefold() != first[label].casefold() for row in rows[1:])
    return text, label, is_unique or headings[text] in TEXT_HEADINGS
