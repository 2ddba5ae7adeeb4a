"""Starting this machine's ranks, through the mpiexec of the MPI library in use.

Each rank connects back to the launcher. That hands it the launcher's own standard streams, so
that a terminal stays one; lets signals reach it whatever this mpiexec would do with them; and
tells it when the launcher has died.
"""

import importlib.util
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from types import FrameType

from zoo.engine.distributed.environment import DEFAULT_TIMEOUT, SIZE_VARIABLES, DistributedError

_ADDRESS = "ZOO_LAUNCHER_SOCKET"
_STREAMS = (0, 1, 2)
# What a job of one rank around the launcher has left in the environment.
_OUTER_JOB = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", *SIZE_VARIABLES)
_MPICH_NOTICE = b"\n" + b"=" * 83 + b"\n=   BAD TERMINATION"
NO_MPI = (
    "Several workers need MPI. Run `pip install mpi4py mpich`; on a cluster, load its MPI "
    "module and install mpi4py alone."
)


def find_mpiexec() -> str:
    """The one beside this Python comes first, as mpi4py prefers the library beside it."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    chosen = os.environ.get("ZOO_MPIEXEC")
    found = shutil.which(chosen or "mpiexec", path=folders)
    if chosen and not found:
        raise DistributedError(f"ZOO_MPIEXEC names {chosen}, which is not a program. Unset it.")
    if not found or not importlib.util.find_spec("mpi4py"):
        raise DistributedError(NO_MPI)
    return found


def launch(
    command: Sequence[str],
    ranks: int,
    *,
    env: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> int:
    """Run `command` as `ranks` processes of this machine, and return the job's exit status.

    Once one of them has called `init_process_group`, the others have `timeout` seconds to do so.
    """
    if ranks < 1:
        raise ValueError(f"launch: needs at least one rank, not {ranks}")
    options = ["-n", str(ranks), "-host", f"localhost:{ranks}", "--bind-to", "none"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_OUTER_JOB)}
    with ExitStack() as stack:
        # Not under TMPDIR, whose path may be too long for a socket's.
        address = f"{stack.enter_context(tempfile.TemporaryDirectory('', 'zoo-', '/tmp'))}/launcher"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen(ranks)
        sys.stdout.flush()
        mpiexec = subprocess.Popen(
            [find_mpiexec(), *options, *command],
            env={**inherited, **(env or {}), _ADDRESS: address},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,  # The terminal's Ctrl-C must not reach it.
        )
        relay = threading.Thread(target=_relay, args=(mpiexec.stdout,), daemon=True)
        relay.start()
        stack.callback(relay.join, 2)
        job = _Job(mpiexec, ranks)
        stack.callback(job.end)
        stack.enter_context(_handling([signal.SIGINT, signal.SIGTERM], job.forward))
        stack.enter_context(_handling([signal.SIGTSTP], job.suspend))
        job.admit(listener, timeout)
        status = mpiexec.wait()
    if job.interrupted_start:
        return 128 + job.interrupted_start
    if status and job.absent:
        print(f"Error: the job ended before {job.absent} had joined it.", file=sys.stderr)
    return 128 - status if status < 0 else status


def _relay(output: BufferedReader) -> None:
    """Pass on what ranks print before they connect, but not MPICH's notice of a rank's death.

    That often gives the wrong process, and the rank has been named already.
    """
    with output:
        notice = b""
        while chunk := output.read1():
            if not notice:
                text, notice, _ = chunk.partition(_MPICH_NOTICE)
                os.write(1, text)


class _Job:
    def __init__(self, mpiexec: subprocess.Popen[bytes], size: int) -> None:
        self._mpiexec, self._size = mpiexec, size
        self._lines: list[socket.socket] = []
        self._pids: dict[int, int] = {}
        self.interrupted_start = 0

    @property
    def absent(self) -> str:
        return ", ".join(f"rank {rank}" for rank in range(self._size) if rank not in self._pids)

    def admit(self, listener: socket.socket, timeout: float) -> None:
        deadline = float("inf")
        while len(self._lines) < self._size and self._mpiexec.poll() is None:
            if select.select([listener], [], [], 0.05)[0]:
                line = listener.accept()[0]
                self._lines.append(line)
                with suppress(OSError, ValueError):  # If it has died, mpiexec will end the job.
                    rank, pid = map(int, line.recv(64).split())
                    socket.send_fds(line, [b"."], _STREAMS)
                    self._pids[rank] = pid
                deadline = min(deadline, time.monotonic() + timeout)
            elif time.monotonic() > deadline:
                raise DistributedError(f"{self.absent} did not join the job within {timeout:g} s.")

    def forward(self, number: int, frame: FrameType | None = None) -> None:
        if self.absent:
            self.interrupted_start = number
            self._mpiexec.terminate()
        else:
            self._signal(number)

    def suspend(self, number: int, frame: FrameType | None) -> None:
        self._signal(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for pid in self._pids.values():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def end(self) -> None:
        if self._mpiexec.poll() is None:
            self._signal(signal.SIGKILL)
            self._mpiexec.terminate()
            self._mpiexec.wait()
        for line in self._lines:
            line.settimeout(2)
            with line, suppress(OSError):
                line.recv(1)  # It closes as the rank dies, which may be after mpiexec has.


@contextmanager
def _handling(
    numbers: Sequence[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def attach() -> None:
    """In a rank: connect to `launch`, if that started it."""
    if not (address := os.environ.pop(_ADDRESS, None)):
        return
    rank = os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"]
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    line.sendall(f"{rank} {os.getpid()}".encode())
    sys.stdout.flush()
    for number, stream in zip(_STREAMS, socket.recv_fds(line, 1, len(_STREAMS))[1], strict=True):
        if number or rank == "0":
            os.dup2(stream, number)
        os.close(stream)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)

    def die_with_launcher() -> None:
        with suppress(OSError):
            line.recv(1)
        shutil.rmtree(Path(address).parent, ignore_errors=True)
        # mpiexec gives each rank a process group, which holds whatever the rank has started.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_launcher, name="lifeline", daemon=True).start()
