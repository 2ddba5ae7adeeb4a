"""A time limit on starting MPI, which waits for every rank, and holds the GIL as it does."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_GUARD = """
import os, select, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
if not select.select([0], [], [], float(sys.argv[1]))[0]:
    os.write(2, sys.argv[2].encode())
    os.kill(os.getppid(), signal.SIGKILL)
"""
# So that `launch`, which can tell which rank is missing, speaks first.
_GRACE_SECONDS = 2


@contextmanager
def joining_within(seconds: float) -> Iterator[None]:
    """Another process kills this one if the block takes too long. Its launcher ends the rest."""
    message = (
        f"Error: some rank did not join the job within {seconds:g} s, so it has been stopped. "
        "Look above for an error of that rank's, and check that every machine runs this command.\n"
    )
    limit = str(min(seconds + _GRACE_SECONDS, 1e9))
    command = [sys.executable, "-I", "-S", "-c", _GUARD, limit, message]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        yield
