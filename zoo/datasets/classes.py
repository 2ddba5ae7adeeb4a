"""Class names: their order, and when two spellings mean the same class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from zoo.datasets import imagenet
from zoo.datasets.messages import note, some
from zoo.errors import printable

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")
_POINT_ZERO = re.compile(r"^(-?[0-9]+)\.0$")  # As pandas writes whole numbers beside a gap.
_WNID = re.compile(r"(n[0-9]{8})( |$)")


def clean(name: str) -> str:
    """A folder's or cell's text as a class name. macOS stores accents apart from their letters."""
    return printable(unicodedata.normalize("NFC", " ".join(name.split()) or name))


def merged(names: Sequence[str]) -> list[str]:
    """Typed names, each in its first spelling. "Cat" and "cat." are one; "A" and "a" are two."""
    names = [_POINT_ZERO.sub(r"\1", name) for name in names]
    first: dict[str, str] = {}
    keys = (unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names)
    return [
        first.setdefault(key if key[1:] else name, name)
        for key, name in zip(keys, names, strict=True)
    ]


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted as text, or by value if all are whole numbers."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if _are_numbers(ordered) else ordered


def readable(names: Sequence[str]) -> tuple[str, ...]:
    """The names, with words in the place of ImageNet's wnids."""
    words = tuple(map(_in_words, names))
    return words if len(set(words)) == len(words) else tuple(names)


def positions_in(known: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each name is in `known`. A `LookupError` says which are not there."""
    keys = [_key(name) for name in known]
    uses = Counter(keys)
    similar = {key: position for position, key in enumerate(keys) if uses[key] == 1}
    exact = {name: position for position, name in enumerate(known)}
    found = [exact.get(name, similar.get(_key(name), -1)) for name in names]
    missing = [name for name, position in zip(names, found, strict=True) if position < 0]
    if not missing:
        return found
    numbered = _are_numbers(names) and not any(map(_WHOLE_NUMBER.fullmatch, known))
    if numbered and all(0 <= int(name) < len(known) for name in names):
        note(f"Taking the labels as class numbers: {names[0]} is '{known[int(names[0])]}'.")
        return [int(name) for name in names]
    raise LookupError(f"{some(missing)}. The known classes are {some(known)}.")


def _are_numbers(names: Iterable[str]) -> bool:
    return all(map(_WHOLE_NUMBER.fullmatch, names))


def _in_words(name: str) -> str:
    wnid = _WNID.match(name)
    return imagenet.name_of(wnid[1]) or name if wnid else name


def _key(name: str) -> str:
    if _WHOLE_NUMBER.fullmatch(name):
        return str(int(name))
    return clean(_in_words(name).replace("_", " ")).casefold()
