"""zoo's speed over its best peer's, as a picture in which a loss stands out."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from zoo.bench.report import Report
from zoo.bench.summary import is_detailed, losses, mean_ratio, merged_groups
from zoo.training.curves import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIN, LOSS, MEAN = "#1f77b4", "#d62728", "#222222"
TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
LINE_INCHES = 0.27


class _Line(NamedTuple):
    """One workload, drawn as a bar; or a group, drawn as its mean and a dot for each member."""

    label: str
    ratio: float
    members: Sequence[float] | None
    note: str


def draw_ratios(machines: Mapping[str, Sequence[Report]], path: Path) -> None:
    """A panel for each machine's reports."""
    panels = {name: own for name, reports in machines.items() if (own := list(_lines(reports)))}
    heights = [len(lines) + 2 for lines in panels.values()]
    figure = new_figure(10, 0.6 + LINE_INCHES * sum(heights))
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (name, lines) in zip(grid[:, 0], panels.items(), strict=True):
        axes.set_title(name, loc="left", fontsize="medium", parse_math=False)
        _draw(axes, lines)
    ratios = [r for lines in panels.values() for n in lines for r in (n.ratio, *(n.members or ()))]
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.set_xlim(min(0.5, min(ratios) / 1.1), max(2.2, 1.1 * max(ratios)))
    axes.set_xlabel("zoo's speed over its fastest peer's. Red is slower; ◆ is a geometric mean.")
    save_figure(figure, path)


def _lines(reports: Sequence[Report]) -> Iterator[_Line]:
    groups = merged_groups(reports).items()
    for name, rows in sorted(groups, key=lambda group: not is_detailed(group[1])):
        if not (mean := mean_ratio(rows)):
            continue
        compared = [row for row in rows if row.get("speed_ratio")]
        note = f"{mean:.2f}x, slower in {len(losses(rows))} of {len(compared)}"
        if not is_detailed(rows):
            yield _Line(name, mean, [row["speed_ratio"] for row in compared], note)
            continue
        yield _Line(name, mean, [], note)
        for row in compared:
            label, ratio = f"{row['workload']}, batch {row['batch_size']}", row["speed_ratio"]
            yield _Line(label, ratio, None, f"{ratio:.2f}x")


def _colour(ratio: float) -> str:
    return LOSS if ratio < 1 else WIN


def _draw(axes: "Axes", lines: Sequence[_Line]) -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    for place, (_, ratio, members, note) in enumerate(lines):
        if members is None:
            axes.barh(place, ratio - 1, left=1, height=0.65, color=_colour(ratio))
        else:
            colours = [_colour(member) for member in members]
            axes.scatter(members, [place] * len(members), 30, colours, alpha=0.6, linewidths=0)
            axes.plot(ratio, place, "D", color=MEAN, markersize=6)
        colour = LOSS if min(members or [ratio]) < 1 else MEAN
        beside = axes.get_yaxis_transform()
        axes.text(1.01, place, note, transform=beside, va="center", color=colour)
    axes.set_yticks(range(len(lines)), [line.label for line in lines], parse_math=False)
    for label, line in zip(axes.get_yticklabels(), lines, strict=True):
        label.set_fontweight("normal" if line.members is None else "bold")
    axes.set_ylim(len(lines) - 0.4, -0.6)
    axes.axvline(1, color=MEAN, linewidth=1)
    axes.grid(True, axis="x", alpha=0.3)
    axes.set_axisbelow(True)
