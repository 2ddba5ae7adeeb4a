"""A benchmark's report as a picture."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.bench.layout import describe
from zoo.bench.ratio_chart import draw_ratios
from zoo.bench.report import Report
from zoo.bench.summary import best_peer, mean_ratio, thread_series
from zoo.training.curves import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_report(report: Report, path: Path) -> None:
    rows, kind = report["results"], report["kind"]
    panels = {name: list(own) for name, own in groupby(rows, itemgetter("workload"))}
    draw, height = (_scaling if kind == "scaling" else _all_reduce), 4.2
    if kind == "speed":
        panels, draw = thread_series(report), _threads
        if not panels and mean_ratio(rows):
            return draw_ratios({describe(report["machine"]): [report]}, path)
        if not panels:
            panels, draw, height = {"zoo": rows}, _speeds, 1 + 0.25 * len(rows)
    columns = min(len(panels), 3)
    lines = -(-len(panels) // columns)
    figure = new_figure(max(6 * columns, 8), 0.4 + height * lines)
    figure.suptitle(describe(report["machine"]), parse_math=False)
    for place, (name, own) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, columns, place)
        axes.set_title(f"{name}, {own[0].get('precision', 'fp32')}", parse_math=False)
        draw(axes, own)
    return save_figure(figure, path)


def _speeds(axes: "Axes", rows: list[Report]) -> None:
    names = [f"{r['workload']}, {r['mode']}, batch {r['batch_size']}" for r in rows]
    speeds = [row["samples_per_second"] for row in rows]
    axes.bar_label(axes.barh(range(len(rows)), speeds, log=True), fmt="{:,.1f}", padding=3)
    axes.set_yticks(range(len(rows)), names, parse_math=False)
    limits = (min(speeds) / 3, 4 * max(speeds)), (len(rows) - 0.4, -0.6)
    axes.set(xlabel="samples a second", xlim=limits[0], ylim=limits[1])


def _threads(axes: "Axes", rows: list[Report]) -> None:
    counts, speeds = [r["threads"] for r in rows], [r["samples_per_second"] for r in rows]
    ideal = [count / counts[0] * speeds[0] for count in counts]
    axes.plot(counts, ideal, ":", color="grey", label="linear")
    axes.plot(counts, speeds, "o-", label="zoo")
    if peers := [(r["threads"], p[1]["samples_per_second"]) for r in rows if (p := best_peer(r))]:
        axes.plot(*zip(*peers, strict=True), "s-", label="the best peer")
    axes.set(xlabel="threads", ylabel="samples a second", xticks=counts, ylim=0)
    axes.grid(True, alpha=0.3)
    axes.legend(fontsize="small")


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
