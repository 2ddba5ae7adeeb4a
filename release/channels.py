"""The channels of builds, and the version and dependencies that a build has in each.

The build backend calls the two hooks here. ZOO_CHANNEL names the channel, and ZOO_DEV numbers a
development build. Without them the build is a plain one, as from `pip install .`.
"""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CHANNELS = {
    "cpu": "Processors only",
    "cu130": "Also NVIDIA GPUs, on Linux with driver 580 or newer",
}


def dynamic_metadata(settings: Mapping[str, str], project: Mapping[str, Any]) -> dict[str, Any]:
    channel, number = _channel(), os.environ.get("ZOO_DEV")
    version = settings["version"] + (f".dev{number}" if number else "")
    return {
        "version": f"{version}+{channel}" if channel else version,
        "dependencies": _nvidia_wheels(),
    }


def get_requires_for_dynamic_metadata(settings: Mapping[str, str]) -> list[str]:
    """The CUDA module is compiled against the wheels that it will run with."""
    return _nvidia_wheels()


def _channel() -> str:
    channel = os.environ.get("ZOO_CHANNEL", "")
    if channel and channel not in CHANNELS:
        raise SystemExit(f"ZOO_CHANNEL is {channel!r}. Choose from: {', '.join(CHANNELS)}.")
    return channel


def _nvidia_wheels() -> list[str]:
    if _channel() != "cu130":
        return []
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return list(project["optional-dependencies"]["cuda"])
