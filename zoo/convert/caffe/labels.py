"""Class names, from a file with one on each line or from SSD's label map."""

import re
from pathlib import Path

from google.protobuf import text_format

from zoo.convert.caffe import schema
from zoo.convert.caffe.prototxt import MAX_TEXT_BYTES
from zoo.convert.reading import as_text, is_text, read_bytes
from zoo.errors import ZooError, printable


def read_labels(path: Path) -> tuple[str, ...]:
    content = read_bytes(path, MAX_TEXT_BYTES)
    text = as_text(content)
    if not is_text(content) or "\N{REPLACEMENT CHARACTER}" in text:
        raise ZooError(f"{path} is not UTF-8 text. Save it as that, with one class on each line.")
    if not text.strip():
        raise ZooError(f"{path} names no classes. Write one on each line.")
    if not re.search(r"^[ \t]*item[ \t:]*\{", text, re.MULTILINE):
        return tuple(line.strip() for line in text.split("\n") if line.strip())
    try:
        items = text_format.Parse(text, schema.new("LabelMap")).item
    except (text_format.ParseError, ValueError) as error:
        raise ZooError(f"{path} is not a valid label map: {printable(str(error))[:200]}") from error
    names = {item.label: item.display_name or item.name for item in items}
    if sorted(names) != list(range(len(names))):
        raise ZooError(f"{path} must number its labels from 0, without gaps.")
    return tuple(names[index] for index in range(len(names)))
