"""The engine among Python threads, across a fork, and beside other numerical code."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from zoo import engine


@pytest.fixture(autouse=True)
def three_kernel_threads():
    before = engine.get_num_threads()
    engine.set_num_threads(3)
    yield
    engine.set_num_threads(before)


def gradient_sum(x):
    (x @ x).sum().backward()
    return x.grad.sum(1)


def is_right(step, value, size=128):
    x = engine.full((size, size), float(value), requires_grad=True)
    return step(x).tolist() == [2 * value * size * size] * size


@pytest.mark.parametrize("step", [gradient_sum, engine.compile(gradient_sum)])
def test_python_threads_get_their_own_results(step):
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda value: is_right(step, value), range(60)))


def test_python_threads_never_repeat_a_draw():
    with ThreadPoolExecutor(2) as pool:
        draws = list(pool.map(lambda _: engine.randint(2**62, (9000,))[0].item(), range(200)))
    assert len(set(draws)) == len(draws)


def test_modes_belong_to_one_thread():
    meeting, x = threading.Barrier(2, timeout=60), engine.ones(1, 1, requires_grad=True)

    @engine.no_grad()
    @engine.autocast()
    def inside():
        meeting.wait()
        meeting.wait()
        return x @ x

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(inside)
        meeting.wait()
        here = x @ x
        meeting.wait()
    assert (here.requires_grad, here.dtype) == (True, engine.float32)
    assert (other.result().requires_grad, other.result().dtype) == (False, engine.bfloat16)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_compute():
    step = engine.compile(gradient_sum)

    def compute():
        assert is_right(step, 2) and is_right(gradient_sum, 3) and engine.rand(1) < 1

    compute()
    child = multiprocessing.get_context("fork").Process(target=compute, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    compute()


def test_denormals_are_flushed_in_kernels_only():
    tiny = np.full(200_000, 1e-30, np.float32)
    for scale in (engine.mul, engine.compile(engine.mul)):
        assert not scale(engine.from_numpy(tiny), 1e-10).numpy().view(np.int32).any()
    with pytest.raises(IndexError):
        engine.ones(1)[[1]]
    assert (tiny * np.float32(1e-10)).view(np.int32).all()
