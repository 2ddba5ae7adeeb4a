"""Ending the whole job, with one message that names the rank at fault.

A rank that fails, or has waited too long, calls the roll: it tells every rank its state, and
each rank that is waiting in a collective does the same. A hung rank is one that stays silent.
"""

import faulthandler
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NoReturn

import numpy as np
from mpi4py import MPI

ROLL_CALL_SECONDS = 3.0
# Time for a collective that others have already left to end here too, before this rank answers.
PATIENCE_SECONDS = 0.5


class State(IntEnum):
    WAITING = 0
    FAILED = 1
    LEFT = 2


class Sentinel:
    """A shell that outlives this rank for long enough to say that it was killed.

    MPICH's mpiexec would give only a process number. It ends the job when a rank's PMI socket
    closes, which the shell holds open until it has spoken; the other ranks' shells die with them.
    """

    def __init__(self, name: str) -> None:
        self._shell = None
        if "PMI_FD" in os.environ:
            message = (
                f"Error: {name} was killed, or crashed, so the job has been stopped. "
                "If nobody killed it, look for a lack of memory in the system's log."
            )
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", 'trap "" INT; read line || echo "$NOTICE" >&2'],
                stdin=subprocess.PIPE,
                pass_fds=[int(os.environ["PMI_FD"])],
                env={"NOTICE": message},
            )

    def dismiss(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            shell.kill()
            shell.communicate()


class Watch:
    def __init__(self, machines: Sequence[str], timeout: float, sentinel: Sentinel) -> None:
        self.timeout = timeout
        self._comm = MPI.COMM_WORLD.Dup()
        self._rank, self._size = self._comm.rank, self._comm.size
        self._machines, self._sentinel = machines, sentinel
        self._answers: dict[int, State] = {}
        self._left_after: int | None = None  # How many jobs the rank before this one ran in all.
        self._sends: list[MPI.Request] = []
        self._listening, self._ending = threading.Lock(), threading.Lock()

    def check(self, waited: float, job: int | None) -> None:
        """Called over and over while this rank waits in its `job`th exchange with all others."""
        if waited < PATIENCE_SECONDS:
            return
        self._listen()
        if job is not None and self._left_after is not None and job > self._left_after:
            leaver = self._names([(self._rank - 1) % self._size])
            self._end(State.LEFT, f"Error: {leaver} ended while the others still needed it.")
        if self._answers or waited > self.timeout:
            self._end(State.WAITING)

    def fail(self, message: str, status: int) -> NoReturn:
        self._end(State.FAILED, message, status)

    def leave(self, jobs: int) -> None:
        """Wait until every rank has ended, however long it works alone before that."""
        self._send([(self._rank + 1) % self._size], -1, jobs)
        everyone = self._comm.Ibarrier()
        while self._left_after is None or not everyone.Test():
            self._listen()
            if self._answers:
                self._end(State.WAITING)
            time.sleep(0.002)
        MPI.Request.Waitall(self._sends)
        self._sentinel.dismiss()

    def _send(self, ranks: Iterable[int], state: int, jobs: int = 0) -> None:
        notice = np.array([self._rank, state, jobs], np.int64)
        self._sends += [self._comm.Isend(notice, rank) for rank in ranks]

    def _listen(self) -> None:
        notice, status = np.empty(3, np.int64), MPI.Status()
        with self._listening:
            while self._comm.Iprobe(status=status):
                # From any source, MPICH 5.0 over UCX would never deliver another machine's notice.
                self._comm.Recv(notice, status.source, status.tag)
                rank, state, jobs = notice.tolist()
                if state < 0:
                    self._left_after = jobs
                else:
                    self._answers[rank] = State(state)

    def _end(self, state: State, message: str = "", status: int = 1) -> NoReturn:
        self._ending.acquire()  # A second thread stays here.
        try:
            self._sentinel.dismiss()
            answers = self._call_roll(state)
            # The gravest news is told, by the lowest rank that has it.
            speaker = min(answers, key=lambda r: (answers[r] != State.FAILED, -answers[r], r))
            if speaker == self._rank:
                self._report(self._explain(answers, message))
            else:
                time.sleep(2 * ROLL_CALL_SECONDS)
        finally:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a report of its own.
            # Abort waits for the launcher, which may be out of reach. This timer needs no GIL.
            faulthandler.dump_traceback_later(ROLL_CALL_SECONDS, exit=True, file=2)
            MPI.COMM_WORLD.Abort(status)

    def _call_roll(self, state: State) -> dict[int, State]:
        deadline = time.monotonic() + ROLL_CALL_SECONDS
        with suppress(MPI.Exception):  # A rank that is gone gives no answer.
            self._send([rank for rank in range(self._size) if rank != self._rank], state)
            while len(self._answers) < self._size - 1 and time.monotonic() < deadline:
                self._listen()
                time.sleep(0.005)
        return {**self._answers, self._rank: state}

    def _explain(self, answers: dict[int, State], message: str) -> str:
        failed = [rank for rank, state in sorted(answers.items()) if state is State.FAILED]
        if len(failed) == self._size or (failed and not message):
            return message
        if failed:
            return f"{message}\nThe job has been stopped, because {self._names(failed)} failed."
        if message:
            return message
        silent = [rank for rank in range(self._size) if rank not in answers]
        cause = (
            f"{self._names(silent)} hung or could not be reached"
            if silent
            else "every rank was waiting for another: they did not call the same collectives"
        )
        return (
            f"Error: {cause}, so the job has been stopped after {self.timeout:g} s of waiting. "
            "If a rank may need longer, raise the timeout (distributed.timeout in a recipe)."
        )

    def _names(self, ranks: Sequence[int]) -> str:
        names = [f"rank {rank} (on {self._machines[rank]})" for rank in ranks[:8]]
        return ", ".join(names) + (f" and {len(ranks) - 8} more" if len(ranks) > 8 else "")

    @staticmethod
    def _report(text: str) -> None:
        sys.stdout.flush()
        if text:
            os.write(2, f"{text}\n".encode(errors="backslashreplace"))
            time.sleep(0.1)  # A launcher that carries the output must not be ended first.
