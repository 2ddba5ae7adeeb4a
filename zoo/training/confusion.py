"""Which classes a model takes for which: scores by class, as numbers, a table and a picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size

from zoo.errors import printable
from zoo.training.curves import is_drawn_with_our_fonts, new_figure, note_missing_font, save_figure

MAX_LISTED = 40
MAX_NUMBERED = 25
MAX_DRAWN = 200
MAX_LABEL = 24


class Confusion:
    """It counts only the pairs that occur, so that thousands of classes cost nothing."""

    def __init__(
        self, classes: Sequence[str], labels: NDArray[np.int64], predicted: NDArray[np.int64]
    ) -> None:
        self._classes = classes
        self._pairs = Counter(zip(labels.tolist(), predicted.tolist(), strict=True))
        self._samples = np.bincount(labels, minlength=len(classes))
        self._chosen = np.bincount(predicted, minlength=len(classes))
        self._present: list[int] = np.flatnonzero(self._samples).tolist()

    def by_class(self) -> list[dict[str, Any]]:
        """For each class that has samples. One that was never predicted has no precision."""
        return [
            {
                "name": self._classes[index],
                "samples": int(self._samples[index]),
                "precision": self._share(index, self._chosen),
                "recall": self._share(index, self._samples),
            }
            for index in self._present
        ]

    def _share(self, index: int, totals: NDArray[np.int64]) -> float | None:
        return self._pairs[index, index] / int(totals[index]) if totals[index] else None

    def mistakes(self) -> list[dict[str, Any]]:
        """The commonest first."""
        return [
            {"label": self._classes[label], "predicted": self._classes[chosen], "samples": count}
            for (label, chosen), count in self._pairs.most_common()
            if label != chosen
        ]

    @staticmethod
    def table(by_class: Sequence[Mapping[str, Any]]) -> str:
        rows, note = by_class, []
        if len(rows) > MAX_LISTED:
            rows = sorted(rows, key=lambda row: row["recall"])[: MAX_LISTED // 2]
            note = [
                f"These {len(rows)} of {len(by_class):,} have the lowest recall; --json has all."
            ]
        names = [printable(row["name"]) for row in rows]
        width = max(map(cell_len, ["Class", *names]))
        lines = [f"{'Class':{width}}  Samples  Precision   Recall"]
        for name, row in zip(names, rows, strict=True):
            precision = "-" if row["precision"] is None else f"{row['precision']:.1%}"
            figures = f"{row['samples']:7,}  {precision:>9}  {row['recall']:7.1%}"
            lines.append(f"{set_cell_size(name, width)}  {figures}")
        return "\n".join(lines + note)

    def draw(self, path: Path, data: str) -> None:
        from matplotlib.ticker import PercentFormatter

        recall = {index: self._share(index, self._samples) or 0.0 for index in self._present}
        shown = sorted(sorted(recall, key=recall.__getitem__)[:MAX_DRAWN])
        counts = np.array([[self._pairs[label, chosen] for chosen in shown] for label in shown])
        rows = self._labels(shown, path)
        columns, others = list(rows), self._samples[shown] - counts.sum(1)
        if others.any():
            counts, columns = np.column_stack([counts, others]), [*rows, "(other)"]
        shares = counts / counts.sum(1, keepdims=True)

        side = float(np.clip(3.5 + 0.35 * len(shown), 5, 12) + max(0, len(shown) - 80) * 0.1)
        figure = new_figure(side + 1, side)
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        text: dict[str, Any] = {
            "parse_math": False,
            "fontsize": 10 if len(shown) <= MAX_NUMBERED else 6,
        }
        turn = 90 if max(map(len, columns)) > 2 else 0  # Turned, a 6 looks like a 9.
        axes.set_xticks(range(len(columns)), columns, rotation=turn, **text)
        axes.set_yticks(range(len(rows)), rows, **text)
        axes.set(xlabel="predicted class", ylabel="true class")
        part = f", the {len(shown)} classes with the lowest recall" * (len(shown) < len(recall))
        axes.set_title(f"Confusions on {_shorten(data)}{part}", parse_math=False)
        if len(shown) <= MAX_NUMBERED:
            for row, column in np.argwhere(counts):
                ink = "white" if shares[row, column] > 0.5 else "black"
                count = str(counts[row, column])
                axes.text(column, row, count, ha="center", va="center", color=ink, fontsize=9)
        label = "share of the true class"
        figure.colorbar(image, shrink=0.7, format=PercentFormatter(xmax=1), label=label)
        save_figure(figure, path)

    def _labels(self, shown: Sequence[int], path: Path) -> list[str]:
        """A name that no font can draw gives way to its class's number."""
        from zoo.training.fonts import find_fonts

        names = {index: _shorten(self._classes[index]) for index in shown}
        missing = find_fonts(names.values())[1] if is_drawn_with_our_fonts(path) else set()
        if missing:
            note_missing_font(path, missing)
        return [f"class {index}" if missing & set(name) else name for index, name in names.items()]


def _shorten(name: str) -> str:
    name = printable(name)
    return name if len(name) <= MAX_LABEL else name[: MAX_LABEL - 1] + "…"
