"""One rank's trouble ends the job, with its name, and leaves no process behind."""

import os
import signal
import sys

import pytest
from jobs import as_ranks, needs_mpi, needs_proc, program, run, started

from zoo.engine.distributed.launcher import find_mpiexec

pytestmark = [needs_mpi, needs_proc]


def faulty(fault, timeout=100, ranks=2):
    """Under plain mpiexec, as on a cluster."""
    return run([find_mpiexec(), "-n", ranks, sys.executable, program("faulty"), fault, timeout])


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [
        ("raises", 100, ") failed."),
        ("is killed", 100, ") was killed"),
        ("exits", 100, ") ended while the others still needed it"),
        ("hangs", 1, ") hung or could not be reached"),
    ],
)
def test_the_rank_at_fault_is_named(fault, timeout, message):
    job = faulty(fault, timeout)
    assert job.returncode != 0
    assert job.err.count(message) == 1
    assert "rank 1 (" in job.err and "rank 0" not in job.err


def test_a_frozen_rank_is_named_once_and_killed():
    job = faulty("is frozen", 1, ranks=3)
    assert job.returncode != 0
    assert job.err.count("rank 1 (") == 1
    assert "rank 0" not in job.err and "rank 2" not in job.err


def test_a_rank_that_never_joins_ends_the_job():
    job = faulty("never joins")
    assert job.returncode != 0
    assert "some rank did not join the job" in job.err
    job = run(as_ranks(2, "faulty", "never joins", 1))
    assert job.returncode != 0
    assert "before rank 1 had joined" in job.err


def test_an_error_on_every_rank_is_shown_once():
    job = faulty("all raise")
    assert job.returncode != 0
    assert job.err.count("ValueError: a mistake") == 1


def test_a_download_may_take_longer_than_the_timeout():
    job = faulty("is slow to download", 3)
    assert job.returncode == 0, job.err


def test_ranks_die_with_their_launcher():
    with started(as_ranks(2, "faulty", "waits", 300)) as job:
        assert job.stdout.readline().startswith("joined")
        os.kill(job.pid, signal.SIGKILL)
        job.finish()
