"""The machine that a figure was measured on."""

import platform
import re
from pathlib import Path
from typing import Any

from zoo import engine


def describe_machine(device: str = "cpu") -> dict[str, Any]:
    return {
        **({"gpu": engine.cuda.get_device_name()} if device == "cuda" else {}),
        "processor": _processor(),
        "system": platform.platform(),
        "isa": engine.cpu.isa(),
        "bfloat16": engine.cpu.has_bfloat16(),
        "threads": engine.get_num_threads(),
    }


def _processor() -> str:
    """The model's name where the system gives one (Linux on x86-64), or else the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.M)
    return found[1].strip() if found else platform.machine()
