"""Whatever a user does to the arguments and tensors of a compiled function, it is not stale."""

import math
import threading

import numpy as np
import pytest
from small_net import (
    array,
    assert_close,
    counted,
    floats,
    leaf,
    like_eager,
)

from zoo import engine


def values(*shape, seed=0):
    return engine.from_numpy(floats(*shape, seed=seed))


def test_new_inputs_reuse_the_plan_and_earlier_results_stay():
    double, traces = counted(lambda x: x * 2)
    results = [double(values(3, seed=seed)) for seed in range(4)]
    for seed, result in enumerate(results):
        assert_close(result, 2 * floats(3, seed=seed))
    assert len(traces) == 1


def test_the_first_call_is_exactly_one_step():
    count = engine.zeros(())
    bump = engine.compile(lambda: count.add_(1))
    for expected in (1, 2, 3):
        bump()
        assert count.item() == expected


@like_eager
def test_shapes_types_and_layouts(wrap):
    f = wrap(lambda x: (x * 3).flatten()[1:] + x.shape[0])
    base = values(4, 4)
    inputs = (base, values(2, 8), base.T, base[1:3], base[2:], base[:, ::2], base[0].expand(4, 4))
    for x in (*inputs, (base * 9).to(engine.int32), values(0, 4), base):
        yield f(x)


@like_eager
def test_plain_arguments_that_python_calls_equal(wrap):
    f = wrap(lambda x, by=2: x * by)
    whole = engine.tensor([16777217])
    for by in (1, 1.0, True, 3):
        yield (f(whole, by) - 16777216).float()
        yield (f(whole, by=by) - 16777216).float()
    yield f(whole)


def test_structures_keep_their_form():
    f = engine.compile(lambda pair, named: {"sum": [pair[0] + named["x"]], "tag": (pair[1], None)})
    for seed, tag in enumerate("aab"):
        x, y = floats(2, seed=seed), floats(2, seed=9)
        result = f((engine.from_numpy(x), tag), {"x": engine.from_numpy(y)})
        assert result["tag"] == (tag, None)
        assert_close(result["sum"][0], x + y)


@like_eager
def test_keyword_order(wrap):
    f = wrap(lambda a, b: a - b)
    x, y = values(3), values(3, seed=1)
    yield from (f(a=x, b=y), f(b=x, a=y), f(x, b=y))


def test_an_array_as_an_argument_is_refused():
    with pytest.raises(TypeError, match="from_numpy"):
        engine.compile(lambda x: x)(np.ones(2))


def test_the_sign_of_a_zero_argument_chooses_the_plan():
    f = engine.compile(lambda x, zero: x * math.copysign(1, zero))
    assert [f(engine.ones(()), zero).item() for zero in (0.0, -0.0)] == [1, -1]


@like_eager
def test_one_tensor_passed_twice(wrap):
    @wrap
    def f(a, b):
        a.add_(1)
        return a * b

    x, y = values(3), values(3, seed=1)
    for pair in ((x, x), (x, y), (y, y), (y, x), (x, x.detach())):
        yield from (f(*pair), x, y)


@like_eager
def test_overlapping_views_as_arguments(wrap):
    @wrap
    def f(a, b):
        a.mul_(2)
        return a + b

    x = values(8)
    for pair in ((values(4), values(4)), (x[:4], x[4:]), (x[:4], x[2:6]), (x[1:5], x[:4])):
        yield from (f(*pair), x)


@like_eager
def test_an_argument_that_is_also_captured(wrap):
    for order in ((0, 1, 0), (1, 0, 1)):
        tensors = [values(3), values(3, seed=1)]

        @wrap
        def f(x, captured=tensors[0]):
            captured.add_(1)
            return x * 2 + captured

        for index in order:
            yield from (f(tensors[index]), *tensors)


def test_changing_memory_that_has_two_unrelated_names_is_refused():
    memory, f = floats(6), engine.compile(lambda a, b: a.add_(1) * b)
    with pytest.raises(ValueError, match="two names"):
        f(engine.from_numpy(memory[:3]), engine.from_numpy(memory[2:5]))
    f(engine.from_numpy(memory[:3]), engine.from_numpy(memory[3:]))
    assert_close(memory, floats(6) + np.repeat([1, 0], 3))


@like_eager
def test_captured_tensors_changed_between_calls(wrap):
    memory = floats(4, 4)
    weight = engine.from_numpy(memory)
    f = wrap(lambda x: x @ weight + weight[0])
    yield f(values(2, 4))
    weight.mul_(2)
    yield f(values(2, 4))
    memory += 1
    yield f(values(2, 4))


@like_eager
def test_results_that_are_inputs_views_or_constants(wrap):
    state = values(2, 3)

    @wrap
    def f(x):
        before = state.clone()
        state.add_(x)
        total = state.sum(0)
        return x, x.T, before, total, total, total[1:], engine.ones(2)

    for seed in range(3):
        results = f(values(2, 3, seed=seed))
        yield from results
        results[-1].zero_()


@like_eager
def test_a_result_fed_back_as_the_next_input(wrap):
    f = wrap(lambda a, b: (b, (a + b).tanh()))
    pair, kept = (values(5), values(5, seed=1)), []
    for _ in range(4):
        pair = f(*pair)
        kept += pair
    yield from kept


@like_eager
def test_state_that_is_swapped_shifted_and_transposed_in_place(wrap):
    a, b, queue, square = values(3), values(3, seed=1), values(3000), values(70, 70)

    @wrap
    def f():
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        queue[1:] = queue[:-1].clone()
        square.copy_(square.T * 1.5)

    for _ in range(3):
        f()
        yield from (a, b, queue, square)


@like_eager
def test_a_tensor_made_inside_starts_afresh_each_call(wrap):
    @wrap
    def f(x):
        from_list, zeros = engine.tensor([1.0, 2.0]), engine.zeros(2)
        from_list += x
        zeros[0] += x[1]
        return from_list + zeros

    yield from (f(values(2, seed=seed)) for seed in range(3))


@like_eager
def test_gradients_accumulate_across_calls(wrap):
    weight = leaf(floats(3))
    accumulate = wrap(lambda x: (weight * weight * x).sum().backward())
    kept = []
    for seed in range(7):
        accumulate(values(3, seed=seed))
        yield weight.grad
        if seed in (0, 3):
            kept.append(weight.grad)
            weight.grad = None
        if seed == 4:
            weight.grad = engine.ones(3)
        if seed == 5:
            weight.grad.zero_()
    yield from kept


@like_eager
def test_gradients_of_an_argument(wrap):
    f = wrap(lambda x: (x * x).sum().backward())
    first, second = leaf(floats(3)), leaf(floats(3, seed=1))
    for x in (first, second, first):
        f(x)
    yield from (first.grad, second.grad)


def test_backward_notices_that_a_replay_changed_what_it_needs():
    weight = leaf([1, 2])
    shrink = engine.compile(engine.no_grad()(lambda: weight.mul_(0.5)))
    shrink()
    loss = (weight * weight).sum()
    shrink()
    with pytest.raises(RuntimeError):
        loss.backward()


def test_a_gradient_is_never_silently_lost_at_the_edge_of_a_plan():
    weight = leaf([1, 2])
    loss = engine.compile(lambda: (weight * weight).sum())()
    with pytest.raises(RuntimeError):
        loss.backward()
    with pytest.raises((RuntimeError, ValueError), match="compile"):
        engine.compile(lambda x: x.sum().backward())(weight * 2)


def test_precision_and_grad_mode_choose_the_plan():
    weight = leaf(floats(4, 4))
    f = engine.compile(lambda x: (x @ weight, (x @ weight).requires_grad))
    for _ in range(2):
        result, recorded = f(values(2, 4))
        assert (result.dtype, recorded) == (engine.float32, True)
        with engine.autocast("cpu", dtype=engine.bfloat16):
            assert f(values(2, 4))[0].dtype == engine.bfloat16
        with engine.no_grad():
            assert f(values(2, 4))[1] is False


@like_eager
def test_random_draws_follow_the_seed(wrap):
    f = wrap(lambda: engine.stack([engine.rand(5), engine.rand(5), engine.randn(5)]))
    engine.manual_seed(3)
    yield from (f(), engine.rand(2), f())
    state = engine.get_rng_state()
    yield f()
    engine.set_rng_state(state)
    yield f()
    engine.manual_seed(4)
    yield f()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.item(),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: np.asarray(x),
        lambda x: np.from_dlpack(x),
        lambda x: 1 if x > 0 else 2,
        float,
        int,
    ],
)
def test_reading_a_value_while_tracing_is_an_error(read):
    captured = engine.ones(())
    for f in (read, lambda x: read(x + 1), lambda x: read(captured)):
        with pytest.raises(RuntimeError, match=r"trac|compile"):
            engine.compile(f)(engine.ones(()))


def test_a_failed_trace_changes_nothing_and_can_be_tried_again():
    weight, failures = leaf([1, 2]), [KeyboardInterrupt(), ValueError()]

    @engine.compile
    def f():
        (weight * weight).sum().backward()
        with engine.no_grad():
            weight.sub_(weight.grad)
            if failures:
                raise failures.pop()

    for error in (ValueError, KeyboardInterrupt):
        with pytest.raises(error):
            f()
        assert weight.grad is None
        assert (weight * 1).tolist() == [1, 2]
    f()
    assert_close(weight, [-1, -2])


def test_a_tensor_that_escapes_from_a_trace_cannot_be_read():
    escaped = []
    f = engine.compile(lambda x: escaped.append(x * 2))
    f(values(2))
    f(values(2, seed=1))
    for use in (array, lambda x: x + 1, engine.compile(lambda x: x + 1)):
        with pytest.raises(RuntimeError, match=r"trac|compile"):
            use(escaped[0])


@like_eager
def test_nested_compile(wrap):
    count = engine.zeros(())
    inner = wrap(lambda x: x * count.add_(1))
    outer = wrap(lambda x: inner(inner(x) + 1))
    for seed in range(3):
        yield from (outer(values(2, seed=seed)), inner(values(2)), count)


def test_a_new_shape_at_every_call_works_and_warns_once():
    total = engine.compile(lambda x: (x * x).exp().log().sum())
    with pytest.warns(RuntimeWarning, match="traced anew") as caught:
        for size in (*range(1, 40), 100_000, 1, 2):
            assert total(engine.ones(size)).item() == pytest.approx(size, rel=1e-4)
    assert len(caught) == 1


def test_nan_as_a_plain_argument_does_not_trace_at_every_call():
    f, traces = counted(lambda x, fill: x * fill)
    for _ in range(2):
        assert math.isnan(f(engine.ones(()), float("nan")).item())
    assert len(traces) == 1


def test_two_threads_may_call_one_function():
    f, results = engine.compile(lambda x: ((x + 1) @ x).sum()), {}

    def work(fill):
        results[fill] = {f(engine.full((64, 64), float(fill))).item() for _ in range(50)}

    threads = [threading.Thread(target=work, args=(fill,)) for fill in (1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: {2 * 64**3}, 2: {6 * 64**3}}
