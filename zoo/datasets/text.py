"""Running text, from a UTF-8 file or a folder of them."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import catalogue, folders
from zoo.datasets.messages import some
from zoo.errors import ZooError
from zoo.files import check_fits_in_memory, open_regular, reading

# A character's bytes, its decoded and tidied forms, and its four-byte number.
_COPIES = 8
_BLOCK_BYTES = 2**24


def decode_text(raw: bytes, where: object) -> str:
    """The text without a byte-order mark, with Unix line ends and composed accents."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _not_utf8(
            where, f"line {line} has the byte {error.object[error.start]:#x}"
        ) from error
    if "\0" in text:
        raise _not_utf8(where, "it has zero bytes, as UTF-16 and binary files do")
    return tidy(text)


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _not_utf8(where: object, evidence: str) -> ZooError:
    return ZooError(
        f"{where} is not UTF-8 text: {evidence}. Save it as UTF-8 or, if it is not text, "
        "leave it out."
    )


def read_text_file(path: Path) -> str:
    with reading(path), open_regular(path) as file:
        check_text_fits(path, path.stat().st_size)
        return decode_text(file.read(), path)


def read_whole(file: IO[bytes], path: Path) -> bytes:
    """A stream of text of unknown length, from `path`."""
    blocks = []
    while block := file.read(_BLOCK_BYTES):
        blocks.append(block)
        check_text_fits(path, len(blocks) * len(block))
    return b"".join(blocks)


def check_text_fits(path: Path, nbytes: int) -> None:
    check_fits_in_memory(path, _COPIES * nbytes, "Train on a part of the text.")


@dataclass(frozen=True, eq=False)
class TextDataset:
    """One long text, of which the last part is held out."""

    name: str
    source: str
    text: str
    held_out: float = 0.1

    @cached_property
    def characters(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.text)))

    @property
    def train_size(self) -> int:
        return int(len(self.text) * (1 - self.held_out))

    @cached_property
    def fingerprint(self) -> str:
        """Checkpoints store it, so it must never change."""
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]


def open_text(source: str) -> TextDataset:
    """A catalogue name, a file, or all the files under a folder, each starting on a new line."""
    name, source, path = catalogue.locate(source)
    return TextDataset(name, source, _read(path))


def _read(path: Path) -> str:
    if not path.is_dir():
        return read_text_file(path)
    files = [path / name for name in folders.walk(path)]
    with reading(path):
        check_text_fits(path, sum(file.stat().st_size for file in files))
    texts = list(filter(None, map(read_text_file, files)))
    if not texts:
        raise ZooError(f"{path} holds no text. Give --data a UTF-8 file, or a folder of them.")
    ended = [text if text.endswith("\n") else f"{text}\n" for text in texts[:-1]]
    return "".join([*ended, texts[-1]])


def encode_characters(text: str, vocabulary: Sequence[str], what: str) -> NDArray[np.int32]:
    """Each character's position in `vocabulary`. `what` names the text in the error."""
    if unseen := sorted(set(text).difference(vocabulary)):
        named = some([f"{c!r} (U+{ord(c):04X})" for c in unseen])
        raise ZooError(
            f"{what} has characters that were not in the model's training text: {named}. "
            "Remove or replace them."
        )
    numbered = text.translate({ord(c): number for number, c in enumerate(vocabulary)})
    return np.frombuffer(numbered.encode("utf-32-le", "surrogatepass"), np.int32)
