"""Benchmarks as tables that fit 80 columns. They read what `--json` prints."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from zoo.bench.layout import figure, new_table, noise_note, print_parts, setting
from zoo.bench.report import Report
from zoo.bench.summary import best_peer, groups, is_detailed, losses, mean_ratio, thread_series

PEER_NAMES = {"torch": "PyTorch", "onnxruntime": "ONNX Runtime"}


def print_bench(console: Console, report: Report) -> None:
    results = report["results"]
    parts: list[str | Table] = [setting(report["machine"], results[0])] if results else []
    if series := thread_series(report):
        parts.append(_by_threads(series))
    for name, rows in {} if series else groups(report).items():
        in_full = is_detailed(rows) and any("peers" in row for row in rows)
        table = _every_side(rows) if in_full else _best_side(rows)
        table.title, table.title_justify = Text(_title(name, rows)), "left"
        parts.append(table)
    print_parts(console, *parts, *_notes(report))


def _title(group: str, rows: Sequence[Report]) -> str:
    if len(rows) < 2 or not (mean := mean_ratio(rows)):
        return group
    return f"{group}: geometric mean {mean:.2f}x, slower in {len(losses(rows))} of {len(rows)}"


def _every_side(rows: Sequence[Report]) -> Table:
    figures = ["Batch", "Samples/s", "GFLOP/s", "Peak MB", "Speed", "Memory"]
    table = new_table(["Workload", "Engine"], figures)
    for row in rows:
        memory = f"{row['memory_ratio']:.0%}" if row.get("memory_ratio") else "-"
        cells = "zoo", str(row["batch_size"]), *_speed_cells(row)
        table.add_row(Text(row["workload"]), *cells, _ratio(row), memory, style="bold")
        for side, peer in row.get("peers", {}).items():
            table.add_row("", side, "", *_speed_cells(peer))
        table.add_section()
    return table


def _best_side(rows: Sequence[Report]) -> Table:
    compared = any("peers" in row for row in rows)
    others = ["Best peer", "Samples/s", "Speed"] if compared else ["GFLOP/s", "Peak MB"]
    table = new_table(["Workload"], ["Batch", "Samples/s", *others])
    for row in rows:
        speed, *cells = _speed_cells(row)
        if compared:
            side, peer = best_peer(row) or ("none", None)
            cells = [side, _speed_cells(peer)[0] if peer else "-"]
        ratio = [_ratio(row)] * compared
        table.add_row(Text(row["workload"]), str(row["batch_size"]), speed, *cells, *ratio)
    return table


def _by_threads(series: dict[str, list[Report]]) -> Table:
    table = new_table(
        ["Workload"], ["Threads", "Samples/s", "Speed-up", "Peer", "Speed-up", "Speed"]
    )
    for name, rows in series.items():
        first, first_peer = rows[0], best_peer(rows[0])
        for row in rows:
            peer = best_peer(row)
            own = _speed_up(row, first)
            theirs = _speed_up(peer[1], first_peer[1]) if peer and first_peer else ["-", "-"]
            label = Text(name if row is first else "")
            table.add_row(label, str(row["threads"]), *own, *theirs, _ratio(row))
        table.add_section()
    return table


def _speed_up(side: Report, first: Report) -> list[str]:
    speed = side["samples_per_second"]
    return [figure(speed), f"{speed / first['samples_per_second']:.2f}"]


def _ratio(row: Report) -> Text:
    ratio = row.get("speed_ratio")
    mark = "†" * bool(row.get("dropped"))
    return Text(f"{ratio:.2f}x{mark}", "red" if ratio < 1 else "") if ratio else Text("-")


def _speed_cells(side: Report | None) -> list[str]:
    if side is None:
        return ["stopped", "-", "-"]
    keys = "samples_per_second", "gflops", "peak_mb"
    return [figure(side[key]) if side.get(key) else "-" for key in keys]


def peer_versions(report: Report) -> str:
    """Of those that took part."""
    sides = (
        side for row in report["results"] for side in row.get("peers", [row.get("strategy", "")])
    )
    used, machine = {side.partition(" ")[0] for side in sides}, report["machine"]
    return " and ".join(f"{name} {machine[key]}" for key, name in PEER_NAMES.items() if key in used)


def caveats(report: Report) -> Iterator[str]:
    """What a reader must know of the arithmetic, and of each side that has no figure."""
    on_cpu = [row for row in report["results"] if row.get("device") == "cpu"]
    if any(row.get("precision") == "bf16" for row in on_cpu):
        yield (
            "In bfloat16, zoo's wide convolutions may multiply 16-bit integers, within bfloat16's "
            "error limit. `zoo profile` marks those that do as int16."
        )
    for row in report["results"]:
        for side, reason in row.get("dropped", {}).items():
            yield f"† {row['workload']} ({row['group'].lower()}) lacks {side}, which {reason}."
    for row in report.get("skipped", ()):
        yield f"{row['workload']} ({row['group'].lower()}) was skipped: zoo {row['reason']}."


def _notes(report: Report) -> Iterable[str]:
    results = report["results"]
    peers = [peer for result in results for peer in result.get("peers", {}).values()]
    if peers:
        memory = ", memory against the leanest" * ("peak_mb" in results[0])
        yield f"Speed is against the fastest setting of {peer_versions(report)}{memory}."
    if any(result["emulated"] for result in results):
        yield (
            "This processor has no bfloat16 arithmetic in use, so it is emulated"
            + (" on both sides" if peers else "")
            + ". The figures say nothing about processors that have it."
        )
    yield from caveats(report)
    yield from noise_note(side["spread"] for side in (*results, *peers) if side)
