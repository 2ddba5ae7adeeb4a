"""The error that commands show to people, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY = "out of memory. Try a smaller --batch-size or a smaller model."


class ZooError(Exception):
    """A problem that the user can mend. The message names the file, the cause and the remedy."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or all of them when none is close."""
    known = sorted(choices)
    if not known:
        return "There are none to choose from, so remove it."
    spelling = {choice.lower(): choice for choice in known}
    close = [spelling[match] for match in get_close_matches(word.lower(), spelling, n=1)]
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
