"""Running a function in a child process that may crash, spin or take all the memory."""

import multiprocessing
import resource
import sys
import traceback
from pathlib import Path

import pytest
from zoo_command import run

MEMORY = 2 * 2**30
CPU_SECONDS = 20
PATIENCE = 30  # How much longer the clock may run, for a child that waits on a busy machine.


class ChildFailed(AssertionError):
    pass


def in_child(function, *arguments, memory=MEMORY, cpu_seconds=CPU_SECONDS):
    """The function's result. It may map `memory` more bytes than this process has."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")

    def confined():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, [mapped + memory] * 2)
        resource.setrlimit(resource.RLIMIT_CPU, [cpu_seconds] * 2)
        sys.modules["zoo.engine"].set_num_threads(1)  # Each thread maps memory of its own.
        try:
            sender.send((True, function(*arguments)))
        except BaseException:
            sender.send((False, traceback.format_exc()))

    import zoo.engine  # noqa: F401  # Once, rather than in every child.

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=confined)
    child.start()
    sender.close()
    try:
        has_ended = receiver.poll(PATIENCE * cpu_seconds)
        finished, result = receiver.recv() if has_ended else (False, "it hung")
    except EOFError:
        child.join()
        finished, result = False, f"it died with status {child.exitcode}"
    finally:
        child.kill()
        child.join()
        receiver.close()
    if not finished:
        raise ChildFailed(result)
    return result


def refusal(*arguments):
    """The message of a command that must be refused within the caps."""
    result = in_child(run, *arguments)
    assert result.status == 1, result
    return result.err
