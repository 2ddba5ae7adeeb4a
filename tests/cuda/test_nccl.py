"""NCCL: between two GPUs, between two emulated ones, and on one."""

import importlib.util

import pytest
from jobs import as_ranks, needs_mpi, run

from zoo import engine
from zoo.engine.cuda import runtime


def check_ranks(ranks, **env):
    job = run(as_ranks(ranks, "gpus"), env=env)
    assert job.returncode == 0, job.err
    assert job.out == "passed\n"


@pytest.mark.cuda
@needs_mpi
def test_every_strategy_between_gpus():
    if engine.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    check_ranks(min(engine.cuda.device_count(), 4))


@pytest.mark.skipif(
    not importlib.util.find_spec("zoo.engine._cuda_emulated"), reason="needs the emulator"
)
@needs_mpi
def test_every_strategy_between_emulated_gpus(tmp_path):
    check_ranks(2, ZOO_CUDA="emulated", ZOO_EMULATED_GPUS="2", TMPDIR=str(tmp_path.parent))


@pytest.mark.cuda
def test_a_graph_repeats_the_collective_of_one_rank():
    kind = runtime.module().Communicator
    nccl = kind(kind.make_id(), 0, 1)

    def gather(part, whole):
        nccl.all_gather(part.buffer.address, whole.buffer.address, part.byte_extent).join()

    @engine.compile
    def step(x):
        part, whole = x * 2, engine.empty_like(x)
        engine.dispatch.call(gather, reads=(part._view,), writes=(whole._view,))
        return whole + 1

    for value in (1.0, 5.0):
        assert step(engine.full((3,), value, device="cuda")).tolist() == [2 * value + 1] * 3
