"""Collectives on a GPU's memory, over NCCL. They only enqueue, so a CUDA graph can hold them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from zoo.engine.cuda import runtime
from zoo.engine.cuda.errors import CudaError
from zoo.engine.distributed.transport import Collective
from zoo.engine.memory import View

if TYPE_CHECKING:
    from zoo.engine import _cuda
    from zoo.engine.distributed.mpi import Mpi

_WATCH_SECONDS = 0.1


class Nccl:
    def __init__(self, mpi: Mpi) -> None:
        """Connect the GPUs of the ranks of `mpi`."""
        # Or NCCL would connect in the first collective of each kind, which may be in a capture.
        os.environ.setdefault("NCCL_RUNTIME_CONNECT", "0")
        kind = runtime.module().Communicator
        own = kind.make_id() if mpi.rank == 0 else b""
        identity = bytes(mpi.call(lambda: mpi.gather_bytes(own))[0])
        self._communicator: _cuda.Communicator = kind(identity, mpi.rank, mpi.size)
        self._mpi, self._is_closed = mpi, threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="GPU watch", daemon=True)
        self._watcher.start()

    def start(self, collective: Collective, views: Sequence[View]) -> Callable[[], object]:
        (kind, op, root), view, nccl = collective, views[0], self._communicator
        address = _address(view)
        if kind == "all_reduce":
            done = nccl.all_reduce(address, view.size, view.dtype.code, op)
        elif kind == "reduce":
            done = nccl.reduce(address, view.size, view.dtype.code, op, root)
        elif kind == "broadcast":
            done = nccl.broadcast(address, view.byte_extent, root)
        else:  # A graph's sizes are fixed, so the zeros are sent too.
            done = nccl.all_gather(address, _address(views[-1]), view.byte_extent)
        return done.join

    def run(self, collective: Collective, views: Sequence[View]) -> None:
        self.start(collective, views)()

    def _watch(self) -> None:
        """A GPU would wait for a hung rank for ever, and the host with it. So wait here too."""
        try:
            while not self._is_closed.wait(_WATCH_SECONDS):
                self._await_gpu()
        except CudaError as error:
            self._mpi.watch.fail(f"Error: {error}", 1)

    def _await_gpu(self) -> None:
        milestone: _cuda.Milestone = runtime.module().Milestone()

        def is_reached() -> bool:
            self._communicator.check_health()
            return milestone.is_reached()

        self._mpi.wait(is_reached)

    def close(self) -> None:
        self._is_closed.set()
        self._watcher.join()
        self._await_gpu()


def _address(view: View) -> int:
    return view.buffer.address + view.byte_offset
