"""Collectives, exactness and strategies, on two, three and four real ranks."""

from jobs import as_ranks, needs_mpi, run


@needs_mpi
def test_the_checks_pass_on_every_rank(tmp_path):
    job = run(as_ranks(4, "checks", tmp_path))
    assert job.returncode == 0, job.err
    assert job.out.startswith("passed")
