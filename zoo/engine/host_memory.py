"""How much more of the host's memory this process can use.

Linux grants almost any allocation, and kills the process once it uses too many of the pages.
"""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# Asking takes a tenth of a millisecond, which is nothing beside filling this much.
WORTH_ASKING = 32 << 20

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, and the use without file caches.
_CGROUP_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def available() -> int:
    """Bytes, within the memory and swap, the limit of a container or job, and `ulimit -v`."""
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError, KeyError):
        machine = _numbers(_PROC / "meminfo")
        amounts = [1024 * (machine["MemAvailable:"] + machine["SwapFree:"])]
        amounts += [limit - _numbers(stat)[used] for limit, stat, used in _limited_cgroups()]
        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            amounts.append(limit - 1024 * _numbers(_PROC / "self/status")["VmSize:"])
    return max(min(amounts), 0)


def check(nbytes: int) -> None:
    """Raise `MemoryError` rather than start on a block that the system could not back."""
    if nbytes >= WORTH_ASKING and nbytes > (free := available()):
        raise MemoryError(f"{nbytes / 1e9:,.2f} GB are needed, and {free / 1e9:,.2f} GB are free")


def _numbers(path: Path) -> dict[str, int]:
    rows = map(str.split, path.read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


@cache
def _limited_cgroups() -> list[tuple[int, Path, str]]:
    found = []
    for folder, (limit_file, used) in _own_cgroups():
        with suppress(OSError, ValueError):  # Without a limit, the file is missing or says "max".
            found.append((int((folder / limit_file).read_text()), folder / "memory.stat", used))
    return found


def _own_cgroups() -> Iterator[tuple[Path, tuple[str, str]]]:
    """With those above: a scheduler limits the job, and a container sees its own as the root."""
    for line in (_PROC / "self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_NAMES:
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield _CGROUPS / controller / group, _CGROUP_NAMES[controller]
