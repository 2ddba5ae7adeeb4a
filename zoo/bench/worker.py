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
from pathlib import Path
from typing import Any

from zoo.bench import sides
from zoo.bench.workloads import WORKLOADS, random_images

ZOO, TORCH_TUNED, TORCH_DEFAULT = "zoo", "torch tuned", "torch default"


@dataclass(frozen=True)
class Job:
    side: str
    workload: str
    precision: str
    batch_size: int
    threads: int


class Runner:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._workload = workload = WORKLOADS[job.workload]
        self._library = import_module("zoo.engine") if job.side == ZOO else sides.substitute_torch()
        self._library.set_num_threads(job.threads)
        self._library.manual_seed(0)
        model = workload.build_model()
        self._images = random_images(self._library, job.batch_size, workload.image_shape)
        if job.side == ZOO:
            self._step = sides.zoo_step(model, job.precision)
        else:
            self._step = sides.torch_step(model, job.precision, tuned=job.side == TORCH_TUNED)
        if job.side == TORCH_DEFAULT:
            self._images = self._images.contiguous()

    def steps(self, seconds: float) -> list[float]:
        """Run steps for about `seconds`, and at least one. Returns each one's time."""
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() + times[-1] / 2 < end:
            labels = self._labels()
            start = time.perf_counter()
            loss = self._step(self._images, labels).item()
            times.append(time.perf_counter() - start)
            if not math.isfinite(loss):
                raise FloatingPointError(f"the loss is {loss}, so the timings would mean nothing")
        return times

    def peak_bytes(self) -> int:
        if sys.platform == "linux":
            # Not ru_maxrss, which starts from the parent's size at the fork.
            status = Path("/proc/self/status").read_bytes()
            return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def flops(self) -> float:
        """A step's operations, as direct algorithms count them. Only zoo can say."""
        kernels = self._step.run.profile(self._images, self._labels(), repeats=1)
        return float(sum(kernel.flops for kernel in kernels))

    def _labels(self) -> Any:
        # New at every step: a memorised batch has denormal gradients, which slow PyTorch down.
        return self._library.randint(0, self._workload.classes, (self._job.batch_size,))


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
