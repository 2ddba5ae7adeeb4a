"""Texts as the input of a text classifier."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import folders
from zoo.datasets.text import decode_text, read_text_file
from zoo.datasets.words import MAX_WORDS, WordEncoder
from zoo.errors import ZooError
from zoo.weights import Header

FILE_ENDINGS = (".txt", ".md", ".csv", ".tsv")


def gather_texts(inputs: Sequence[object]) -> Iterator[tuple[str, str]]:
    """Each text with a name for it. An input is a file, a folder, - or else the text itself."""
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            raise ZooError(f"A text classifier takes texts or paths, not {type(given).__name__}.")
        name = os.fspath(given)
        if name == "-":
            yield name, decode_text(sys.stdin.buffer.read(), "Standard input")
        elif os.path.isdir(name):  # noqa: PTH112  # pathlib's raises for a long text.
            files = [Path(name, inner) for inner in folders.walk(Path(name))]
            if not files:
                raise ZooError(f"{name} has no files. Give texts, text files or a folder of them.")
            yield from ((str(file), read_text_file(file)) for file in files)
        elif not isinstance(given, str) or os.path.lexists(name) or _is_file_name(name):
            yield name, read_text_file(Path(name))
        else:
            yield name, name


def _is_file_name(text: str) -> bool:
    """A mistyped path should be reported, not classified."""
    return " " not in text and (text.endswith("/") or text.lower().endswith(FILE_ENDINGS))


def encode_texts(header: Header, texts: Sequence[str]) -> tuple[NDArray[np.int64], ...]:
    """One batch of the model's arguments."""
    max_words = header.recipe["task"].get("max_words", MAX_WORDS)
    if not isinstance(max_words, int) or max_words < 1:
        raise ZooError(f"The weights file is damaged: task.max_words is {max_words!r}.")
    encoder = _encoder(header.vocabulary, max_words)
    return encoder.pad([encoder.encode(text) for text in texts])


_encoder = lru_cache(maxsize=1)(WordEncoder)
