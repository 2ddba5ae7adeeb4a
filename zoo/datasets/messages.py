"""What the readers tell the user."""

import sys
from collections.abc import Sequence

# Persian and emoji are spelled with joiners, and macOS names screenshots with a narrow space.
_HARMLESS = "\u200c\u200d\u00a0\u202f\u3000"


def printable(text: str) -> str:
    """File names may hold control characters, and bytes that are not UTF-8."""
    return "".join(c if c.isprintable() or c in _HARMLESS else ascii(c)[1:-1] for c in text)


def note(text: str) -> None:
    sys.stderr.write(f"{printable(text)}\n")  # One write, as several threads may speak at once.


def some(names: Sequence[str], limit: int = 10) -> str:
    """The first few of `names`, and how many more there are."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return printable(", ".join(name[:80] for name in names[:limit])) + rest
