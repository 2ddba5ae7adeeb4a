"""The tape: accumulation, modes, and writes in place. Each op's own gradient is in tests/ops."""

import gc
import weakref

import numpy as np
import pytest

from zoo import engine


def leaf(*values):
    return engine.tensor(values, dtype=engine.float32, requires_grad=True)


def test_gradients_add_up_over_paths_and_over_calls():
    x = leaf(1, 2)
    for calls in (1, 2):
        square = x * x
        (square * square + square + x).sum().backward()
        assert x.grad.tolist() == [7 * calls, 37 * calls]
    assert square.grad is None and x.is_leaf and not square.is_leaf


def test_each_leaf_owns_a_gradient_of_its_type_and_layout():
    a, b, incoming = leaf([1, 2]), engine.ones(2, 3).half().T.requires_grad_(), engine.ones(3, 2)
    (a + b).backward(incoming)
    assert (a.grad.tolist(), b.grad.dtype, b.grad.stride()) == ([[3, 3]], b.dtype, b.stride())
    c = engine.ones(3, 2, requires_grad=True)
    (c + 1).backward(incoming)
    c.grad.zero_()
    assert incoming.sum().item() == 6


def test_what_stops_a_gradient():
    x = leaf(3)
    with engine.no_grad():
        frozen = x * x
        with engine.enable_grad():
            live = x * 5
    (frozen * x + x.detach() * x + x.long() * x + (x > 0) * x + live).backward()
    assert x.grad.item() == 9 + 3 + 3 + 1 + 5


def test_modes_are_reusable_and_survive_exceptions():
    context = engine.no_grad()
    for _ in range(2):
        with pytest.raises(KeyError), context, context:
            assert not engine.is_grad_enabled()
            raise KeyError
        assert engine.is_grad_enabled()


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda x: x.relu(), [0, 0, 1]),
        (lambda x: x.abs(), [0, 0, 1]),
        (lambda x: x.clamp(0, 1), [1, 1, 0]),
        (lambda x: x.maximum(engine.zeros(3)), [0.5, 0.5, 1]),
        (lambda x: x.amin(), [0.5, 0.5, 0]),
        (lambda x: x.min(0).values, [1, 0, 0]),
        (lambda x: x[:2].norm() + x[:2].std(), [0, 0, 0]),
        (lambda x: x**0, [0, 0, 0]),
    ],
)
def test_gradients_on_kinks_are_pytorchs(op, expected):
    x = leaf(0, 0, 2)
    op(x).sum().backward()
    assert x.grad.tolist() == expected


def write_through_a_view(y):
    y[1:, ::2] *= y[:2, :1] + 1
    return y


def read_a_view_after_its_base_changed(y):
    row = y[1]
    y *= y
    return row


def write_through_a_sibling_view(y):
    column, row = y.T[2], y[0]
    row *= row + 2
    return column


def write_into_a_constant(y):
    table = (engine if isinstance(y, engine.Tensor) else np).zeros((4, 3))
    early = table[1:]
    table[2] = y[0] * y[1]
    table[[0, 3]] += y[1:]
    return early * table[:3]


def overwrite_a_part(y):
    y.reshape(9)[2:5] = 7
    y[y < 0] = 0
    y[1:] = y[:-1]
    return y * y


@pytest.mark.parametrize("mode", [lambda function: function, engine.compile])
@pytest.mark.parametrize(
    "program",
    [
        write_through_a_view,
        read_a_view_after_its_base_changed,
        write_through_a_sibling_view,
        write_into_a_constant,
        overwrite_a_part,
    ],
)
def test_gradients_pass_through_writes_in_place(mode, program):
    rng = np.random.default_rng(0)
    start = rng.standard_normal((3, 3))
    weights = rng.standard_normal(program(start.copy()).shape)
    nudges = np.eye(9).reshape(3, 3, 3, 3) * 1e-6
    expected = [
        [(weights * (program(start + h) - program(start - h))).sum() / 2e-6 for h in row]
        for row in nudges
    ]
    x = engine.tensor(start, requires_grad=True)
    mode(lambda x, weights: program(x * 1).backward(weights))(x, engine.tensor(weights))
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "change", [lambda t: t.add_(1), lambda t: t[0].zero_(), engine.compile(lambda t: t.neg_())]
)
@pytest.mark.parametrize(
    "op",
    [
        engine.mul,
        engine.matmul,
        lambda x, other: engine.conv2d(other[None], x[None, None]),
        lambda x, other: engine.batch_norm(other, None, None, x[0], training=True),
    ],
)
def test_changing_what_backward_needs_raises(op, change):
    other = engine.ones(2, 2)
    loss = op(leaf([1, 2], [3, 4]), other).sum()
    change(other)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_a_leaf_changes_only_without_recording():
    x = leaf(1, 2)
    with engine.no_grad():
        hidden_view = x[:1]
    for target in (x, x[:1]):
        with pytest.raises(RuntimeError, match="leaf"):
            target.add_(1)
    with engine.no_grad():
        x -= 1
        hidden_view += 5
    assert x.tolist() == [5, 1] and x.is_leaf and x.requires_grad


def test_a_view_taken_without_recording_cannot_lose_a_gradient():
    y = leaf(1, 2) * 1
    with engine.no_grad():
        view = y[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        view.mul_(2)


def test_a_second_backward_needs_retain_graph():
    x = leaf(2)
    loss = x * x
    loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.item() == 8
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: engine.ones(1).backward(), RuntimeError, "requires a gradient"),
        (lambda: leaf(1, 2).backward(), ValueError, r"\(2,\)"),
        (lambda: leaf(1, 2).backward(engine.ones(3)), ValueError, r"\(3,\).*\(2,\)"),
        (lambda: engine.arange(2).requires_grad_(), TypeError, "int64"),
        (lambda: (leaf(1) * 2).requires_grad_(False), RuntimeError, "detach"),
        (lambda: setattr(leaf(1), "grad", engine.ones(2)), ValueError, r"\(2,\)"),
    ],
)
def test_mistakes(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_backward_frees_what_it_saved_without_the_cycle_collector():
    array = np.ones(3, np.float32)
    alive = weakref.ref(array)
    gc.disable()
    try:
        loss = (leaf(1, 2, 3) * engine.from_numpy(array)).exp().sum()
        del array
        assert alive() is not None
        loss.backward()
        assert alive() is None
    finally:
        gc.enable()


def test_a_long_chain_needs_no_recursion():
    x = y = leaf(1)
    for _ in range(5000):
        y = -y
    y.backward()
    assert x.grad.item() == 1


def test_each_piece_of_a_split_may_have_its_own_backward_pass():
    x = engine.zeros(3, 2).requires_grad_()
    first, _, last = x.unbind()
    first.sum().backward()
    (last * 2).sum().backward()
    assert x.grad.tolist() == [[1, 1], [0, 0], [2, 2]]
