"""`zoo compare`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.tables import print_table


def compare(
    paths: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Folders that `zoo train` made.")
    ],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to draw the curves; by default, in the last run."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how runs differ in settings, metrics and curves."""
    from zoo.training.comparison import Run, compare_runs, draw_runs

    runs = [Run.read(path) for path in paths]
    report = compare_runs(runs)
    if plot is None and any(run.rows for run in runs) and os.access(paths[-1], os.W_OK):
        plot = paths[-1] / "comparison.png"
    if plot:
        draw_runs(plot, runs)
    if as_json:
        options.print_json(report | ({"picture": str(plot)} if plot else {}))
        return
    _print_runs(report)
    if plot:
        print(f"\nThe curves are in {plot}")


def _print_runs(report: dict[str, Any]) -> None:
    from zoo.training.metrics import format_metric, scores_in
    from zoo.training.progress import clock

    runs = report["runs"]
    finals = [run["final"] or {} for run in runs]
    rows = [
        [key, *("-" if value is None else str(value) for value in values)]
        for key, values in report["differences"].items()
    ]
    if not rows and len(runs) > 1:
        print("The settings are the same.\n")

    def add(label: str, sources: list[dict[str, Any]], key: str, show: Any) -> None:
        rows.append([label, *(show(found[key]) if key in found else "-" for found in sources)])

    rows += [[""] * (1 + len(runs))] if rows else []
    add("epochs done", finals, "epoch", str)
    add("time", finals, "seconds", clock)
    add("samples/s", finals, "samples_per_second", "{:,.0f}".format)
    for name in dict.fromkeys(name for final in finals for name in scores_in(final)):
        words, show = name.replace("_", " "), partial(format_metric, name)
        add(f"final {words}", finals, name, show)
        bests = [run["best"] for run in runs]
        if any(name in best for best in bests):
            add(f"best {words}", bests, name, partial(_with_epoch, show))
    print_table(["", *(run["run"] for run in runs)], rows, numbers=len(runs))


def _with_epoch(show: Any, best: dict[str, Any]) -> str:
    return f"{show(best['value'])} (epoch {best['epoch']})"
