"""The processor: which build of the kernels runs, and on how many threads."""

import math
import os
from pathlib import Path
from typing import Literal

from zoo.engine import _core, dtypes

MAX_THREADS = 1024

# The instruction set and the thread count, for which a prepared kernel divides its work.
configuration: tuple[Literal["cpu"], str, int]


def available_isas() -> list[str]:
    """The instruction sets that are built and that this processor runs, best first."""
    return _core.available_isas()


def isa() -> str:
    return configuration[1]


def set_isa(name: str) -> None:
    _configure(_known_isa("set_isa", name), get_num_threads())


def has_bfloat16() -> bool:
    """Whether products of bfloat16 values run in hardware."""
    return _core.has_bfloat16(isa())


def peak_flops(dtype: dtypes.DType = dtypes.float32) -> float:
    """Measure the multiply-add rate of all threads together."""
    return _core.measure_peak(isa(), dtype is dtypes.bfloat16)


def get_num_threads() -> int:
    return configuration[2]


def set_num_threads(count: int) -> None:
    _configure(isa(), _thread_count("set_num_threads", str(count)))


def _configure(isa: str, threads: int) -> None:
    global configuration
    _core.set_thread_count(threads)
    configuration = "cpu", isa, threads


def _known_isa(source: str, name: str) -> str:
    if name.lower() not in available_isas():
        choices = ", ".join(available_isas())
        raise ValueError(f"{source}: '{name}' is not available here. Choose from: {choices}.")
    return name.lower()


def _thread_count(source: str, text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(f"{source}: '{text}' is not a number of threads from 1 to {MAX_THREADS}.")
    return int(text)


def _usable_cores() -> int:
    """The cores that affinity allows, within the quota of a container (cgroup v2 or v1)."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, MAX_THREADS]
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join(Path("/sys/fs/cgroup", n).read_text() for n in names).split()
        except OSError:
            continue
        if quota.isdecimal():
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


_configure(
    _known_isa("ZOO_ISA", os.environ.get("ZOO_ISA") or next(iter(available_isas()), "any")),
    _thread_count("ZOO_THREADS", os.environ.get("ZOO_THREADS") or str(_usable_cores())),
)
