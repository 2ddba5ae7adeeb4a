"""The ranks that work together: joining them, and what they settle on the host.

Until `init_process_group` has joined a job, the group is this process alone.
"""

from __future__ import annotations

import atexit
import faulthandler
import json
import os
import socket
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from zoo.engine.distributed import launcher, placement
from zoo.engine.distributed.deadline import joining_within
from zoo.engine.distributed.environment import (
    DEFAULT_TIMEOUT,
    DistributedError,
    check_library,
    is_launched,
    launcher_size,
    wrong_launcher,
)
from zoo.engine.distributed.nccl import Nccl
from zoo.engine.distributed.transport import TRAFFIC, Traffic

if TYPE_CHECKING:
    from zoo.engine.distributed.mpi import Mpi

_HEARTBEAT_SECONDS = 0.25


@dataclass
class Group:
    rank: int = 0
    machines: list[str] = field(default_factory=lambda: [socket.gethostname()])  # Each rank's.
    mpi: Mpi | None = None
    nccl: Nccl | None = None
    is_initialized: bool = False

    @property
    def size(self) -> int:
        return len(self.machines)

    @property
    def neighbours(self) -> list[int]:
        """The ranks of this machine."""
        return [r for r, name in enumerate(self.machines) if name == self.machines[self.rank]]


_groups = [Group()]  # The whole job, then any subset of it that is in force.


def current() -> Group:
    return _groups[-1]


def init_process_group(
    backend: str | None = None, *, timeout: float | timedelta = DEFAULT_TIMEOUT
) -> None:
    """Join the job that this process was launched in, if any, and take a share of the machine.

    With the backend "nccl" that includes a GPU. From here on, the job ends if a rank raises, dies,
    or keeps the others waiting for more than `timeout` seconds.
    """
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if backend not in (None, "mpi", "gloo", "nccl"):
        raise ValueError(f'init_process_group: backend must be "mpi" or "nccl", not {backend!r}')
    if not seconds > 0:
        raise ValueError(f"init_process_group: timeout must be above 0, not {timeout}")
    if current().is_initialized:
        raise RuntimeError("init_process_group: it has been called already")
    launcher.attach()
    group = Group(is_initialized=True)
    if is_launched():
        with joining_within(seconds):
            group = _join(seconds)
    _groups[:] = [group]
    if group.mpi:
        sys.excepthook = _end_job
        faulthandler.enable(2)  # So that a crash can be told from a kill.
        atexit.register(destroy_process_group)
        allowed = all_gather_object(placement.allowed_cores())
        placement.take_cores([allowed[rank] for rank in group.neighbours], get_local_rank())
    if backend == "nccl":
        placement.take_gpu(get_local_rank())
        group.nccl = Nccl(group.mpi) if group.mpi else None


def _join(timeout: float) -> Group:
    check_library()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DistributedError(launcher.NO_MPI) from error
    from zoo.engine.distributed.faults import Sentinel, Watch
    from zoo.engine.distributed.mpi import Mpi

    world, library = MPI.COMM_WORLD, MPI.get_vendor()[0]
    if (expected := launcher_size()) and expected[1] != world.size:
        raise wrong_launcher(f"MPI counts {world.size}", library)
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise DistributedError(f"This {library} lacks MPI_THREAD_MULTIPLE. Use a build with it.")
    machine = socket.gethostname()
    sentinel = Sentinel(f"rank {world.rank} (process {os.getpid()} on {machine})")
    machines = ["an unknown machine"] * world.size
    mpi = Mpi(world, Watch(machines, timeout, sentinel))
    machines[:] = [bytes(name).decode() for name in mpi.gather_bytes(machine.encode())]
    return Group(world.rank, machines, mpi, is_initialized=True)


def destroy_process_group() -> None:
    """Wait for every rank to end its work, and leave the job. It is also called at exit."""
    _leave(_groups[0])
    _groups[:] = [Group()]


def _leave(group: Group) -> None:
    if group.nccl:
        group.nccl.close()
    if group.mpi:
        group.mpi.close()


def abort(message: str, status: int = 1) -> NoReturn:
    """End the job. One message is shown, with this rank's name unless every rank has failed."""
    if mpi := _groups[0].mpi:
        mpi.watch.fail(message, status)
    print(message, file=sys.stderr)
    sys.exit(status)


def _end_job(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
    if isinstance(error, KeyboardInterrupt):
        abort("", 130)
    abort("".join(traceback.format_exception(error)).rstrip())


def is_initialized() -> bool:
    return current().is_initialized


def get_rank() -> int:
    return current().rank


def get_world_size() -> int:
    return current().size


def get_local_rank() -> int:
    return current().neighbours.index(get_rank())


def get_machines() -> list[str]:
    """The name of each rank's machine."""
    return list(current().machines)


def traffic() -> Traffic:
    return replace(TRAFFIC)


def barrier() -> None:
    if mpi := current().mpi:
        mpi.call(mpi.barrier)


def all_gather_object(value: Any) -> list[Any]:
    """Each rank's value. Values travel as JSON, never as pickles."""
    data, mpi = json.dumps(value).encode(), current().mpi
    parts = mpi.call(lambda: mpi.gather_bytes(data)) if mpi else [data]
    return [json.loads(bytes(part)) for part in parts]


def broadcast_object(value: Any, src: int = 0) -> Any:
    check_rank("broadcast_object", src)
    return all_gather_object(value if get_rank() == src else None)[src]


def sum_numbers(numbers: Sequence[float]) -> list[float]:
    """Add up the ranks' lists, in float64."""
    sums = np.array(numbers, np.float64)
    if mpi := current().mpi:
        mpi.call(lambda: mpi.all_reduce(sums))
    return list(map(float, sums))


def check_rank(op: str, rank: int) -> None:
    if rank not in range(get_world_size()):
        raise ValueError(f"{op}: there is no rank {rank} among {get_world_size()}")


@contextmanager
def untimed() -> Iterator[None]:
    """Ranks leave this block together, however long one of them takes. It holds no collectives.

    Heartbeats go on meanwhile, so a rank that is frozen or cut off still ends the job.
    """
    mpi, is_done = current().mpi, threading.Event()
    if not mpi:
        yield
        return

    def beat() -> None:
        working = np.ones(1)
        while working[0]:
            working[0] = not is_done.wait(_HEARTBEAT_SECONDS)
            mpi.all_reduce(working)

    beating = mpi.submit(beat)
    try:
        yield
    finally:
        is_done.set()
    beating.result()


@contextmanager
def first_on_machine() -> Iterator[None]:
    """One rank of each machine runs this block, to download or unpack, and then the others do."""
    is_first = get_local_rank() == 0
    if not is_first:
        with untimed():
            pass
    with untimed():
        yield
    if is_first:
        with untimed():
            pass


@contextmanager
def subset(ranks: Sequence[int]) -> Iterator[bool]:
    """Within this block, `ranks` are a job of their own, numbered in that order.

    Every rank enters, and learns whether it is among them. One that is not is alone meanwhile.
    """
    whole, ranks = current(), list(ranks)
    for rank in ranks:
        check_rank("subset", rank)
    mpi = whole.mpi.split(ranks) if whole.mpi and len(ranks) > 1 else None
    part = Group(is_initialized=True)
    if mpi:
        part = Group(mpi.rank, [whole.machines[rank] for rank in ranks], mpi, is_initialized=True)
    with untimed():
        _groups.append(part)
        try:
            part.nccl = Nccl(mpi) if mpi and whole.nccl else None
            yield whole.rank in ranks
            _leave(part)
        finally:
            _groups.pop()
