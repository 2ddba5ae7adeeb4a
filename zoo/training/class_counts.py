"""How the training samples divide among the classes, for the start of a run."""

import textwrap
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zoo.errors import printable

MAX_LISTED = 40
SKEW_TO_MENTION = 3
LINE_WIDTH = 70  # With their indent, the lines fit in 80 columns.


def describe_counts(classes: Sequence[str], counts: NDArray[np.int64], balanced: bool) -> list[str]:
    """The training samples of each class, or of the extremes among many."""
    classes = [printable(name) for name in classes]
    if counts.min() == counts.max():
        listed = f"{counts[0]:,} in each class"
        listed += f": {', '.join(classes)}" if len(classes) <= MAX_LISTED else ""
    elif len(classes) <= MAX_LISTED:
        # No line breaks between a name and its count.
        listed = ", ".join(f"{c}:\0{count:,}" for c, count in zip(classes, counts, strict=True))
    else:
        listed = (
            f"from {counts.min():,} in {classes[int(counts.argmin())]} to {counts.max():,} in "
            f"{classes[int(counts.argmax())]}, and {int(np.median(counts)):,} in the median class"
        )
    lines = [line.replace("\0", " ") for line in textwrap.wrap(listed, LINE_WIDTH)]
    if not balanced and counts.max() >= SKEW_TO_MENTION * counts.min():
        lines.append("The classes are skewed. Try balance=weights or balance=resample.")
    return lines
