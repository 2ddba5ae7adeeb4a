"""Timing one side's steps."""

import math
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from zoo.bench.job import Job

# Waiting for a GPU leaves it idle for a moment, so it is done seldom, as in training.
GPU_STEPS_A_WAIT, GPU_SECONDS_A_WAIT = 5, 0.05
DIFFERENT_BATCHES = 10


def _let_threads_fall_asleep() -> None:
    """A pool's threads spin for a while after their work, and would slow the next side's round."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


class Runner:
    """A side gives the `step`, its `batches`, and the `library` that has its GPU."""

    step: Any
    batches: Iterator[tuple[Any, ...]]
    library: Any

    def __init__(self, job: Job) -> None:
        self.job = job
        self._steps_a_wait = 1 if job.device == "cpu" else GPU_STEPS_A_WAIT

    def steps(self, seconds: float) -> list[float]:
        """Run steps for about `seconds`, and at least one. Returns each one's time."""
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() + times[-1] * self._steps_a_wait / 2 < end:
            times += [self.mean_step(self._steps_a_wait)] * self._steps_a_wait
            if self.job.device != "cpu":
                self._steps_a_wait = max(GPU_STEPS_A_WAIT, round(GPU_SECONDS_A_WAIT / times[-1]))
        _let_threads_fall_asleep()
        return times

    def mean_step(self, count: int) -> float:
        """Run `count` steps, and return the time of one."""
        batches = list(islice(self.batches, min(count, DIFFERENT_BATCHES)))
        self._wait()
        with self.modes():
            start = time.perf_counter()
            for batch in islice(cycle(batches), count):
                result = self.step(*batch)
            self._wait()
            seconds = time.perf_counter() - start
        if not self.job.workload.inference and not math.isfinite(loss := result.item()):
            raise FloatingPointError(f"the loss is {loss}, so the timings would mean nothing")
        return seconds / count

    def modes(self) -> AbstractContextManager[None]:
        """What a program would enter once for all its steps, and so is not timed."""
        return nullcontext()

    def _wait(self) -> None:
        if self.job.device != "cpu":
            self.library.cuda.synchronize()

    def end_warm_up(self) -> None:
        """On a GPU, forget the memory that went on trying kernels."""
        if self.job.device != "cpu":
            self.library.cuda.reset_peak_memory_stats()

    def peak_bytes(self) -> int:
        if self.job.device != "cpu":
            return int(self.library.cuda.max_memory_allocated())
        if sys.platform == "linux":
            # Not ru_maxrss, which starts from the parent's size at the fork.
            status = Path("/proc/self/status").read_bytes()
            return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def _build(self) -> Any:
        """The model on its device. Also sets `batches`."""
        job, library = self.job, self.library
        library.set_num_threads(job.threads)
        if ":" in job.device:
            library.cuda.set_device(int(job.device[5:]))
        library.manual_seed(0)
        model = job.workload.build_model().to(job.device)
        library.manual_seed(1 + self._rank())
        self.batches = job.workload.batches(library, job.device)
        return model

    def _rank(self) -> int:
        return 0
