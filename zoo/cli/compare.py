"""`zoo compare`."""

import json
import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.tables import print_table
from zoo.errors import ZooError


def compare(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN", help="Run folders. Or OLD NEW: two reports from `zoo bench --out`."
        ),
    ],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the curves here. Default: in the last run."),
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(metavar="X%", help="Fail if NEW is slower or larger by more. Default: 5%."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how runs, or two benchmark reports, differ."""
    if (
        tolerance
        or any(path.suffix.lower() == ".json" for path in paths)
        or all(map(_is_report, paths))
    ):
        if len(paths) != 2 or plot:
            raise ZooError("Benchmark reports are compared two at a time, OLD NEW, without --plot.")
        return _compare_reports(paths[0], paths[1], _fraction(tolerance or "5%"), as_json)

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


def _is_report(path: Path) -> bool:
    return os.path.isfile(path) and path.suffix not in (".safetensors", ".yaml", ".jsonl")  # noqa: PTH113


def _fraction(text: str) -> float:
    """5%, 5 and 0.05 are the same."""
    if not re.fullmatch(r"[0-9]*\.?[0-9]+ ?%?", text):
        raise ZooError(f"--tolerance should be like 5% or 0.05, not '{text}'.")
    number = float(text.rstrip("%"))
    return number / 100 if text.endswith("%") or number >= 1 else number


def _compare_reports(old: Path, new: Path, tolerance: float, as_json: bool) -> None:
    from zoo.bench.comparison import compare_reports
    from zoo.bench.layout import figure

    found = compare_reports(old, new, tolerance)
    if as_json:
        options.print_json(found)
    else:
        units = {"samples_per_second": "samples/s", "peak_mb": "peak MB", "latency_us": "us"}
        rows = [
            [
                row["result"],
                units[row["figure"]],
                figure(row["old"]),
                figure(row["new"]),
                f"{row['ratio']:.2f}x",
                "WORSE" if row["worse"] else "",
            ]
            for row in found["rows"]
        ]
        print_table(["Result", "Figure", "Old", "New", "Ratio", ""], rows, numbers=4)
        print()
        for line in found["unlike"]:
            print(f"Unlike settings: {line}.")
        if found["unmatched"]:
            print(f"In only one report: {', '.join(found['unmatched'])}.")
        verdict = "Nothing is" if found["ok"] else "Some figures are"
        print(f"{verdict} worse by more than {100 * tolerance:g}%.")
    if not found["ok"]:
        raise typer.Exit(1)


def _print_runs(report: dict[str, Any]) -> None:
    from zoo.training.metrics import format_metric, scores_in
    from zoo.training.progress import clock

    runs = report["runs"]
    finals = [run["final"] or {} for run in runs]
    rows = [[key, *map(_setting, values)] for key, values in report["differences"].items()]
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


def _setting(value: object) -> str:
    """As one would type it: a path from the current folder, and YAML's spellings."""
    if isinstance(value, str):
        return value.removeprefix(f"{Path.cwd()}/")
    return "-" if value is None else json.dumps(value, ensure_ascii=False).replace('"', "")


def _with_epoch(show: Any, best: dict[str, Any]) -> str:
    return f"{show(best['value'])} (epoch {best['epoch']})"
