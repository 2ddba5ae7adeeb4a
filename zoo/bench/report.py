"""A benchmark's report: what `--json` prints, `--out` saves and `zoo compare` reads."""

import json
import platform
import shlex
import sys
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from zoo.errors import ZooError
from zoo.files import atomic_write

FORMAT_VERSION = 1
LARGEST_FILE = 10_000_000

Report = dict[str, Any]
Kind = Literal["speed", "scaling", "allreduce"]


def make_report(kind: Kind, machine: Report, results: list[Report], **parts: Any) -> Report:
    from zoo.engine import cuda

    installed = next(iter(metadata.distributions(name="zoo-engine")), None)
    versions = {"python": platform.python_version(), "numpy": metadata.version("numpy")}
    versions["zoo"] = installed.version if installed else "source"
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": versions | (cuda.versions() if "gpu" in machine else {}),
        "machine": machine,
        "command": _command(),
        **parts,
        "results": results,
    }


def _command() -> str:
    """As it was typed, but for the files that it writes."""
    words, kept = iter(sys.argv[1:]), ["zoo"]
    for word in words:
        if word in ("--out", "--plot"):
            next(words, None)
        elif not word.startswith(("--out=", "--plot=", "--json")):
            kept.append(word)
    return shlex.join(kept)


def save_report(report: Report, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(report, indent=2).encode() + b"\n")


def read_report(path: Path) -> Report:
    remedy = "Give a file that `zoo bench --out FILE` wrote."
    try:
        with path.open("rb") as file:
            report = json.loads(file.read(LARGEST_FILE))
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path} is not JSON of under 10 MB. {remedy}") from error
    match report:
        case {"format_version": version} if version != FORMAT_VERSION:
            raise ZooError(f"{path} has a newer format ({version}). Use a newer zoo.")
        case {"machine": dict(), "results": [*results]} if all(type(r) is dict for r in results):
            return dict(report)
    raise ZooError(f"{path} is not a benchmark's report. {remedy}")
