"""The process that runs one side of a benchmark: `python -m zoo.bench.worker JOB`.

JOB is a `Job` as JSON. The process answers once when it is ready, and then once for each line on
standard input, which holds a method of `Runner` and its arguments. Answers are lines of JSON.
"""

import json
import math
import os
import resource
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from zoo.bench import sides
from zoo.bench.workloads import WORKLOADS

ZOO, TORCH_TUNED, TORCH_DEFAULT = "zoo", "torch tuned", "torch default"
TORCH_COMPILED = "torch compiled"
# A GPU is waited for only this often, as in training: waiting at every step would leave it idle.
GPU_STEPS_A_WAIT = 10


@dataclass(frozen=True)
class Job:
    side: str
    workload: str
    precision: str
    batch_size: int
    threads: int
    device: str = "cpu"
    # For a PyTorch worker among others: the arguments of its `init_process_group`.
    group: dict[str, Any] | None = None


class Runner:
    def __init__(self, job: Job, **sharing: Any) -> None:
        self._job, workload = job, WORKLOADS[job.workload]
        library = import_module("zoo.engine") if job.side == ZOO else sides.substitute_torch()
        self._library = library
        library.set_num_threads(job.threads)
        if ":" in job.device:
            library.cuda.set_device(int(job.device[5:]))
        if job.group:
            library.distributed.init_process_group(**job.group)
        library.manual_seed(0)
        model = workload.build_model().to(job.device)
        library.manual_seed(1 + (library.distributed.get_rank() if job.group or sharing else 0))
        self._batches = workload.batches(library, job.batch_size, job.device)
        if job.side == ZOO:
            self._step: Any = sides.zoo_step(workload.task, model, job.precision, **sharing)
            return
        tuned, compiled = job.side != TORCH_DEFAULT, job.side == TORCH_COMPILED
        self._step = sides.torch_step(
            workload.task, model, job.precision, tuned=tuned, compiled=compiled
        )

    def steps(self, seconds: float) -> list[float]:
        """Run steps for about `seconds`, and at least one. Returns each one's time."""
        count = 1 if self._job.device == "cpu" else GPU_STEPS_A_WAIT
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() + times[-1] * count / 2 < end:
            times += [self.mean_step(count)] * count
        return times

    def mean_step(self, count: int) -> float:
        """Run `count` steps, and return the time of one."""
        batches = list(islice(self._batches, min(count, GPU_STEPS_A_WAIT)))
        if self._job.side == TORCH_DEFAULT:
            batches = [tuple(tensor.contiguous() for tensor in batch) for batch in batches]
        start = time.perf_counter()
        for batch in islice(cycle(batches), count):
            result = self._step(*batch)
        if not math.isfinite(loss := result.item()):
            raise FloatingPointError(f"the loss is {loss}, so the timings would mean nothing")
        return (time.perf_counter() - start) / count

    def peak_bytes(self) -> int:
        if self._job.device != "cpu":
            return int(self._library.cuda.max_memory_allocated())
        if sys.platform == "linux":
            # Not ru_maxrss, which starts from the parent's size at the fork.
            status = Path("/proc/self/status").read_bytes()
            return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def profile(self, repeats: int = 1) -> list[Any]:
        """The step's kernels. Only zoo can say."""
        return list(self._step.profile(*next(self._batches), repeats=repeats))

    def flops(self) -> float:
        """A step's operations, as direct algorithms count them."""
        return float(sum(kernel.flops for kernel in self.profile()))


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What libraries print is no answer.
        runner = Runner(Job(**json.loads(sys.argv[1])))
        print(json.dumps("ready"), file=answers, flush=True)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(runner, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
