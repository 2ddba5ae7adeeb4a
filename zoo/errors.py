"""The error that commands show to people, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

# Persian and emoji are spelled with joiners, and macOS names screenshots with a narrow space.
_HARMLESS = "\u200c\u200d\u00a0\u202f\u3000"


class ZooError(Exception):
    """A problem that the user can mend. The message names the file, the cause and the remedy."""


def out_of_memory(error: MemoryError) -> str:
    amounts = f" ({error})" if str(error) else ""
    return f"out of memory{amounts}. Try a smaller --batch-size or a smaller model."


def printable(text: str) -> str:
    """Names from files may hold control characters, and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _HARMLESS else ascii(c)[1:-1] for c in text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or all of them when none is close."""
    known = sorted(choices)
    if not known:
        return "There are none to choose from, so remove it."
    spelling = {choice.lower(): choice for choice in known}
    close = [spelling[match] for match in get_close_matches(word.lower(), spelling, n=1)]
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
