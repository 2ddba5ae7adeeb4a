"""Collectives on host memory, over MPI. Importing this module starts MPI.

Only non-blocking calls are used. The blocking ones spin, which starves other ranks on a busy
machine, and cannot time out.
"""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from zoo.engine.distributed.faults import Watch
from zoo.engine.distributed.transport import TRAFFIC, Collective, ReduceOp
from zoo.engine.memory import View
from zoo.engine.tensors import Tensor

T = TypeVar("T")
Array = NDArray[Any]

_OPS: dict[ReduceOp, tuple[MPI.Op, np.ufunc]] = {
    ReduceOp.SUM: (MPI.SUM, np.add),
    ReduceOp.PRODUCT: (MPI.PROD, np.multiply),
    ReduceOp.MIN: (MPI.MIN, np.minimum),
    ReduceOp.MAX: (MPI.MAX, np.maximum),
}
_EAGER_BYTES = 32 << 10  # Up to here, a message needs few polls.
_SPIN_SECONDS = 200e-6
_IDLE_POLL_SECONDS = 15e-6


class Mpi:
    """Jobs run in the order that they are given, which must be the same on every rank.

    The methods that take arrays block, and belong inside a job.
    """

    def __init__(self, comm: MPI.Intracomm, watch: Watch) -> None:
        self._comm, self.watch = comm, watch
        self.rank, self.size = comm.rank, comm.size
        self.jobs_begun = 0
        self._is_world = comm == MPI.COMM_WORLD
        self._queue: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._queue = queue.SimpleQueue()
        self._latest: Future[Any] | None = None
        threading.Thread(target=self._serve, name="communication", daemon=True).start()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Give `job` to the communication thread: MPI makes no progress unless it is called."""
        self._latest = Future()
        self._queue.put((self._latest, job))
        return self._latest

    def result(self, future: Future[T]) -> T:
        return _timed(future.result)

    def call(self, job: Callable[[], T]) -> T:
        """Run `job` after those submitted, on this thread, which spares two wake-ups."""
        self.drain()
        self.jobs_begun += 1
        return _timed(job)

    def drain(self) -> None:
        if self._latest:
            self.result(self._latest)
            self._latest = None

    def _serve(self) -> None:
        for future, job in iter(self._queue.get, None):
            self.jobs_begun += 1
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def split(self, ranks: Sequence[int]) -> "Mpi | None":
        """The same for some of the ranks, renumbered in that order; None on the others."""
        self.call(self.barrier)
        if self.rank not in ranks:
            self._comm.Split(MPI.UNDEFINED)
            return None
        return Mpi(MPI.Intracomm(self._comm.Split(0, ranks.index(self.rank))), self.watch)

    def close(self) -> None:
        self.drain()
        self._queue.put(None)
        if self._is_world:
            self.watch.leave(self.jobs_begun)
        else:
            self._comm.Free()

    def start(self, collective: Collective, views: Sequence[View]) -> Callable[[], object]:
        return partial(self.result, self.submit(self._job(collective, views)))

    def run(self, collective: Collective, views: Sequence[View]) -> None:
        self.call(self._job(collective, views))

    def _job(self, collective: Collective, views: Sequence[View]) -> Callable[[], None]:
        arrays = [Tensor.of(view).numpy().reshape(-1) for view in views]

        def job() -> None:
            sent = self.perform(collective, *arrays)
            TRAFFIC.bytes_sent += sent

        return job

    def perform(self, collective: Collective, array: Array, *others: Array) -> int:
        """Returns the bytes that this rank has sent."""
        kind, op, root = collective
        if kind == "all_gather":
            *used, whole = others
            array = array[: used[0].item()] if used else array
            self._gather_rows(array, whole.reshape(self.size, -1), is_ragged=bool(used))
        elif kind == "broadcast":
            self._transfer(array.nbytes, self._comm.Ibcast, _bytes(array), root)
        elif kind == "all_reduce" or array.itemsize == 2:
            self.all_reduce(array, op)
        else:
            buffers = (MPI.IN_PLACE, array) if self.rank == root else (array, None)
            self._transfer(array.nbytes, self._comm.Ireduce, *buffers, _OPS[op][0], root)
        return collective.bytes_sent(array.nbytes, self.rank, self.size)

    def barrier(self) -> None:
        self.wait(self._comm.Ibarrier().Test)

    def all_reduce(self, array: Array, op: ReduceOp = ReduceOp.SUM) -> None:
        if array.itemsize != 2:
            self._transfer(array.nbytes, self._comm.Iallreduce, MPI.IN_PLACE, array, _OPS[op][0])
            return
        # MPI has no 16-bit floats. Each rank reduces one slice, in float32, and shares the result.
        edges = np.arange(self.size + 1) * array.size // self.size
        slices = _bytes(array), (2 * np.diff(edges)).tolist()
        mine = array[edges[self.rank] : edges[self.rank + 1]]
        terms = np.empty((self.size, mine.size), array.dtype)
        received = _bytes(terms), [mine.nbytes] * self.size
        self._transfer(array.nbytes, self._comm.Ialltoallv, slices, received)
        total = terms[0].astype(np.float32)
        with np.errstate(all="ignore"):  # An overflow is the loss scaler's to find.
            for term in terms[1:]:
                _OPS[op][1](total, term.astype(np.float32), out=total)
            mine[:] = total
        self._transfer(array.nbytes, self._comm.Iallgatherv, MPI.IN_PLACE, slices)

    def _gather_rows(self, row: Array, rows: Array, is_ragged: bool) -> None:
        lengths = self._lengths(row.nbytes) if is_ragged else [row.nbytes] * self.size
        if is_ragged:
            rows.fill(0)
        starts = [rank * rows[0].nbytes for rank in range(self.size)]
        whole = _bytes(rows), lengths, starts, MPI.BYTE
        self._transfer(sum(lengths), self._comm.Iallgatherv, (_bytes(row), MPI.BYTE), whole)

    def _lengths(self, length: int) -> list[int]:
        lengths = np.empty(self.size, np.int64)
        self.wait(self._comm.Iallgather(np.array([length], np.int64), lengths).Test)
        return list(map(int, lengths))

    def gather_bytes(self, data: bytes, root: int | None = None) -> list[Array]:
        """Each rank's data: on every rank, or on `root` alone."""
        lengths = self._lengths(len(data))
        is_receiver = root in (None, self.rank)
        whole = np.empty(sum(lengths) if is_receiver else 0, np.uint8)
        buffers = np.frombuffer(data, np.uint8), (whole, lengths) if is_receiver else None
        if root is None:
            self._transfer(sum(lengths), self._comm.Iallgatherv, *buffers)
        else:
            self._transfer(sum(lengths), self._comm.Igatherv, *buffers, root)
        return np.split(whole, np.cumsum(lengths)[:-1]) if is_receiver else []

    def _transfer(self, nbytes: int, begin: Callable[..., MPI.Request], *arguments: Any) -> None:
        """`nbytes` must be the same on every rank."""
        if nbytes <= _EAGER_BYTES:
            self.wait(begin(*arguments).Test)
            return
        # A large message moves only while both ends poll, so first sleep until all have come.
        self.barrier()
        self.wait(begin(*arguments).Test, is_large=True)

    def wait(self, is_done: Callable[[], bool], is_large: bool = False) -> None:
        """Poll: without pause at first, and then sleeping for a small part of the time spent.

        Yielding the core instead of sleeping took up to twice as long on a busy machine.
        """
        waited = idle = 0.0
        before = polled = time.monotonic()
        while not is_done():
            now = time.monotonic()
            # A long gap means that this process was suspended, which is no other rank's fault.
            waited += min(now - before, 1.0)
            has_moved_data = is_large and now - polled > _IDLE_POLL_SECONDS
            idle = 0.0 if has_moved_data else idle + now - before
            if idle > _SPIN_SECONDS:
                time.sleep(min(idle / 32, 0.001 if waited < 1 or is_large else 0.01))
            self.watch.check(waited, self.jobs_begun if self._is_world else None)
            before, polled = now, time.monotonic()


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _timed(wait: Callable[[], T]) -> T:
    start = time.perf_counter()
    try:
        return wait()
    finally:
        TRAFFIC.seconds_waiting += time.perf_counter() - start
