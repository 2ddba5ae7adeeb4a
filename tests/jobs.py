"""Running real ranks, and making sure that none is left."""

import importlib.util
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

needs_mpi = pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="needs the mpi extra")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


class Job(subprocess.Popen):
    """A command whose descendants can be found, wherever they have put themselves."""

    def __init__(self, command, env=None, **options):
        self._mark = uuid.uuid4().hex
        env = {**os.environ, "ZOO_TEST_JOB": self._mark, **(env or {})}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        super().__init__(list(map(str, command)), env=env, **pipes, **options)

    def processes(self):
        """The environment of each that is alive, by process number."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if self._mark in (text := path.read_text(errors="replace")):
                    found[int(path.parent.name)] = text.split("\0")
        return found

    def rank(self, number):
        names = {f"PMI_RANK={number}", f"OMPI_COMM_WORLD_RANK={number}"}
        return min(pid for pid, env in self.processes().items() if names & {*env})

    def finish(self):
        self.out, self.err = self.communicate(timeout=300)
        wait_until(lambda: not self.processes(), seconds=20)
        return self


@contextmanager
def started(command, **options):
    job = Job(command, **options)
    try:
        yield job
    finally:
        for pid in job.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, 9)


def run(command, **options):
    with started(command, **options) as job:
        return job.finish()


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def program(name):
    return Path(__file__).parent / "distributed" / "programs" / f"{name}.py"


def as_ranks(ranks, name, *arguments):
    return [sys.executable, "-m", "zoo.engine.distributed", "-n", ranks, program(name), *arguments]
