"""Benchmarks and profiles as tables that fit 80 columns. They read what `--json` prints."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Report = dict[str, Any]
NOISY_SPREAD = 0.15


def print_bench(console: Console, report: Report) -> None:
    results = report["results"]
    compared = "peers" in results[0]
    names = ["Workload", "Engine"] if compared else ["Workload"]
    figures = ["Samples/s", "GFLOP/s", "Peak MB", *(["Speed", "Memory"] if compared else [])]
    table = _table(names, figures)
    for result in results:
        if not compared:
            table.add_row(result["workload"], *_speed_cells(result))
            continue
        speed, memory = result["speed_ratio"], result["memory_ratio"]
        ratios = f"{speed:.2f}x" if speed else "-", f"{memory:.0%}" if memory else "-"
        table.add_row(result["workload"], "zoo", *_speed_cells(result), *ratios, style="bold")
        for side, peer in result["peers"].items():
            table.add_row("", side, *_speed_cells(peer))
        table.add_section()
    _print(console, _setting(report["machine"], results[0]), table, *_bench_notes(report))


def _speed_cells(side: Report | None) -> list[str]:
    if side is None:
        return ["stopped", "-", "-"]
    return [_figure(side[key]) for key in ("samples_per_second", "gflops", "peak_mb")]


def _bench_notes(report: Report) -> Iterable[str]:
    results = report["results"]
    peers = [peer for result in results for peer in result.get("peers", {}).values()]
    if peers:
        yield (
            f"Speed is against the faster setting of PyTorch {report['machine']['torch']}, "
            "memory against the leaner."
        )
    if results[0]["emulated"]:
        yield (
            "This processor has no bfloat16 arithmetic in use, so it is emulated"
            + (" on both sides" if peers else "")
            + ". The figures say nothing about processors that have it."
        )
    if None in peers:
        yield "A stopped side's step was too slow to wait for. Try a smaller --batch-size."
    spreads = [side["spread"] for side in (*results, *peers) if side]
    if None in spreads:
        yield "There was time for only one round. Raise --seconds for more."
    if (spread := max(filter(None, spreads), default=0)) > NOISY_SPREAD:
        yield f"Rounds differed by up to {spread:.0%}. Stop other programs, or raise --seconds."


def print_profile(console: Console, report: Report, *, calls: bool) -> None:
    """The tables by layer and by kernel; with `calls`, every kernel call in order instead."""
    total = report["total"]
    summary = (
        f"A step takes {report['step_ms']:,.1f} ms ({_figure(report['samples_per_second'])} "
        f"samples/s); its {total['calls']} kernels add up to {total['ms']:,.1f} ms.\n"
        f"The measured peak is {_figure(report['peak_gflops'])} GFLOP/s. GFLOP/s counts a direct "
        "algorithm's operations; Peak counts those executed, which for Winograd are fewer."
    )
    tables = [_calls(report)] if calls else [_layers(report), _kernels(report)]
    _print(console, _setting(report["machine"], report), *tables, summary)


def _layers(report: Report) -> Table:
    table = _table(["Layer"], ["Forward ms", "Backward", "Update", "Step", "GFLOP/s", "Peak"])
    for row in (*report["layers"], {"layer": "total", **report["total"]}):
        times = (row[f"{phase}_ms"] for phase in ("forward", "backward", "update"))
        table.add_row(Text(row["layer"]), *(f"{t:.2f}" if t else "" for t in times), *_shares(row))
    table.rows[-1].style = "bold"
    return table


def _kernels(report: Report) -> Table:
    table = _table(["Kernel", "Pass"], ["N", "ms", "Step", "GFLOP/s", "Peak", "GB/s"])
    for row in report["kernels"]:
        times = str(row["calls"]), f"{row['ms']:.2f}"
        rate = _figure(row["gb_per_second"])
        table.add_row(Text(row["kernel"]), _pass(row), *times, *_shares(row), rate)
    return table


def _calls(report: Report) -> Table:
    table = _table(["Layer, kernel", "Pass"], ["ms", "Step", "GFLOP/s", "Peak", "GB/s"])
    # A layer heads its calls, as both names do not fit on one line.
    for layer, rows in groupby(report["calls"], key=itemgetter("layer")):
        table.add_row(Text(layer), style="bold")
        for row in rows:
            figures = f"{row['ms']:.2f}", *_shares(row), _figure(row["gb_per_second"])
            table.add_row(Text(f" {row['kernel']}"), _pass(row), *figures)
    return table


def _pass(row: Report) -> str:
    return {"forward": "fwd", "backward": "bwd", "update": "upd"}[row["phase"]]


def _shares(row: Report) -> list[str]:
    rates = [_figure(row["gflops"]), f"{row['share_of_peak']:.0%}"] if row["gflops"] else ["", ""]
    return [f"{row['share_of_step']:.1%}", *rates]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _setting(machine: Report, run: Report) -> str:
    threads = f"{machine['threads']} thread" + "s" * (machine["threads"] > 1)
    return (
        f"{machine['processor']}: {machine['isa']}, {threads}, "
        f"{run['precision']}, batch {run['batch_size']}"
    )


def _table(names: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        table.add_column(name, overflow="fold")
    for figure in figures:
        table.add_column(figure, justify="right", no_wrap=True)
    return table


def _print(console: Console, *parts: str | Table) -> None:
    for number, part in enumerate(parts):
        if number and Table in (type(part), type(parts[number - 1])):
            console.print()
        console.print(part, markup=False, highlight=False)
