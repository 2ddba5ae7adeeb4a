"""Starting a worker process and talking to it."""

import json
import os
import re
import selectors
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

from zoo.bench.job import TORCH_DEFAULT, TORCH_TUNED, Job
from zoo.errors import ZooError

# Without these, glibc hands PyTorch's activations back to the kernel after every step.
KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**34)}
# A worker is ended at this share of free memory, before the system swaps or ends some other one.
LEAST_FREE_MEMORY = 0.04
SECONDS_A_LOOK = 0.25
LONGEST_CAUSE = 400
SMALLER_BATCH = "Try a smaller --batch-size."


class SideFailed(ZooError):
    """`reason` is short, and completes "The side ..."."""

    def __init__(self, job: Job, reason: str, *, too_large: bool = False) -> None:
        remedy = f" {SMALLER_BATCH}" * too_large
        super().__init__(f"The {job.side} process for {job.name} {reason}.{remedy}")
        self.reason, self.too_large = reason, too_large


class Worker:
    """A running `zoo.bench.worker`. It sleeps between questions, and can load several jobs.

    `tell` does not wait, so several workers can import, build and compile at the same time.
    """

    def __init__(self, job: Job, variables: dict[str, str] | None = None) -> None:
        self._log, pipe = TemporaryFile(), subprocess.PIPE  # noqa: SIM115
        self.process = subprocess.Popen(
            # -P keeps files in the current folder from shadowing modules.
            [sys.executable, "-P", "-m", "zoo.bench.worker"],
            stdin=pipe,
            stdout=pipe,
            stderr=self._log,
            bufsize=0,
            env=environment(job) | (variables or {}),
        )
        self._unanswered, self._unread = 0, b""
        self.load(job)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        with self.process:
            self.process.kill()
        self._log.close()

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def load(self, job: Job) -> None:
        self.job = job
        self.tell("load", asdict(job))

    def tell(self, method: str, *arguments: object) -> None:
        assert self.process.stdin
        self._unanswered += 1
        with suppress(BrokenPipeError):  # Reading the answer finds out how it died.
            self.process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")

    def ask(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        """Call a method of its `Runner`. The `timeout` starts once it has done all else."""
        self.wait()
        self.tell(method, *arguments)
        return self.wait(timeout)

    def wait(self, timeout: float | None = None) -> Any:
        """The last answer. Past `timeout`, or when memory runs out, the process is killed."""
        assert self.process.stdout
        start = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self.process.stdout, selectors.EVENT_READ)
            while self._unread.count(b"\n") < self._unanswered:
                if selector.select(min(SECONDS_A_LOOK, timeout or SECONDS_A_LOOK)):
                    if not (chunk := self.process.stdout.read(1 << 16)):
                        raise self._fate()
                    self._unread += chunk
                elif timeout is not None and time.monotonic() - start > timeout:
                    raise self._stop("was too slow to wait for")
                elif (memory := machine_memory()) and memory[0] < LEAST_FREE_MEMORY * memory[1]:
                    raise self._stop("ran out of memory")
        answers, self._unanswered, self._unread = self._unread.splitlines(), 0, b""
        return json.loads(answers[-1]) if answers else None

    def _stop(self, reason: str) -> SideFailed:
        self.process.kill()
        self.process.wait()
        return SideFailed(self.job, reason, too_large=True)

    def _fate(self) -> SideFailed:
        status = self.process.wait()
        if status == -signal.SIGKILL:
            reason = "was killed, most likely for lack of memory"
        elif status < 0:
            reason = f"was stopped by a signal: {signal.strsignal(-status)}"
        else:
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")
            # An exception starts at the first line after its traceback that is not indented.
            found = re.search(r"^\S.*", log.rpartition("recent call last):")[2], re.M | re.S)
            cause = textwrap.shorten(found[0], LONGEST_CAUSE) if found else f"exit status {status}"
            reason = f"failed: {cause.removeprefix('zoo.errors.ZooError: ').rstrip('.')}"
        return SideFailed(self.job, reason, too_large="memory" in reason.lower())


def machine_memory() -> tuple[int, int] | None:
    """The available and the total bytes, on Linux."""
    if sys.platform != "linux":
        return None
    sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    return 1024 * int(sizes["MemAvailable"]), 1024 * int(sizes["MemTotal"])


def environment(job: Job) -> dict[str, str]:
    variables = os.environ | {"ZOO_THREADS": str(job.threads), "OMP_NUM_THREADS": str(job.threads)}
    if job.group and job.group["init_method"].startswith("file:") and sys.platform == "linux":
        variables["GLOO_SOCKET_IFNAME"] = "lo"  # One machine's ranks open no port to others.
    if job.side == TORCH_TUNED:
        return variables | KEEP_HEAP
    if job.side == TORCH_DEFAULT:
        return {name: value for name, value in variables.items() if name not in KEEP_HEAP}
    return variables
