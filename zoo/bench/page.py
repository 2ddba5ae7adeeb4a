"""`python -m zoo.bench.page PAGE.md REPORT...` writes a page's figures from saved reports.

It replaces what lies between the page's two marks, and draws PAGE.png. Each machine gets a section.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median

from zoo.bench.layout import describe, figure
from zoo.bench.ratio_chart import draw_ratios
from zoo.bench.report import Report, read_report
from zoo.bench.summary import (
    best_peer,
    is_detailed,
    losses,
    mean_ratio,
    merged_groups,
    thread_series,
)
from zoo.bench.tables import caveats, peer_versions
from zoo.errors import ZooError
from zoo.files import atomic_write

START, END = "<!-- figures: written by zoo.bench.page -->", "<!-- end of figures -->"


def write_page(page: Path, paths: Sequence[Path]) -> None:
    before, start, rest = (page.read_text("utf-8") if page.is_file() else "").partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ZooError(f"{page} has no place for figures. Add the lines {START} and {END}.")
    machines: dict[str, list[Report]] = {}
    for report in map(read_report, paths):
        machines.setdefault(describe(report["machine"]), []).append(report)
    parts = [part for name, reports in machines.items() for part in _section(name, reports)]
    speeds = {name: [r for r in own if r["kind"] == "speed"] for name, own in machines.items()}
    if any(mean_ratio(report["results"]) for own in speeds.values() for report in own):
        draw_ratios(speeds, chart := page.with_suffix(".png"))
        parts.insert(0, f"![zoo's speed over its fastest peer's, as tabled below]({chart.name})")
    with atomic_write(page) as file:
        file.write("\n\n".join([before + START, *parts, END + after]).encode())


def _section(machine: str, reports: Sequence[Report]) -> Iterator[str]:
    yield f"### {machine}"
    series = [thread_series(report) if report["kind"] == "speed" else {} for report in reports]
    groups = merged_groups([r for r, own in zip(reports, series, strict=True) if not own])
    if detailed := {name: rows for name, rows in groups.items() if is_detailed(rows)}:
        yield _in_full(detailed)
    brief = {name: rows for name, rows in groups.items() if name not in detailed}
    while brief:  # Groups that have the same models share a table.
        models = _models(next(iter(brief.values())))
        alike = [name for name, rows in brief.items() if _models(rows) & models]
        yield _by_group({name: brief.pop(name) for name in alike})
    yield from (_by_threads(own) for own in series if own)
    yield from (_by_workers(report) for report in reports if report["kind"] == "scaling")
    if missing := dict.fromkeys(line for report in reports for line in caveats(report)):
        yield "\n".join(f"- {sentence}" for sentence in missing)
    yield _sources(reports)


def _models(rows: Sequence[Report]) -> set[str]:
    return {row["workload"] for row in rows}


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _ratio(row: Report) -> str:
    if not (ratio := row.get("speed_ratio")):
        return "-"
    mark = " †" * bool(row.get("dropped"))
    return (f"**{ratio:.2f}x, slower**" if ratio < 1 else f"{ratio:.2f}x") + mark


def _mean(rows: Sequence[Report]) -> str:
    mean, count = mean_ratio(rows), sum(bool(row.get("speed_ratio")) for row in rows)
    return f"**{mean:.2f}x**; slower in {len(losses(rows))} of {count}" if mean else "-"


def _in_full(groups: dict[str, list[Report]]) -> str:
    lines: list[list[object]] = []
    for name, rows in groups.items():
        lines.append([f"**{name}**", "", "", "", _mean(rows), "", ""])
        for row in rows:
            best, peers = best_peer(row), filter(None, row.get("peers", {}).values())
            leanest = min((peer["peak_mb"] for peer in peers), default=None)
            lines.append(
                [
                    f"`{row['workload']}`",
                    row["batch_size"],
                    figure(row["samples_per_second"]),
                    f"{figure(best[1]['samples_per_second'])} ({best[0]})" if best else "-",
                    _ratio(row),
                    f"{figure(row['peak_mb'])} / {figure(leanest) if leanest else '-'}",
                    f"{row['memory_ratio']:.0%}" if row.get("memory_ratio") else "-",
                ]
            )
    speeds = ["`zoo`, samples/s", "Fastest peer", "Speed"]
    return _table(["Workload", "Batch", *speeds, "Peak MB, `zoo` / leanest peer", "Memory"], lines)


def _by_group(groups: dict[str, list[Report]]) -> str:
    columns = [{row["workload"]: row for row in own} for own in groups.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    lines = [[f"`{name}`", *(_ratio(column.get(name, {})) for column in columns)] for name in names]
    return _table(
        ["Speed", *groups], [*lines, ["**Geometric mean**", *map(_mean, groups.values())]]
    )


def _by_threads(series: dict[str, list[Report]]) -> str:
    lines = []
    for name, rows in series.items():
        first = best_peer(rows[0])
        for row in rows:
            peer = best_peer(row)
            theirs = _speed_up(peer[1], first[1]) if peer and first else "-"
            label, ratio = name * (row is rows[0]), _ratio(row)
            lines.append([label, row["threads"], _speed_up(row, rows[0]), theirs, ratio])
    return _table(["Workload", "Threads", "`zoo`, samples/s (speed-up)", "Peer", "Speed"], lines)


def _speed_up(side: Report, first: Report) -> str:
    speed = side["samples_per_second"]
    return f"{figure(speed)} ({speed / first['samples_per_second']:.1f})"


def _by_workers(report: Report) -> str:
    lines = [
        [
            *(f"`{row['workload']}`", row["strategy"], row["workers"]),
            *(figure(row["samples_per_second"]), f"{row['efficiency']:.0%}"),
            _ratio(row),
        ]
        for row in report["results"]
        if not row["projected"]
    ]
    return _table(["Workload", "Strategy", "Workers", "Samples/s", "Efficiency", "vs DDP"], lines)


def _sources(reports: Sequence[Report]) -> str:
    lines = []
    for report in reports:
        versions = [f"{name} {version}" for name, version in report["versions"].items()]
        versions += filter(None, [peer_versions(report)])
        spreads = [row["spread"] for row in report["results"] if row.get("spread") is not None]
        noise = f"{median(spreads):.0%} / {max(spreads):.0%}" if spreads else "-"
        command = f"`{report.get('command', 'zoo bench')}`"
        lines.append([command, report["date"][:10], ", ".join(versions), noise])
    return _table(["Command", "Date", "Versions", "Spread of rounds, median / worst"], lines)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        write_page(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
    except ZooError as error:
        sys.exit(str(error))
