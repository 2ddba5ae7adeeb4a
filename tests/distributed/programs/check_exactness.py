"""`allreduce` and `server` give one worker's results."""

from functools import cache

import numpy as np
from harness import Run, alone, arrays, assert_same_everywhere, only

from zoo import engine
from zoo.engine import distributed as dist

# Eleven rows divide among no number of ranks here, and two leave some ranks with none.
BATCHES = [11, 11, 2, 11]


def one_worker(spoiled=None, **options):
    with alone():
        return _one_worker(spoiled, **options)


@cache
def _one_worker(spoiled, **options):
    run = Run("allreduce", **options | {"eager": True})
    losses = run.train(BATCHES, spoiled=spoiled)
    return losses, arrays(run.model.state_dict()), run.scaler.get_scale()


def compare(strategy, spoiled=None, **options):
    losses, weights, scale = one_worker(spoiled, **options)
    run = Run(strategy, **options)
    np.testing.assert_allclose(run.train(BATCHES, spoiled=spoiled), losses, rtol=2e-5)
    for name, found in arrays(run.model.state_dict()).items():
        np.testing.assert_allclose(found, weights[name], rtol=1e-4, atol=1e-6, err_msg=name)
    assert_same_everywhere(run.model.state_dict())
    assert run.scaler.get_scale() == scale
    return run


def check_allreduce(rank, size):
    compare("allreduce", batch_norm="synchronised")


def check_server(rank, size):
    compare("server", batch_norm="synchronised", clip=0.5, eager=size == 3)


@only(3)
def check_an_overflow_on_one_rank_skips_the_step_on_all(rank, size):
    for strategy in ("allreduce", "server"):
        run = compare(strategy, spoiled=1, scale=1024, clip=0.5, eager=strategy == "allreduce")
        assert run.scaler.get_scale() == 512


@only(3)
def check_strategies_at_their_exact_settings(rank, size):
    losses = one_worker()[0]
    for strategy, settings, tolerance in [
        ("half", {}, 5e-3),
        ("topk", {"density": 1}, 2e-5),
        ("partial", {"parts": 1}, 2e-5),
        ("server-async", {"staleness": 0}, 2e-5),
    ]:
        found = Run(strategy, eager=True, **settings).train(BATCHES)
        np.testing.assert_allclose(found, losses, rtol=tolerance, err_msg=strategy)


@only(2)
def check_a_parameter_that_one_rank_uses(rank, size):
    model = engine.nn.ModuleList([engine.nn.Linear(1, 1, bias=False) for _ in range(3)])
    optimizer = engine.optim.SGD(model.parameters(), lr=1, weight_decay=0.5)
    strategy = dist.make_strategy("allreduce", model, optimizer)
    before = [layer.weight.item() for layer in model]
    model[rank](engine.ones(1, 1)).sum().backward()
    strategy.step()
    expected = [before[0] / 2 - 0.5, before[1] / 2 - 0.5, before[2]]
    np.testing.assert_allclose([layer.weight.item() for layer in model], expected, atol=1e-6)


@only(2)
def check_unlike_models_are_refused(rank, size):
    model = engine.nn.Linear(2, 1 + rank)
    with np.testing.assert_raises_regex(dist.DistributedError, "Rank 1 has another model"):
        dist.make_strategy("allreduce", model, engine.optim.SGD(model.parameters(), lr=1))
