"""Two benchmark reports, side by side."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.bench.report import Report, read_report
from zoo.errors import ZooError

SETTINGS = ("device", "precision", "batch_size", "shape", "threads")
# Settings that tell results apart, where a report has a workload at several values of one.
VARIED = ("batch_size", "shape", "threads")
# For each figure: whether more is better.
FIGURES = {"samples_per_second": True, "peak_mb": False, "latency_us": False}


def compare_reports(old_path: Path, new_path: Path, tolerance: float) -> Report:
    """Ratios are new over old. A figure is `worse` if it has lost more than `tolerance`."""
    old, new = read_report(old_path), read_report(new_path)
    telling = [key for key in VARIED if _varies(old, key) or _varies(new, key)]
    before, after = _measured(old, telling), _measured(new, telling)
    rows, unlike = [], list(_differences("", _setup(old), _setup(new)))
    for name in (name for name in before if name in after):
        settings = ({key: side[name].get(key) for key in SETTINGS} for side in (before, after))
        unlike += _differences(f"{before[name].get('workload')}: ", *settings)
        for key, is_rate in FIGURES.items():
            # A scaling run's cases share a process, so its peak depends on what came before.
            is_own = key != "peak_mb" or "strategy" not in before[name]
            if is_own and key in before[name] and key in after[name]:
                then, now = (
                    _number(before[name], key, old_path),
                    _number(after[name], key, new_path),
                )
                loss = 1 - now / then if is_rate else now / then - 1
                figures = {"old": then, "new": now, "ratio": now / then, "worse": loss > tolerance}
                rows.append({"result": name, "figure": key, **figures})
    if not rows:
        raise ZooError(
            f"{old_path} and {new_path} have no measurement in common. Run `zoo bench` with the "
            "same workloads and workers for both."
        )
    return {
        "tolerance": tolerance,
        "rows": rows,
        "unlike": list(dict.fromkeys(unlike)),
        "unmatched": [name for name in before | after if (name in before) != (name in after)],
        "ok": not any(row["worse"] for row in rows),
    }


def _case(row: Report) -> str:
    kinds = ["inference"] * (row.get("mode") == "inference") + ["eager"] * bool(row.get("eager"))
    return " ".join([str(row.get("workload")), *kinds])


def _varies(report: Report, key: str) -> bool:
    values = {(_case(row), str(row.get(key))) for row in report["results"]}
    return len(values) > len(dict(values))


def _measured(report: Report, telling: list[str]) -> dict[str, Report]:
    def name(row: Report) -> str:
        parts = [_case(row), *(f"{key}={row.get(key)}".replace(" ", "") for key in telling)]
        parts += [f"x{row.get('workers')} {row['strategy']}"] if "strategy" in row else []
        parts += [f"x{row.get('workers')} {row['bytes']} B"] if "bytes" in row else []
        return " ".join(parts)

    return {name(row): row for row in report["results"] if not row.get("projected")}


def _setup(report: Report) -> Report:
    versions = report.get("versions")
    return {"gpu": "none", **report["machine"], **(versions if isinstance(versions, dict) else {})}


def _differences(prefix: str, old: Report, new: Report) -> Iterator[str]:
    for key in old:
        if None not in (old[key], new.get(key)) and old[key] != new[key]:
            yield f"{prefix}{key.replace('_', ' ')} was {old[key]}, now {new[key]}"


def _number(row: Report, key: str, path: Path) -> float:
    value: Any = row[key]
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ZooError(f"{path} is damaged: {key} is {value!r}. Run `zoo bench --out` again.")
    return float(value)
