"""Reports of several workers as tables. They read what `--json` prints."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from rich.console import Console
from rich.table import Table

from zoo.bench.layout import counted, figure, new_table, noise_note, print_parts, setting
from zoo.bench.report import Report


def print_scaling(console: Console, report: Report) -> None:
    parts: list[str | Table] = []
    for workload, group in groupby(report["results"], itemgetter("workload")):
        rows = list(group)
        compared = any("speed_ratio" in row for row in rows)
        unit = "GPUs" if rows[0]["device"] == "cuda" else "Workers"
        headings = [unit, "Samples/s", "Speed-up", "Efficiency", "Waiting", *["vs DDP"] * compared]
        table = new_table(["Strategy"], headings)
        for strategy, own in groupby(rows, itemgetter("strategy")):
            for place, row in enumerate(own):
                ratio = f"{row['speed_ratio']:.2f}x" if "speed_ratio" in row else ""
                table.add_row(
                    " projection" if row["projected"] else ("" if place else strategy),
                    f"{row['workers']:,}",
                    figure(row["samples_per_second"]),
                    f"{row['speedup']:,.2f}x",
                    f"{row['efficiency']:.0%}",
                    f"{row['waiting']:.0%}" if "waiting" in row else "",
                    *[ratio] * compared,
                )
            table.add_section()
        machine, batch = report["machine"], rows[0]["batch_size"]
        place = f"{machine['machines']} machines with " * (machine["machines"] > 1)
        parts += [f"{workload} on {place}{setting(machine, rows[0])}, batch {batch} each", table]
    print_parts(console, *parts, *_projection_notes(report), *_notes(report))


def _projection_notes(report: Report) -> Iterator[str]:
    if not (projection := report.get("projection")):
        return
    latency, bandwidth = (
        "given" if name in projection["given"] else "measured" for name in ("latency", "bandwidth")
    )
    if any(row["projected"] for row in report["results"]):
        yield (
            f"Projections are estimates, for a link of {figure(projection['latency_us'])} us "
            f"({latency}) and {projection['gb_per_second']:.3g} GB/s ({bandwidth}). They start "
            "from the largest run that was measured."
        )
        if len(projection["given"]) < 2 and report["machine"]["machines"] == 1:
            yield "The link was measured inside one machine. A network is likely to be slower."
    else:
        yield "Nothing is projected, because the measured sizes reach --project."
    for check in projection["errors_at_two_workers"]:
        yield (
            f"From one worker, the error against the two-worker run of {check['workload']} with "
            f"{check['strategy']} is {check['error']:+.1%}."
        )
    if not projection["errors_at_two_workers"]:
        yield "There was no two-worker run to check them against."


def _notes(report: Report) -> Iterator[str]:
    machine, rows = report["machine"], [r for r in report["results"] if not r.get("projected")]
    for note in report.get("slow", ()):
        yield f"{note} than the rest."
    most = max(row["workers"] for row in rows)
    if "gpu" not in machine and most * machine["threads"] > machine["cores"]:
        yield f"{most} workers shared {counted(machine['cores'], 'core')}, so they could not scale."
    yield from noise_note(row["spread"] for row in rows)


def print_all_reduce(console: Console, report: Report) -> None:
    machine, rows = report["machine"], report["results"]
    table = new_table([], ["Bytes", "Latency, us", "Bus GB/s"])
    for row in rows:
        table.add_row(
            f"{row['bytes']:,}", figure(row["latency_us"]), f"{row['bus_gb_per_second']:.3f}"
        )
    title = (
        f"All-reduce of float32 among {rows[0]['workers']} ranks on "
        f"{counted(machine['machines'], 'machine')}: {machine.get('gpu', machine['processor'])}"
    )
    print_parts(console, title, table, *_notes(report))
