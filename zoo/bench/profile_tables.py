"""Profiles as tables that fit 80 columns. They read what `--json` prints."""

from itertools import groupby
from operator import itemgetter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from zoo.bench.layout import figure, new_table, print_parts, setting
from zoo.bench.report import Report

WORST_CALLS = 12


def print_profile(console: Console, report: Report, *, calls: bool) -> None:
    """The tables by layer and by kernel; with `calls`, every kernel call in order instead."""
    total = report["total"]
    heading = f"{setting(report['machine'], report)}, batch {report['batch_size']}"
    if "balance" in total:
        print_parts(console, heading, *_balance(report, calls=calls))
        return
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
    print_parts(console, heading, *tables, summary)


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


def _balance(report: Report, *, calls: bool) -> list[str | Table]:
    """By kernel, and the calls that lose the most time; with `calls`, every call in order."""
    figures = ["ms", "Pieces", "Serial", "Balance", "Lost"]

    def cells(row: Report) -> list[str]:
        work, serial, lost = (f"{row[key]:.2f}" for key in ("ms", "serial_ms", "lost_ms"))
        return [work, str(row["pieces"]), serial, f"{row['balance']:.0%}", lost]

    by_kernel = new_table(["Kernel", "Pass"], ["N", *figures])
    for row in sorted(report["kernels"], key=itemgetter("lost_ms"), reverse=True):
        by_kernel.add_row(Text(row["kernel"]), _pass(row), str(row["calls"]), *cells(row))
    by_call = new_table(["Layer, kernel" if calls else "The worst calls", "Pass"], figures)
    worst = sorted(report["calls"], key=itemgetter("lost_ms"), reverse=True)[:WORST_CALLS]
    for layer, rows in groupby(report["calls"] if calls else worst, key=itemgetter("layer")):
        by_call.add_row(Text(layer), style="bold")
        for row in rows:
            by_call.add_row(Text(f" {row['kernel']}"), _pass(row), *cells(row))
    total, threads = report["total"], report["machine"]["threads"]
    summary = (
        f"A projection, from one thread's timing of each piece: {total['ms']:,.1f} ms of work "
        f"would take {total['projected_ms']:,.2f} ms on {threads} cores, a speed-up of "
        f"{threads * total['balance']:.1f}. Of that time {total['serial_ms']:,.2f} ms is serial. "
        f"It leaves out memory bandwidth, and starting {total['loops']:,} parallel loops."
    )
    return [by_call, summary] if calls else [by_kernel, by_call, summary]
