"""Pictures of metrics over the course of runs."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.datasets.messages import note
from zoo.errors import ZooError
from zoo.files import atomic_write
from zoo.training.metrics import SPLITS, Row, is_share, scores_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_MARKED_POINTS = 60
MAX_COLUMNS = 3
FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Curve:
    label: str
    epochs: Sequence[float]
    values: Sequence[float]
    colour: int


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # Slower to import than all the rest of zoo.

    return Figure(figsize=(width, height), layout="constrained")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ZooError(f"Cannot draw {path}. Give it one of these endings: {', '.join(FORMATS)}.")


def save_figure(figure: "Figure", path: Path) -> None:
    check_format(path)
    from matplotlib import rc_context

    if is_drawn_with_our_fonts(path):
        _choose_fonts(figure, path)
    with (
        atomic_write(path) as file,
        warnings.catch_warnings(),
        rc_context({"svg.fonttype": "none"}),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)


def is_drawn_with_our_fonts(path: Path) -> bool:
    """An SVG leaves its text to the viewer."""
    return path.suffix.lower() != ".svg"


def _choose_fonts(figure: "Figure", path: Path) -> None:
    from matplotlib.text import Text

    from zoo.training.fonts import find_fonts

    texts = figure.findobj(Text)
    families, missing = find_fonts(text.get_text() for text in texts)
    for text in texts:
        text.set_fontfamily(families)
    if missing:
        note_missing_font(path, missing)


def note_missing_font(path: Path, missing: set[str]) -> None:
    note(
        f"No installed font has '{min(missing)}', so {path} lacks some names. "
        "Install one, such as Noto Sans for that script, or draw an .svg with --plot."
    )


def draw_curves(
    path: Path, rows: Sequence[Row], epochs: Sequence[float], title: str, notes: Mapping[str, str]
) -> None:
    """One run: a panel for each metric of each phase. `notes` add to the metrics' labels."""
    panels = defaultdict(list)
    for phase, points in groupby(zip(rows, epochs, strict=True), lambda at: at[0].get("phase")):
        own_rows, own_epochs = zip(*points, strict=True)
        for name in scores_in(own_rows[-1]):
            split, _, metric = name.partition("_")
            values = [row.get(name, float("nan")) for row in own_rows]
            curve = Curve(SPLITS[split] + notes.get(name, ""), own_epochs, values, split == "val")
            panels[f"{phase}: {metric}" if phase else metric].append(curve)
    draw_panels(path, title, panels)


def draw_panels(path: Path, title: str, panels: Mapping[str, Sequence[Curve]]) -> None:
    columns = min(len(panels), MAX_COLUMNS)
    rows = -(-len(panels) // columns)
    figure = new_figure(5 * columns, 0.4 + 3.6 * rows)
    figure.suptitle(title, parse_math=False)
    for place, (name, curves) in enumerate(panels.items(), 1):
        _draw_panel(figure.add_subplot(rows, columns, place), name, curves)
    save_figure(figure, path)


def _draw_panel(axes: "Axes", name: str, curves: Sequence[Curve]) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    lines = []
    for curve in curves:
        marker = "." if len(curve.values) <= MAX_MARKED_POINTS else ""
        lines += axes.plot(curve.epochs, curve.values, marker=marker, color=f"C{curve.colour:d}")
    for text in axes.legend(lines, [curve.label for curve in curves]).get_texts():
        text.set_parse_math(False)
    axes.set_title(name[0].upper() + name[1:].replace("_", " "), parse_math=False)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    axes.grid(True, alpha=0.3)
    if is_share(name):
        axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
        low, high = axes.get_ylim()
        margin = (high - low) / 50
        axes.set_ylim(max(low, -margin), min(high, 1 + margin))
    elif min(min(curve.values) for curve in curves) >= 0:
        # One curve's early values can be huge, and would flatten all the rest.
        ceiling = 2 * min(max(curve.values) for curve in curves)
        ceiling = max(ceiling, 1.1 * max(curve.values[-1] for curve in curves))
        axes.set_ylim(0, min(1.03 * axes.get_ylim()[1], ceiling) or 1)
