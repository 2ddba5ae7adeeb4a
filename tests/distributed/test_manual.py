"""The manual's script."""

import re
import sys
from pathlib import Path

import pytest
from jobs import needs_mpi, run

MANUAL = Path(__file__).parents[2] / "docs" / "distributed.md"


@needs_mpi
def test_the_example_prints_one_workers_losses_on_two(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    jobs = [
        run([sys.executable, script]),
        run([sys.executable, "-m", "zoo.engine.distributed", "--workers", 2, script]),
    ]
    one, two = ([float(line) for line in job.out.split()] for job in jobs)
    assert len(one) == 20 and one[-1] < one[0] / 2
    assert two == pytest.approx(one, rel=1e-3)
