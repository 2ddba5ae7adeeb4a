"""A benchmark's report as a picture."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.bench.report import Report
from zoo.training.curves import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_report(report: Report, path: Path) -> None:
    rows, machine = report["results"], report["machine"]
    panels = [(name, list(own)) for name, own in groupby(rows, itemgetter("workload"))]
    columns = min(len(panels), 3)
    lines = -(-len(panels) // columns)
    is_bars = report["kind"] == "speed"
    figure = new_figure(6 * columns, 0.4 + (2 if is_bars else 4.2) * lines)
    figure.suptitle(machine.get("gpu", machine["processor"]), parse_math=False)
    draw = {"speed": _speed, "scaling": _scaling, "allreduce": _all_reduce}[report["kind"]]
    for place, (name, own) in enumerate(panels, 1):
        axes = figure.add_subplot(lines, columns, place)
        axes.set_title(f"{name}, {own[0].get('precision', 'fp32')}")
        draw(axes, own)
    save_figure(figure, path)


def _speed(axes: "Axes", rows: list[Report]) -> None:
    sides = {"zoo": rows[0]} | {
        name: side for name, side in rows[0].get("peers", {}).items() if side
    }
    speeds = [side["samples_per_second"] for side in sides.values()]
    bars = axes.barh(list(sides), speeds, color=["C0", "C7", "C7"])
    axes.bar_label(bars, fmt="{:,.1f}", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="samples a second", xlim=(0, 1.2 * max(speeds)))


def _scaling(axes: "Axes", rows: list[Report]) -> None:
    from matplotlib.ticker import LogLocator

    sizes = sorted({row["workers"] for row in rows})
    ideal = [size * rows[0]["samples_per_second"] for size in sizes]
    axes.plot(sizes, ideal, ":", color="grey", label="linear")
    for colour, (strategy, group) in enumerate(groupby(rows, itemgetter("strategy"))):
        own = list(group)
        points = [(row["workers"], row["samples_per_second"]) for row in own]
        measured = sum(not row["projected"] for row in own)
        axes.plot(*zip(*points[:measured], strict=True), "o-", color=f"C{colour}", label=strategy)
        if points[measured:]:
            ahead = zip(*points[measured - 1 :], strict=True)
            axes.plot(*ahead, "--", color=f"C{colour}", label=f"{strategy} (projection)")
    unit = "GPUs" if rows[0]["device"] == "cuda" else "workers"
    axes.set(xlabel=unit, ylabel="samples a second")
    if sizes[-1] > 8:
        axes.set(xscale="log", yscale="log")
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.10g}")
    else:
        axes.set_ylim(0)
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.grid(True, alpha=0.3)
    axes.legend(fontsize="small")


def _all_reduce(axes: "Axes", rows: list[Report]) -> None:
    sizes, right = [row["bytes"] for row in rows], axes.twinx()
    axes.semilogx(sizes, [row["bus_gb_per_second"] for row in rows], "o-", color="C0")
    axes.set(xlabel=f"bytes, among {rows[0]['workers']} ranks", ylim=0)
    axes.set_ylabel("bus bandwidth, GB/s", color="C0")
    axes.grid(True, alpha=0.3)
    right.loglog(sizes, [row["latency_us"] for row in rows], "s--", color="C1")
    right.set_ylabel("latency, microseconds", color="C1")
