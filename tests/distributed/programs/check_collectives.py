"""The collectives, against NumPy."""

import time

import numpy as np
from harness import only

from zoo import engine
from zoo.engine import distributed as dist

REDUCTIONS = {"sum": np.sum, "avg": np.mean, "product": np.prod, "min": np.min, "max": np.max}


def everyones(size, shape):
    """Small whole numbers, which every type holds exactly."""
    return np.random.default_rng(size).integers(1, 4, (size, *shape)).astype(np.float32)


def check_reductions_of_each_type(rank, size):
    values = everyones(size, (7,))
    for dtype in (engine.float32, engine.bfloat16, engine.float16, engine.int32, engine.int64):
        for op, reference in REDUCTIONS.items():
            if op == "avg" and dtype is not engine.float32:
                continue
            tensor = engine.tensor(values[rank]).to(dtype)
            dist.all_reduce(tensor, op)
            np.testing.assert_allclose(tensor.float().numpy(), reference(values, 0), rtol=1e-6)
    flags = engine.tensor([rank == 1, True, False])
    dist.all_reduce(flags, dist.ReduceOp.MAX)
    assert flags.tolist() == [True, True, False]


def check_sizes_and_layouts(rank, size):
    for shape in [(), (0,), (1,), (3, 5), (300, 101)]:
        values = everyones(size, shape)
        for dtype in (engine.float32, engine.bfloat16):
            tensor = engine.tensor(values[rank]).to(dtype)
            if rank == 1:
                tensor = tensor.T.contiguous().T  # One rank's memory is in another order.
            dist.all_reduce(tensor, async_op=True).wait()
            np.testing.assert_array_equal(tensor.float().numpy(), values.sum(0))


def check_rooted_collectives_and_gathers(rank, size):
    values = everyones(size, (2, 3))
    tensor = engine.tensor(values[rank])
    parts, whole = [engine.empty(2, 3) for _ in range(size)], engine.empty(2 * size, 3)
    dist.all_gather(parts, tensor)
    dist.all_gather_into_tensor(whole, tensor)
    np.testing.assert_array_equal([part.numpy() for part in parts], values)
    np.testing.assert_array_equal(whole.numpy(), values.reshape(-1, 3))
    dist.reduce(tensor, dst=size - 1)
    dist.broadcast(tensor, src=size - 1)
    np.testing.assert_array_equal(tensor.numpy(), values.sum(0))


def check_compiled_collectives_see_each_calls_values(rank, size):
    @engine.compile
    def spread(x):
        doubled = x * 2
        work = dist.all_reduce(doubled, async_op=True)
        largest = x.clone()
        dist.all_reduce(largest, "max")
        work.wait()
        return doubled - largest

    for scale in (1, 5):
        values = everyones(size, (9000,)) * scale
        before = dist.traffic().bytes_sent
        found = spread(engine.tensor(values[rank])).numpy()
        np.testing.assert_array_equal(found, 2 * values.sum(0) - values.max(0))
        assert dist.traffic().bytes_sent - before == 2 * (2 * 36000 * (size - 1) // size)


def check_host_values(rank, size):
    assert dist.all_gather_object({"é": "x" * rank}) == [{"é": "x" * r} for r in range(size)]
    assert dist.broadcast_object([rank], src=1) == [1]
    assert dist.sum_numbers([rank, 2**40 + 1]) == [sum(range(size)), size * (2**40 + 1)]
    gathered = dist.gather_state({"rows": engine.full((rank, 2), rank, dtype=engine.bfloat16)})
    expected = {f"rank{r}/rows": [[r, r]] * r for r in range(size)} if rank == 0 else {}
    assert {name: tensor.tolist() for name, tensor in gathered.items()} == expected


@only(3)
def check_one_rank_of_a_machine_goes_first(rank, size):
    with dist.first_on_machine():
        entered = time.monotonic()
        time.sleep(0.05)
        left = time.monotonic()
    times = dist.all_gather_object([entered, left])
    assert all(times[0][1] <= entered for entered, _ in times[1:])


@only(2)
def check_a_compiled_function_must_wait(rank, size):
    forgetful = engine.compile(lambda x: dist.all_reduce(x, async_op=True) and None)
    with np.testing.assert_raises_regex(RuntimeError, r"call wait\(\) inside"):
        forgetful(engine.ones(3))
