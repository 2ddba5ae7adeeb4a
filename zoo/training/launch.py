"""Running a command as several ranks: starting them, or being one."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from zoo.engine import distributed as dist
from zoo.engine.cuda import CudaError, OutOfMemoryError, runtime
from zoo.errors import ZooError, out_of_memory

in_job = dist.is_launched


class _Terminated(BaseException):
    """SIGTERM came outside the training loop, which has a handler of its own."""


@contextmanager
def job(
    workers: int | None = None,
    gpus: int | None = None,
    device: str = "cpu",
    timeout: float = dist.DEFAULT_TIMEOUT,
) -> Iterator[None]:
    """Run the block on every rank. Only rank 0 prints, and an error on any rank ends them all.

    If ranks are asked for and no launcher has started them, this process runs `zoo` with its own
    arguments once for each, and exits with their status.
    """
    ranks = workers or gpus
    if not in_job() and (ranks or 1) == 1:
        yield
        return
    on_gpus = bool(gpus) or device == "cuda"
    try:
        if ranks and not in_job():
            sys.exit(_start(ranks, on_gpus, timeout))
        with _as_rank():
            dist.init_process_group("nccl" if on_gpus else "mpi", timeout=timeout)
            _check_size("--gpus" if gpus else "--workers", ranks)
            with _silent_unless_first():
                yield
            dist.barrier()
    except dist.DistributedError as error:
        raise ZooError(str(error)) from error


@contextmanager
def preparing() -> Iterator[None]:
    """For what precedes `job`. A rank that fails here still joins, or the rest would wait on it."""
    try:
        yield
    except Exception:
        if not in_job():
            raise
        with _as_rank():
            with suppress(dist.DistributedError):
                dist.init_process_group()
            raise


def _start(ranks: int, on_gpus: bool, timeout: float) -> int:
    if on_gpus and (found := runtime.count_devices()) < ranks:
        raise ZooError(
            f"--gpus {ranks} needs {ranks} GPUs, and this machine shows {found}. Use --gpus "
            f"{found}, or start the ranks on several machines with mpiexec or srun."
        )
    # -P: as with the `zoo` command, a file in the current folder must not shadow a module.
    main = ["-m", "zoo"] if sys.argv[0].endswith("__main__.py") else ["-P", "-m", "zoo"]
    command = [sys.executable, *main, *sys.argv[1:]]
    # NumPy would start a spinning thread for each core, in each rank.
    return dist.launch(command, ranks, env={"OPENBLAS_NUM_THREADS": "1"}, timeout=timeout)


def _check_size(option: str, asked: int | None) -> None:
    """The option may count the whole job's ranks, or those of each machine."""
    size = dist.get_world_size()
    if asked not in (None, size) and set(Counter(dist.get_machines()).values()) != {asked}:
        raise ZooError(
            f"The launcher started {size} ranks, but the command says {option} {asked}. "
            f"Leave {option} out, or make the two agree."
        )


@contextmanager
def _as_rank() -> Iterator[None]:
    """Errors that the command would show without a traceback are shown so here too."""

    def terminate(*_: object) -> None:
        raise _Terminated

    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except (ZooError, dist.DistributedError, CudaError, OutOfMemoryError) as error:
        dist.abort(f"Error: {error}")
    except MemoryError as error:
        dist.abort(f"Error: {out_of_memory(error)}")
    except KeyboardInterrupt:
        dist.abort("", 128 + signal.SIGINT)
    except _Terminated:
        dist.abort("Stopped by SIGTERM.", 128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _silent_unless_first() -> Iterator[None]:
    with ExitStack() as stack:
        if dist.get_rank() > 0:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        yield
