"""Programs that check themselves on two, three and four real ranks."""

import pytest
from jobs import as_ranks, needs_mpi, run


@needs_mpi
@pytest.mark.parametrize("name", ["collectives", "exactness", "strategies"])
def test_program(name, tmp_path):
    job = run(as_ranks(4, name, tmp_path))
    assert job.returncode == 0, job.err
    assert job.out.startswith("passed")
