"""Timing steps that several ranks take together. Every rank of the group calls each function."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from zoo import engine
from zoo.bench.job import TORCH_TUNED, Job
from zoo.bench.process import Worker
from zoo.engine import distributed as dist


class Round(NamedTuple):
    """Seconds a step: for the slowest rank, and spent waiting for others, as the ranks' mean."""

    seconds: float
    waiting: float
    bytes_sent: float
    steps: int


def doubling(limit: int) -> list[int]:
    """1, 2, 4 and so on, and then `limit`."""
    return sorted({*(2**power for power in range(limit.bit_length())), limit})


def machines_first(machines: Sequence[str]) -> list[int]:
    """The ranks in an order that fills each machine before the next."""
    return sorted(range(len(machines)), key=lambda rank: machines.index(machines[rank]))


def time_rounds(mean_step: Callable[[int], float], seconds: float, rounds: int) -> list[Round]:
    """`mean_step(count)` takes that many steps, and returns the time of one."""
    mean_step(1)  # It traces.
    count = max(1, round(seconds / rounds / max(dist.all_gather_object(mean_step(1)))))
    # `server-async` leaves work in the background, which any exchange of ours would finish off the
    # clock. So one more step leads in, and nothing comes between the rounds.
    mean_step(1)
    own = []
    for _ in range(rounds):
        before, step, after = dist.traffic(), mean_step(count), dist.traffic()
        waited = after.seconds_waiting - before.seconds_waiting
        own.append((step, waited / count, (after.bytes_sent - before.bytes_sent) / count))
    timed = []
    for of_ranks in zip(*dist.all_gather_object(own), strict=True):
        steps, waits, sent = zip(*of_ranks, strict=True)
        timed.append(Round(max(steps), fmean(waits), fmean(sent), count))
    return timed


def time_all_reduce(nbytes: int, device: str, seconds: float) -> list[Round]:
    tensor = engine.zeros(nbytes // 4, device=device)

    def mean_step(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            dist.all_reduce(tensor)
        if device == "cuda":
            engine.cuda.synchronize()
        return (time.perf_counter() - start) / count

    return time_rounds(mean_step, seconds, rounds=5)


@contextmanager
def torch_twin(job: Job) -> Iterator[Worker]:
    """A PyTorch process for this rank, on its cores or its GPU, in a group with the others'."""
    on_gpu, size = job.device == "cuda", dist.get_world_size()
    with ExitStack() as stack:
        group = None
        if size > 1:
            address = _meeting_place(stack) if dist.get_rank() == 0 else None
            group = {"backend": "nccl" if on_gpu else "gloo", "rank": dist.get_rank()}
            group |= {"world_size": size, "init_method": dist.broadcast_object(address)}
        device = f"cuda:{engine.cuda.current_device()}" if on_gpu else "cpu"
        twin = replace(job, side=TORCH_TUNED, device=device, group=group)
        yield stack.enter_context(Worker(twin))
        dist.barrier()  # None may end while another still needs it.


def _meeting_place(stack: ExitStack) -> str:
    machines = dist.get_machines()
    if len(set(machines)) == 1:
        return f"file://{stack.enter_context(TemporaryDirectory())}/group"
    with socket.create_server(("", 0)) as free:
        return f"tcp://{machines[0]}:{free.getsockname()[1]}"


def stragglers(
    rounds: Sequence[Sequence[float]], machines: Sequence[str], margin: float = 0.1
) -> list[str]:
    """The ranks whose steps alone take longer than the others'; a machine, if all of its do.

    A rank must be slow in every one of its `rounds`, so that a moment's noise accuses none.
    """
    seconds, slow = list(map(median, rounds)), {}
    for rank, own in enumerate(seconds):
        elsewhere = [s for s, m in zip(seconds, machines, strict=True) if m != machines[rank]]
        others = elsewhere or [*seconds[:rank], *seconds[rank + 1 :]]
        if others and min(rounds[rank]) > (1 + margin) * median(others):
            slow[rank] = own / median(others) - 1
    notes = []
    for machine, count in Counter(machines).items():
        own_slow = {rank: excess for rank, excess in slow.items() if machines[rank] == machine}
        if len(own_slow) == count:
            notes.append(f"the machine {machine} takes {median(own_slow.values()):.0%} longer")
        else:
            notes += [f"rank {r} on {machine} takes {e:.0%} longer" for r, e in own_slow.items()]
    return notes
