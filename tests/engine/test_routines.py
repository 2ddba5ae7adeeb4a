"""An eager op runs from a cached trace, which must behave as the op itself does on every call."""

import inspect
import threading
import weakref

import numpy as np
import pytest

from zoo import engine
from zoo.engine.nn import functional
from zoo.engine.plan import eager, routine


def leaf(*shape, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
    return engine.from_numpy(values).requires_grad_()


def test_an_op_is_traced_once_for_each_form():
    traces = []

    def scale(x, factor):
        traces.append(factor)
        return x * factor

    op = eager.with_routines("scale", scale)
    rows = engine.arange(6.0).reshape(3, 2)
    assert [op(row, 2).tolist() for row in rows] == [[0, 2], [4, 6], [8, 10]]
    assert op(rows[:, 0], 2).tolist() == [0, 4, 8]
    assert traces == [2, 2]


def test_numbers_that_are_equal_but_differ_are_not_confused():
    whole, real = engine.ones(1, dtype=engine.int64), engine.ones(1)
    assert [(whole * n).dtype for n in (1, 1.0, 1)] == [engine.int64, engine.float32, engine.int64]
    assert [np.signbit((real * n).item()) for n in (0.0, -0.0, 0.0)] == [False, True, False]


def test_a_float_that_keeps_changing_is_not_traced_and_gives_the_same_bits(monkeypatch):
    x, y = leaf(37).detach(), leaf(37, seed=1).detach()

    def results(rate):
        found = [x * rate, rate - x, rate / x, x.sub(y, alpha=rate), x.clone().lerp_(y, rate)]
        return np.stack([*found, x.clone().fill_(rate), x.clone().add_(y, alpha=rate)])

    for rate in (0.3, 1.0, -0.0, 1e40, 1e-42):
        np.testing.assert_array_equal(results(rate).view(np.int32), results(rate).view(np.int32))
    monkeypatch.setattr(eager, "_planned", None)
    for rate in (0.11, 0.12):
        np.testing.assert_array_equal(results(rate)[0], x.numpy() * np.float32(rate))


def test_a_routine_keeps_no_tensor_alive():
    x = leaf(3, 7)
    functional.layer_norm(x, (7,)).sum().backward()
    references = [weakref.ref(x), weakref.ref(x.grad)]
    del x
    assert [reference() for reference in references] == [None, None]


def test_indexing_is_the_same_before_and_after_it_gets_a_routine():
    for _ in range(3):
        x = leaf(5, 3)
        y = x * 1
        y[3] = x[1] * 2
        part = y[2:4]
        y.mul_(3)
        part.sum().backward()
        assert x.grad[:, 0].tolist() == [0, 6, 3, 0, 0]


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(eager, "MAX_ROUTINES", 4)
    op = eager.with_routines("shift", lambda x, n: x + n)
    assert [op(engine.zeros(()), n).item() for n in range(10)] == list(range(10))
    assert len(inspect.getclosurevars(op).nonlocals["routines"]) <= 4


def test_a_gradient_may_arrive_in_any_layout():
    square = np.arange(16, dtype=np.float32).reshape(4, 4)
    for arriving in (square, square.T, np.broadcast_to(square[1], (4, 4)), square):
        x = leaf(4, 4)
        y = x.softmax(1)
        y.backward(engine.from_numpy(arriving))
        p = y.detach().numpy().astype(np.float64)
        expected = p * (arriving - (p * arriving).sum(1, keepdims=True))
        np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-5)


def test_leaves_never_share_a_gradient():
    a, b, arriving = leaf(3), leaf(3), engine.ones(3)
    (a + b).backward(arriving)
    a.grad.mul_(2)
    assert (a.grad.tolist(), b.grad.tolist(), arriving.tolist()) == ([2] * 3, [1] * 3, [1] * 3)


def test_calls_of_one_routine_keep_their_own_saved_values():
    inputs = [leaf(2, 5, seed=seed) for seed in range(3)]
    for result in [functional.silu(x).sum() for x in inputs]:
        result.backward()
    for x in inputs:
        values = x.detach().numpy().astype(np.float64)
        s = 1 / (1 + np.exp(-values))
        np.testing.assert_allclose(x.grad.numpy(), s + values * s * (1 - s), atol=1e-5)


def test_operands_that_overlap_only_in_a_later_call():
    engine.zeros(4).add_(engine.zeros(4))
    x = engine.arange(5.0)
    x[1:].add_(x[:4])
    assert x.tolist() == [0, 1, 3, 5, 7]


def test_a_change_to_a_view_reaches_the_history_of_its_base():
    (leaf(2) * 1).mul_(3)
    x = leaf(2, 2)
    y = x * 1
    y[0].mul_(3)
    y.sum().backward()
    assert x.grad.tolist() == [[3, 3], [1, 1]]


def test_a_read_only_tensor_is_refused_by_a_routine_made_for_another():
    engine.zeros(3).add_(1)
    frozen = np.zeros(3, np.float32)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        engine.from_numpy(frozen).add_(1)


def test_an_op_that_reads_values_sees_those_of_each_call():
    x = engine.arange(3.0)
    assert [x[x > limit].tolist() for limit in (0, 1)] == [[1, 2], [2]]


def test_a_large_table_is_not_kept(monkeypatch):
    monkeypatch.setattr(routine, "_MOST_CONSTANT_BYTES", 8)
    calls = []
    op = eager.with_routines("count", lambda n: calls.append(n) or engine.arange(n))
    assert [op(n).tolist() for n in (1, 1, 2, 2)] == [[0], [0], [0, 1], [0, 1]]
    assert calls == [1, 2, 2, 2]


def test_threads_share_a_routine_but_no_draw():
    draws = []
    threads = [
        threading.Thread(target=lambda: draws.extend(engine.rand(4) for _ in range(200)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({tuple(draw.tolist()) for draw in draws}) == 600


def public_ops():
    yield from (getattr(engine.ops, name) for name in engine.ops.__all__)
    yield from (getattr(functional, name) for name in functional.__all__)
    yield from (op for op in vars(engine.Tensor).values() if hasattr(op, "__wrapped__"))


def test_no_op_gives_an_attribute_error_for_what_is_not_a_tensor():
    faults = set()
    for op in public_ops():
        parameters = inspect.signature(op).parameters.values()
        count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
        for given in range(1, min(count, 4) + 1):
            for wrong in ([1.0, 2.0], 2):
                try:
                    op(*[engine.ones(2, 2)] * (given - 1), wrong)
                except AttributeError:
                    faults.add((op.__name__, given))
                except (TypeError, ValueError, IndexError, RuntimeError):
                    pass
    assert sorted(faults) == []
