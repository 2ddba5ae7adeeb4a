"""What needs no second rank."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import engine
from zoo.engine import distributed as dist
from zoo.engine import nn
from zoo.engine.distributed import environment, group, placement, selection
from zoo.engine.distributed.strategies.server import balance


def test_one_worker_never_imports_mpi():
    code = (
        "import sys; from zoo.engine import distributed as d; d.init_process_group(); d.barrier();"
        "assert d.sum_numbers([2]) == [2] and 'mpi4py' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("variables", "is_launched"),
    [
        ({"SLURM_NTASKS": "8"}, False),  # A batch script, outside srun.
        ({"SLURM_STEP_NUM_TASKS": "1"}, False),
        ({"SLURM_STEP_NUM_TASKS": "8"}, True),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "4"}, True),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, True),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, is_launched):
    for name in environment.SIZE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert dist.is_launched() is is_launched


@pytest.mark.parametrize(
    ("allowed", "shares"),
    [
        ([[0, 1, 2, 3]] * 2, [[0, 1], [2, 3]]),
        ([[0, 1, 2, 3]] * 3, [[0], [1], [2]]),
        ([[0, 1]] * 3, [[0, 1]] * 3),
        ([[0, 1], [2, 3]], [[0, 1], [2, 3]]),  # Bound by the launcher.
        ([[0, 1], [2, 3]] * 2, [[0], [2], [1], [3]]),  # Bound to sockets, in turn.
    ],
)
def test_cores_are_divided(allowed, shares):
    assert [placement.share_of_cores(allowed, rank)[0] for rank in range(len(allowed))] == shares


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 70), st.integers(1, 9))
def test_shares_cover_a_batch_once(total, size):
    shares = []
    for rank in range(size):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(group, "_groups", [group.Group(rank, ["a"] * size)])
            shares.append((dist.Share.of(total), dist.Share.of(total).weight))
    rows = [row for share, _ in shares if share.count for row in range(total)[share.rows]]
    assert rows == list(range(total))
    assert sum(weight for _, weight in shares) == pytest.approx(size)


def test_servers_get_like_loads():
    sizes = [90, 10, 40, 50, 30, 20, 60]
    loads = np.bincount(balance(sizes, 3), sizes)
    assert loads.tolist() == [110, 100, 90]


@pytest.mark.parametrize("take", [selection.take_by_partition, selection.take_by_bisection])
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 99), st.sampled_from([1, 33, 200]), st.floats(0.01, 1), st.booleans())
def test_the_largest_values_are_taken(take, seed, size, density, has_floor):
    random = np.random.default_rng(seed)
    # With zeros and many ties, over a wide range.
    values = (random.integers(-2, 3, size) * 8.0 ** random.integers(-3, 3, size)).astype("f4")
    most, floor = int(np.ceil(size * density)), 0.3 * has_floor
    flat = engine.tensor(values)
    indices, taken, count = (part.numpy() for part in take(flat, most, floor))
    expected = np.sort(abs(values[abs(values) > floor]))[-most:]
    np.testing.assert_array_equal(np.sort(abs(taken[:count])), expected)
    assert not taken[count:].any() and not indices[count:].any()
    restored = flat.numpy().copy()
    np.add.at(restored, indices, taken)
    np.testing.assert_array_equal(restored, values)


class Branches(nn.Module):
    """Backward does not reach its layers in the reverse of their order."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList([nn.Conv2d(32, 32, 3, padding=1, bias=False) for _ in range(4)])

    def forward(self, x):
        for index in (1, 0, 3, 2):
            x = self.convs[index](x).relu()
        return x.sum()


@pytest.mark.parametrize(("name", "itemsize"), [("allreduce", 4), ("half", 2)])
def test_buckets_are_filled_without_copies_and_leave_during_backward(name, itemsize):
    model = Branches()
    optimizer = engine.optim.SGD(model.parameters(), lr=0)
    strategy = dist.make_strategy(name, model, optimizer, bucket_mb=0.05, even_alone=True)

    @engine.compile
    def step(x):
        model(x).backward()
        strategy.step()

    profile = step.profile(engine.randn(1, 32, 4, 4), repeats=1)
    kinds = [kernel.kernel.split()[0] for kernel in profile]
    first, second = (place for place, kind in enumerate(kinds) if kind == "all_reduce")
    assert any("conv" in kind for kind in kinds[first:second])
    weight_bytes = model.convs[0].weight.numel() * itemsize
    assert not [k for k in profile[:second] if k.kernel == "map" and k.bytes >= weight_bytes]
    early, late = dist.bucket_timeline(profile)
    assert early.bytes == late.bytes == 2 * weight_bytes
    assert early.ready_seconds < late.ready_seconds <= early.needed_seconds


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ring", {}, "Choose from: allreduce"),
        ("topk", {"density": 0}, "density must be above 0"),
        ("partial", {"parts": 1.5}, "parts must be a whole number"),
        ("server-async", {"staleness": -1}, "staleness must be"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    model = nn.Linear(1, 1)
    with pytest.raises(ValueError, match=message):
        dist.make_strategy(name, model, engine.optim.SGD(model.parameters(), lr=1), **settings)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="no rank 1 among 1"):
        dist.broadcast(engine.ones(1), src=1)
    with pytest.raises(TypeError, match="floating-point"):
        dist.all_reduce(engine.tensor([1]), "avg")
    with pytest.raises(ValueError, match="does not hold"):
        dist.all_gather_into_tensor(engine.ones(3), engine.ones(2))
