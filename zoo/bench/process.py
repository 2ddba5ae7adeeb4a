"""Starting a worker process and talking to it."""

import json
import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from tempfile import TemporaryFile
from typing import IO, Any

from zoo.bench.worker import TORCH_DEFAULT, TORCH_TUNED, Job
from zoo.errors import ZooError

# Without these, glibc hands PyTorch's activations back to the kernel after every step.
KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**34)}


class Worker:
    """A running `zoo.bench.worker`. It sleeps between questions."""

    def __init__(self, job: Job, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self.job, self.process = job, process
        self._questions, self._answers, self._log = process.stdin, process.stdout, log
        self._answer(timeout=None)

    def ask(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        """Call a method of its `Runner`. Past `timeout`, kill it and raise TimeoutError."""
        with suppress(BrokenPipeError):  # Reading the answer finds out how it died.
            self._questions.write(json.dumps([method, *arguments]).encode() + b"\n")
        return self._answer(timeout)

    def _answer(self, timeout: float | None) -> Any:
        with selectors.DefaultSelector() as selector:
            selector.register(self._answers, selectors.EVENT_READ)
            if not selector.select(timeout):
                self.process.kill()
                self.process.wait()
                raise TimeoutError
        if line := self._answers.readline():
            return json.loads(line)
        raise ZooError(f"The {self.job.side} process for {self.job.workload} {self._fate()}")

    def _fate(self) -> str:
        status = self.process.wait()
        if status == -signal.SIGKILL:
            return "was killed, most likely for lack of memory. Try a smaller --batch-size."
        if status < 0:
            return f"was stopped by a signal: {signal.strsignal(-status)}."
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"exit status {status}"
        return f"failed: {cause}" + ("\nTry a smaller --batch-size." * ("memory" in cause.lower()))


@contextmanager
def start_worker(job: Job) -> Iterator[Worker]:
    """Yield a worker once it has built its model, and end it afterwards."""
    # -P keeps files in the current folder from shadowing modules.
    command = [sys.executable, "-P", "-m", "zoo.bench.worker", json.dumps(asdict(job))]
    pipe = subprocess.PIPE
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, env=environment(job)
        ) as process,
    ):
        try:
            yield Worker(job, process, log)
        finally:
            process.kill()


def environment(job: Job) -> dict[str, str]:
    variables = os.environ | {"ZOO_THREADS": str(job.threads), "OMP_NUM_THREADS": str(job.threads)}
    if job.group and job.group["init_method"].startswith("file:") and sys.platform == "linux":
        variables["GLOO_SOCKET_IFNAME"] = "lo"  # One machine's ranks open no port to others.
    if job.side == TORCH_TUNED:
        return variables | KEEP_HEAP
    if job.side == TORCH_DEFAULT:
        return {name: value for name, value in variables.items() if name not in KEEP_HEAP}
    return variables
