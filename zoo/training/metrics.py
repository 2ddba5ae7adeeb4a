"""What a metric's name says about it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Row = dict[str, Any]
SPLITS = {"train": "training", "val": "held out"}


class Best(NamedTuple):
    """The metric that picks a run's best weights, and which way is up."""

    metric: str
    highest: bool

    def beats(self, value: float, other: float) -> bool:
        return value > other if self.highest else value < other

    def row_of(self, rows: Sequence[Row]) -> Row:
        """Of equals, the latest."""
        candidates = [row for row in reversed(rows) if self.metric in row]
        return (max if self.highest else min)(candidates, key=lambda row: row[self.metric])


def best_of(name: str) -> Best | None:
    """None if the name does not say which way is up."""
    if name.endswith(("accuracy", "likelihood")):
        return Best(name, highest=True)
    return Best(name, highest=False) if name.endswith(("loss", "error")) else None


def scores_in(row: Mapping[str, object]) -> list[str]:
    """The names in a line of metrics.jsonl that measure the model, and not the run."""
    return [name for name in row if name.partition("_")[0] in SPLITS]


def is_share(name: str) -> bool:
    return name.endswith("accuracy")


def format_metric(name: str, value: float) -> str:
    if is_share(name):
        return f"{value:.2%}"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
