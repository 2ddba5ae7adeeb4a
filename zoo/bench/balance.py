"""How well each kernel would keep many threads busy, found on a machine with any number of cores.

One thread runs the tasks that the kernels make for all of them, and times each. The tasks are then
dealt out on paper, each to the thread that is free first, which is about what the pool's stealing
achieves.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from zoo import engine
from zoo.engine.plan.segments import Pieces, logging_pieces


@dataclass(frozen=True)
class Balance:
    """In seconds: all the work, the part that only one thread can do, and the time it all takes."""

    work: float
    serial: float
    span: float
    loops: int
    pieces: int  # In the loop that has the most work.

    @classmethod
    def of(cls, seconds: float, loops: Pieces, threads: int) -> "Balance":
        shared = [tasks for tasks in loops if len(tasks) > 1]
        serial = max(seconds - sum(map(sum, shared)), 0)
        span = serial + sum(_finish(tasks, threads) for tasks in shared)
        return cls(seconds, serial, span, len(shared), len(max(loops, key=sum, default=[0])))


def _finish(tasks: Sequence[float], threads: int) -> float:
    free_at = [0.0] * threads
    for seconds in tasks:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def measure_balance(
    step: Any, arguments: Sequence[Any], repeats: int
) -> tuple[list[engine.KernelTime], list[Balance]]:
    """A compiled step's kernels on one thread, and the balance of each for the engine's threads."""
    with logging_pieces() as log:
        kernels = step.profile(*arguments, repeats=repeats)
    threads, count = engine.get_num_threads(), len(kernels)
    runs = log[-repeats * count :]
    balances = []
    for index in range(count):
        # An interruption lengthens one part in one run, so each part counts at its quickest.
        own = runs[index::count]
        outside = min(seconds - sum(map(sum, loops)) for seconds, loops in own)
        same_loops = zip(*(loops for _, loops in own), strict=True)
        quickest = [list(map(min, zip(*same, strict=True))) for same in same_loops]
        balances.append(Balance.of(outside + sum(map(sum, quickest)), quickest, threads))
    pairs = zip(kernels, balances, strict=True)
    return [replace(kernel, seconds=balance.work) for kernel, balance in pairs], balances


def summed(balances: Sequence[Balance], threads: int) -> dict[str, Any]:
    """`balance` is the share of the threads' time that they work; `lost_ms` is the rest."""
    work, span = sum(b.work for b in balances), sum(b.span for b in balances)
    worst = max(balances, key=lambda b: b.span - b.work / threads)
    return {
        "balance": work / threads / span if span else 1.0,
        "projected_ms": 1e3 * span,
        "lost_ms": 1e3 * (span - work / threads),
        "serial_ms": 1e3 * sum(b.serial for b in balances),
        "loops": sum(b.loops for b in balances),
        "pieces": worst.pieces,
    }
