"""Where each field of a protobuf text file lies.

The library's parser gives no line numbers, and stops at the first field that it does not know.
With this outline, it is given one layer at a time, without the unknown fields.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_DEPTH = 16

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\w.+-]+|.""", re.ASCII
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_VALUE = re.compile(r"[\w.+-]|[\"'].", re.ASCII)
_CLOSERS = {"{": "}", "<": ">"}


class TextError(Exception):
    def __init__(self, line: int, text: str) -> None:
        super().__init__(text)
        self.line = line


class _Token(NamedTuple):
    text: str  # Empty at the end of the file.
    start: int
    line: int


@dataclass
class Block:
    """The inside of a pair of braces, or the whole file."""

    line: int
    start: int
    end: int = 0
    fields: list["Field"] = field(default_factory=list)


@dataclass
class Field:
    name: str
    line: int
    start: int
    end: int = 0
    value: str = ""  # As written, if it is a single word or string.
    blocks: list[Block] = field(default_factory=list)


def outline(text: str) -> Block:
    return _Scanner(text).block(Block(1, 0), "", depth=0)


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match["skip"]:
            line += match[0].count("\n")
        else:
            yield _Token(match[0], match.start(), line)
    while True:
        yield _Token("", len(text), line)


class _Scanner:
    def __init__(self, text: str) -> None:
        self._rest = _tokens(text)
        self._next = next(self._rest)

    def block(self, block: Block, closer: str, depth: int) -> Block:
        if depth > MAX_DEPTH:
            raise TextError(block.line, f"braces nest more than {MAX_DEPTH} deep")
        while self._next.text != closer:
            if not self._next.text:
                raise TextError(block.line, "this brace is never closed. Is the file cut short?")
            block.fields.append(self._field(depth))
        block.end = self._take().start
        return block

    def _field(self, depth: int) -> Field:
        if not _NAME.fullmatch(self._next.text):
            raise self._unexpected("the name of a setting")
        name = self._take()
        found = Field(name.text, name.line, name.start)
        if not self._accept(":") and self._next.text not in (*_CLOSERS, "["):
            raise self._unexpected(f"':' or '{{' after '{name.text[:40]}'")
        if self._accept("["):
            while not self._accept("]"):
                self._value(found, depth)
                self._accept(",")
        else:
            self._value(found, depth)
        self._accept(",", ";")
        found.end = self._next.start
        return found

    def _value(self, found: Field, depth: int) -> None:
        if self._next.text in _CLOSERS:
            brace = self._take()
            inside = Block(brace.line, brace.start + 1)
            found.blocks.append(self.block(inside, _CLOSERS[brace.text], depth + 1))
            return
        if not _VALUE.match(self._next.text):
            raise self._unexpected(f"a value for '{found.name[:40]}'")
        found.value = self._take().text
        while found.value[0] in "\"'" and self._next.text.startswith(('"', "'")):
            self._take()  # Adjacent strings are one.

    def _take(self) -> _Token:
        token, self._next = self._next, next(self._rest)
        return token

    def _accept(self, *texts: str) -> bool:
        return self._next.text in texts and bool(self._take())

    def _unexpected(self, wanted: str) -> TextError:
        text, _, line = self._next
        found = f"'{text[:40]}'" if text else "the end of the file. Is it cut short?"
        return TextError(line, f"expected {wanted}, but found {found}")
