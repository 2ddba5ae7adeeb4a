"""What the tables and charts say of a report's results."""

from collections.abc import Sequence
from statistics import geometric_mean

from zoo.bench.report import Report


def groups(report: Report) -> dict[str, list[Report]]:
    found: dict[str, list[Report]] = {}
    for row in report["results"]:
        found.setdefault(row.get("group", "Training"), []).append(row)
    return found


def merged_groups(reports: Sequence[Report]) -> dict[str, list[Report]]:
    """One machine's groups, with their precision. Of a case measured twice, the later counts."""
    found: dict[str, dict[tuple[str, int], Report]] = {}
    for report in sorted(reports, key=lambda report: report["date"]):
        for group, rows in groups(report).items() if report["kind"] == "speed" else ():
            for row in rows:
                cases = found.setdefault(f"{group}, {row['precision']}", {})
                cases[row["workload"], row["batch_size"]] = row
    return {name: list(cases.values()) for name, cases in found.items()}


def is_detailed(rows: Sequence[Report]) -> bool:
    """Whether these were measured with memory, and so are shown one by one."""
    return all("peak_mb" in row for row in rows)


def best_peer(row: Report) -> tuple[str, Report] | None:
    peers = [(side, peer) for side, peer in row.get("peers", {}).items() if peer]
    return max(peers, key=lambda named: named[1]["samples_per_second"], default=None)


def mean_ratio(rows: Sequence[Report]) -> float | None:
    ratios = [row["speed_ratio"] for row in rows if row.get("speed_ratio")]
    return geometric_mean(ratios) if ratios else None


def losses(rows: Sequence[Report]) -> list[Report]:
    """The results in which zoo is slower than its peer, the worst first."""
    slower = [row for row in rows if (row.get("speed_ratio") or 1) < 1]
    return sorted(slower, key=lambda row: row["speed_ratio"])


def group_figures(report: Report) -> list[Report]:
    return [
        {"group": name, "geometric_mean": mean_ratio(rows), "slower": len(losses(rows))}
        for name, rows in groups(report).items()
    ]


def thread_series(report: Report) -> dict[str, list[Report]]:
    """Each case's results by rising thread count. Empty if the report has only one count."""
    if len({row["threads"] for row in report["results"]}) < 2:
        return {}
    series: dict[str, list[Report]] = {}
    for row in sorted(report["results"], key=lambda row: row["threads"]):
        mode = ", inference" * (row["mode"] == "inference")
        series.setdefault(f"{row['workload']}{mode}, batch {row['batch_size']}", []).append(row)
    return series
