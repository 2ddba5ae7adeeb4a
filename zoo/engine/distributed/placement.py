"""Dividing a machine's cores and GPUs among its ranks."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zoo.engine import cpu, cuda
from zoo.engine.cuda import runtime


def allowed_cores() -> list[int]:
    """The cores that this process may use, with the threads of one physical core side by side."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))
    return sorted(os.sched_getaffinity(0), key=lambda core: (_first_sibling(core), core))


def _first_sibling(core: int) -> int:
    try:
        text = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
    except OSError:
        return core
    return int(text.replace("-", ",").split(",")[0])


def share_of_cores(allowed: Sequence[Sequence[int]], local_rank: int) -> tuple[list[int], int]:
    """One rank's cores, given those allowed to each rank of its machine; and among how many
    ranks they were divided. A rank that its launcher has bound already keeps what it has.
    """
    cores = list(allowed[local_rank])
    rivals = [rank for rank, theirs in enumerate(allowed) if list(theirs) == cores]
    # Equal shares, since a step takes as long as its slowest rank.
    each = len(cores) // len(rivals)
    first = each * rivals.index(local_rank)
    # With more ranks than cores, the kernel balances them better than any pinning.
    return cores[first : first + each] or cores, len(rivals)


def take_cores(allowed: Sequence[Sequence[int]], local_rank: int) -> None:
    cores, rivals = share_of_cores(allowed, local_rank)
    if hasattr(os, "sched_setaffinity"):
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)
    if not os.environ.get("ZOO_THREADS"):
        cpu.set_num_threads(max(1, cpu.get_num_threads() // rivals))


def take_gpu(local_rank: int) -> None:
    """A scheduler shows a rank its own GPU, or all of the machine's. NCCL refuses a shared one."""
    cuda.set_device(local_rank % runtime.count_devices())
