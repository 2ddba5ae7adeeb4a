"""What the readers tell the user."""

import sys
from collections.abc import Sequence

from zoo.errors import printable


def note(text: str) -> None:
    sys.stderr.write(f"{printable(text)}\n")  # One write, as several threads may speak at once.


def some(names: Sequence[str], limit: int = 10) -> str:
    """The first few of `names`, and how many more there are."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return printable(", ".join(name[:80] for name in names[:limit])) + rest
