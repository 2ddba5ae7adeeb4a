"""Benchmarks and profiles as tables that fit 80 columns. They read what `--json` prints."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from zoo.bench.layout import figure, new_table, noise_note, print_parts, setting
from zoo.bench.report import Report


def print_bench(console: Console, report: Report) -> None:
    results = report["results"]
    compared = "peers" in results[0]
    names = ["Workload", "Engine"] if compared else ["Workload"]
    figures = [
        "Batch",
        "Samples/s",
        "GFLOP/s",
        "Peak MB",
        *(["Speed", "Memory"] if compared else []),
    ]
    table = new_table(names, figures)
    for result in results:
        if not compared:
            table.add_row(result["workload"], str(result["batch_size"]), *_speed_cells(result))
            continue
        speed, memory = result["speed_ratio"], result["memory_ratio"]
        ratios = f"{speed:.2f}x" if speed else "-", f"{memory:.0%}" if memory else "-"
        cells = str(result["batch_size"]), *_speed_cells(result), *ratios
        table.add_row(result["workload"], "zoo", *cells, style="bold")
        for side, peer in result["peers"].items():
            table.add_row("", side, "", *_speed_cells(peer))
        table.add_section()
    print_parts(console, setting(report["machine"], results[0]), table, *_bench_notes(report))


def _speed_cells(side: Report | None) -> list[str]:
    if side is None:
        return ["stopped", "-", "-"]
    return [figure(side[key]) for key in ("samples_per_second", "gflops", "peak_mb")]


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
    yield from noise_note(spreads)


def print_profile(console: Console, report: Report, *, calls: bool) -> None:
    """The tables by layer and by kernel; with `calls`, every kernel call in order instead."""
    total = report["total"]
    summary = (
        f"A step takes {report['step_ms']:,.1f} ms ({figure(report['samples_per_second'])} "
        f"samples/s); its {total['calls']} kernels add up to {total['ms']:,.1f} ms."
    )
    if report["peak_gflops"]:
        summary += (
            f"\nThe measured peak is {figure(report['peak_gflops'])} GFLOP/s. GFLOP/s counts a "
            "direct algorithm's operations; Peak counts those executed, which Winograd cuts."
        )
    tables = [_calls(report)] if calls else [_layers(report), _kernels(report)]
    print_parts(
        console,
        f"{setting(report['machine'], report)}, batch {report['batch_size']}",
        *tables,
        summary,
    )


def _layers(report: Report) -> Table:
    table = new_table(["Layer"], ["Forward ms", "Backward", "Update", "Step", "GFLOP/s", "Peak"])
    for row in (*report["layers"], {"layer": "total", **report["total"]}):
        times = (row[f"{phase}_ms"] for phase in ("forward", "backward", "update"))
        table.add_row(Text(row["layer"]), *(f"{t:.2f}" if t else "" for t in times), *_shares(row))
    table.rows[-1].style = "bold"
    return table


def _kernels(report: Report) -> Table:
    table = new_table(["Kernel", "Pass"], ["N", "ms", "Step", "GFLOP/s", "Peak", "GB/s"])
    for row in report["kernels"]:
        times = str(row["calls"]), f"{row['ms']:.2f}"
        rate = figure(row["gb_per_second"])
        table.add_row(Text(row["kernel"]), _pass(row), *times, *_shares(row), rate)
    return table


def _calls(report: Report) -> Table:
    table = new_table(["Layer, kernel", "Pass"], ["ms", "Step", "GFLOP/s", "Peak", "GB/s"])
    # A layer heads its calls, as both names do not fit on one line.
    for layer, rows in groupby(report["calls"], key=itemgetter("layer")):
        table.add_row(Text(layer), style="bold")
        for row in rows:
            figures = f"{row['ms']:.2f}", *_shares(row), figure(row["gb_per_second"])
            table.add_row(Text(f" {row['kernel']}"), _pass(row), *figures)
    return table


def _pass(row: Report) -> str:
    return {"forward": "fwd", "backward": "bwd", "update": "upd"}[row["phase"]]


def _shares(row: Report) -> list[str]:
    peak = f"{row['share_of_peak']:.0%}" if row["share_of_peak"] else ""
    rates = [figure(row["gflops"]), peak] if row["gflops"] else ["", ""]
    return [f"{row['share_of_step']:.1%}", *rates]
