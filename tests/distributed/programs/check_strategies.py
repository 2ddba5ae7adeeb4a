"""The approximate strategies against NumPy, and every strategy's saved state."""

import sys
import time
from pathlib import Path

import numpy as np
from harness import Run, alone, arrays, assert_same_everywhere, only

from zoo import engine
from zoo.engine import distributed as dist

WIDTH = 40


class Slope:
    """A model whose gradient is its input, so that NumPy can follow any strategy."""

    def __init__(self, name, **settings):
        self.model = engine.nn.Linear(WIDTH, 1, bias=False)
        engine.nn.init.zeros_(self.model.weight)
        optimizer = engine.optim.SGD(self.model.parameters(), lr=1)
        self.strategy = dist.make_strategy(name, self.model, optimizer, **settings)
        self._step = engine.compile(self._descend)

    def _descend(self, gradient):
        self.model(gradient).sum().backward()
        self.strategy.step()

    def step(self, gradient):
        self._step(engine.tensor(gradient[None], dtype=engine.float32))
        return self.weights()

    def weights(self):
        return self.model.weight.detach().numpy()[0].copy()


def gradients(size, steps=5):
    return np.random.default_rng(0).standard_normal((steps, size, WIDTH))


def follow_sparse(slope, rank, size, choose):
    weights, remainders = np.zeros(WIDTH), np.zeros((size, WIDTH))
    for grads in gradients(size):
        remainders += grads
        sent = np.where(choose(abs(remainders)), remainders, 0)
        remainders -= sent
        weights -= sent.mean(0)
        before = dist.traffic().bytes_sent
        np.testing.assert_allclose(slope.step(grads[rank]), weights, atol=1e-5)
        assert dist.traffic().bytes_sent - before == 8 * np.count_nonzero(sent[rank]) * (size - 1)
    assert_same_everywhere(slope.model.state_dict())


@only(2, 3)
def check_topk(rank, size):
    largest = lambda sizes: sizes >= np.sort(sizes)[:, -4:-3]  # noqa: E731
    follow_sparse(Slope("topk", density=0.1), rank, size, largest)


@only(4)
def check_threshold(rank, size):
    follow_sparse(Slope("threshold", threshold=1.5, density=1), rank, size, lambda s: s > 1.5)


def check_partial(rank, size):
    slope, weights = Slope("partial", parts=4), np.zeros((size, WIDTH))
    for turn, grads in enumerate(gradients(size)):
        weights -= grads
        part = slice(turn % 4 * 10, turn % 4 * 10 + 10)
        weights[:, part] = weights[:, part].mean(0)
        np.testing.assert_allclose(slope.step(grads[rank]), weights[rank], atol=1e-5)
        with slope.strategy.consensus():
            np.testing.assert_allclose(slope.weights(), weights.mean(0), atol=1e-5)


def check_staleness_is_bounded_and_no_gradient_is_lost(rank, size):
    slope = Slope("server-async", staleness=2)
    for step in range(1, 9):
        time.sleep(0.01 * (rank == size - 1))
        applied = -slope.step(np.ones(WIDTH))[0]
        assert step - 2.001 <= applied <= step + 0.001
        assert slope.strategy.agree([step]) == [size * max(step - 2, 0)]
    with slope.strategy.consensus():
        np.testing.assert_allclose(slope.weights(), -8, rtol=1e-6)


@only(2)
def check_a_rank_runs_ahead_of_a_slow_one(rank, size):
    slope = Slope("server-async", staleness=2)
    signal = Path(sys.argv[1], "ahead")
    while rank == 1 and not signal.exists():  # It takes no step until rank 0 has taken two.
        time.sleep(0.01)
    for _ in range(2):
        weights = slope.step(np.ones(WIDTH))
    if rank == 0:
        assert not weights.any()
        signal.touch()
    with slope.strategy.consensus():
        np.testing.assert_array_equal(slope.weights(), -2)


@only(2)
def check_resume_is_exact(rank, size):
    for name in dist.STRATEGIES:
        # With no staleness, even the asynchronous server does not depend on timing.
        options = {"batch_norm": "local", "eager": True, "staleness": 0, "bucket_mb": 1}
        whole = Run(name, **options)
        whole.train([7] * 3)
        saved = whole.save()
        losses = whole.train([7] * 2, first=3)
        resumed = Run(name, **options).load(saved)
        assert resumed.train([7] * 2, first=3) == losses, name
        np.testing.assert_equal(
            arrays(resumed.model.state_dict()), arrays(whole.model.state_dict()), name
        )


@only(3)
def check_resume_on_fewer_ranks(rank, size):
    served = Run("server", eager=True)
    served.train([7] * 2)
    saved = served.save()
    losses = served.train([7] * 2, first=2)
    with alone():
        found = Run("server", eager=True).load(saved).train([7] * 2, first=2)
    np.testing.assert_allclose(found, losses, rtol=2e-5)

    sparse = Run("topk", eager=True, bucket_mb=1)
    sparse.train([7])
    saved = sparse.save()
    owed = np.mean([saved[2][f"rank{r}/remainder/0.bias"].numpy() for r in range(3)], 0)
    with dist.subset([0, 1]) as is_member:
        if is_member:
            kept = Run("topk", eager=True).load(saved).strategy.own_state()["remainder/0.bias"]
            assert owed.any()
            np.testing.assert_allclose(kept.numpy(), owed, atol=1e-7)


@only(2)
def check_an_overflow_leaves_no_trace(rank, size):
    for name in ("half", "topk", "partial", "server-async"):
        run = Run(name, eager=True, scale=8, bucket_mb=1)
        run.train([4, 4], spoiled=0)
        model, moments, extra, _ = run.save()
        assert all(t.isfinite().all() for part in (model, moments, extra) for t in part.values())
        assert run.scaler.get_scale() == 4
