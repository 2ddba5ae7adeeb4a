"""Whatever the passes do to a program, it must give what NumPy gives, line by line."""

import itertools

import numpy as np
import pytest

from zoo import engine
from zoo.engine.plan.arena import Lifetime, lay_out


def copied(x):
    return x.copy() if isinstance(x, np.ndarray) else x.clone()


def converted(x, name):
    return x.astype(name) if isinstance(x, np.ndarray) else x.to(getattr(engine, name))


def library(x):
    return np if isinstance(x, np.ndarray) else engine


def joined(pieces, dim):
    return np.concatenate(pieces, dim) if library(pieces[0]) is np else engine.cat(pieces, dim)


def assign(target, key, value):
    target[key] = value
    return target


# Each takes square matrices and gives one. The values stay small whole numbers, so results are
# exact in any order of summing.
STATEMENTS = {
    "add": lambda a, b, c: a + b,
    "multiply-add": lambda a, b, c: a * (b > 0) + c,
    "negate": lambda a, b, c: -a,
    "relu": lambda a, b, c: library(a).maximum(a, 0),
    "where": lambda a, b, c: library(a).where(a > b, c, a),
    "wrap": lambda a, b, c: a % 7 - 3,
    "copy": lambda a, b, c: copied(a),
    "narrow type": lambda a, b, c: converted(converted(a * 1001 % 4001, "float16") % 8, "float32"),
    "integer": lambda a, b, c: converted(converted(a * 0.5, "int32") + (b < c), "float32"),
    "transpose": lambda a, b, c: a.T,
    "broadcast": lambda a, b, c: a - b[-1] + c[:, :1],
    "column sums": lambda a, b, c: b + a.sum(0) % 5,
    "sum of products": lambda a, b, c: c - (a * (b % 3)).sum(0) % 5,
    "row maxima": lambda a, b, c: b - library(a).amax(a, 1)[:, None],
    "product": lambda a, b, c: (a % 3) @ (b % 2) - c,
    "product of inputs": lambda a, b, c: (a @ library(a).sign(b)) % 11,
    "gather": lambda a, b, c: a[converted(b[0] % len(a), "int64")],
    "+=": lambda a, b, c: a.__iadd__(b),
    "*=": lambda a, b, c: a.__imul__(-1),
    "overwrite": lambda a, b, c: assign(a, ..., b),
    "fill": lambda a, b, c: assign(a, np.s_[::2], 2),
    "shift": lambda a, b, c: assign(a, np.s_[1:], b[:-1]),
    "set column": lambda a, b, c: assign(a, np.s_[:, 0], b.sum(0) % 9),
    "flat": lambda a, b, c: (a.reshape(-1) - b.reshape(-1)).reshape(a.shape),
    "join": lambda a, b, c: joined([joined([a + 1, b], 1), c - 1], 1)[:, 1::3],
    "pile": lambda a, b, c: joined([a, b], 0)[1 : len(a) + 1],
    "masked": lambda a, b, c: assign(a, b > c, -1),
}


def random_program(rng):
    """Lines that mostly use recent values, as real code does, and the values to return."""
    lines = [
        (str(rng.choice(list(STATEMENTS))), np.minimum(rng.geometric(0.4, 3), 3 + n).tolist())
        for n in range(rng.integers(2, 16))
    ]
    return lines, [1, *rng.integers(1, len(lines) + 1, rng.integers(3)).tolist()]


def run(program, *values):
    values = list(values)
    for name, ages in program[0]:
        values.append(STATEMENTS[name](*(values[-age] for age in ages)))
    return [values[-age] for age in program[1]]


def outcome(program, start, wrap, mode):
    """Two calls' results and inputs. The last input is not an argument, but reached from inside."""
    a, b, outer = (wrap(array.copy()) for array in start)
    function = mode(lambda a, b: run(program, a, b, outer))
    return [np.array(x) for _ in range(2) for x in (*function(a, b), a, b, outer)]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        program, size = random_program(rng), rng.choice([1, 3, 9, 67])
        start = rng.integers(-3, 4, (3, size, size)).astype(np.float32)
        expected = outcome(program, start, np.asarray, lambda function: function)
        for mode in (lambda function: function, engine.compile):
            results = outcome(program, start, engine.from_numpy, mode)
            assert all(map(np.array_equal, results, expected)), (program, size, mode)


def gradients(program, *leaves):
    sum(result.sum() for result in run(program, *(x * 1 for x in leaves))).backward()
    return [engine.zeros(1) if x.grad is None else x.grad for x in leaves]


@pytest.mark.parametrize("seed", range(6))
def test_compiled_gradients_of_random_programs_agree_with_eager_ones(seed):
    rng, compared = np.random.default_rng(seed), 0
    while compared < 10:
        program, size = random_program(rng), rng.choice([3, 9, 67])
        start = rng.integers(-3, 4, (3, size, size)).astype(np.float32)
        leaves = [[engine.tensor(x, requires_grad=True) for x in start] for _ in range(2)]
        try:
            expected = gradients(program, *leaves[0])
        except RuntimeError as error:
            assert "changed in place" in str(error) or "requires a gradient" in str(error)
            continue
        results = engine.compile(lambda *x, p=program: gradients(p, *x))(*leaves[1])
        for result, wanted in zip(results, expected, strict=True):
            allowed = 1e-3 * np.abs(wanted.numpy()).max(initial=1)  # Some pass through float16.
            np.testing.assert_allclose(result, wanted, atol=allowed, err_msg=str(program))
        compared += 1


def normalised(a, gain):
    return engine.batch_norm(a, None, None, gain, gain * 0.5, training=True)


def densely_joined(x, w):
    for _ in range(2):
        x = engine.cat([x, engine.conv2d(x[:, -len(w) :].relu(), w, padding=1)], 1)
    return x


# Each takes two batches of images, square filters and a value for each channel.
LAYERS = {
    "conv": lambda a, b, w, gain: engine.conv2d(a, w, padding=1),
    "biased conv": lambda a, b, w, gain: engine.conv2d(a, w * 0.5, gain, padding=2, dilation=2),
    "pointwise": lambda a, b, w, gain: engine.conv2d(a, w[:, :, 1:2, :1]),
    "batch-norm": lambda a, b, w, gain: normalised(a, gain),
    "block": lambda a, b, w, gain: normalised(engine.conv2d(a, w, padding=1), gain).relu(),
    "relu": lambda a, b, w, gain: a.relu() + 0.5,
    "residual": lambda a, b, w, gain: a + b,
    "in place": lambda a, b, w, gain: (a * gain[:, None, None]).add_(b).tanh_(),
    "pool": lambda a, b, w, gain: engine.avg_pool2d(a, 3, 1, 1),
    "gate": lambda a, b, w, gain: a * engine.adaptive_avg_pool2d(b, 1).sigmoid(),
    "swap halves": lambda a, b, w, gain: engine.cat([a[:, 3:], b[:, :3]], 1),
    "transpose": lambda a, b, w, gain: a.mT,
    "dense": lambda a, b, w, gain: densely_joined(a, w)[:, 1::3],
}


def descend(lines, x, w, gain):
    """One step of training, which changes its three tensors in place."""
    values = [x]
    for name, ages in lines:
        values.append(LAYERS[name](*(values[-min(age, len(values))] for age in ages), w, gain))
    (values[-1] * x).sum().backward()
    with engine.no_grad():
        for tensor in (x, w, gain):
            if tensor.grad is not None:
                tensor -= tensor.grad
            tensor.grad = None
    return values[-1].detach(), x, w, gain


@pytest.mark.parametrize("seed", range(8))
def test_compiled_steps_of_random_networks_agree_with_eager_ones(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        names = rng.choice(list(LAYERS), rng.integers(2, 8)).tolist()
        lines = [(name, rng.geometric([0.8, 0.4]).tolist()) for name in names]
        channels, size = rng.choice([5, 16, 19]), rng.choice([2, 9])
        x = rng.standard_normal((11, size, size, channels)).transpose(0, 3, 1, 2)
        w = rng.standard_normal((channels, 3, 3, channels)).transpose(0, 3, 1, 2) / channels
        start = (x, w, rng.uniform(0.5, 2, channels))
        expected, results = (
            step(lines, *(engine.tensor(array, requires_grad=True) for array in start))
            for step in (descend, engine.compile(descend))
        )
        for result, wanted in zip(results, expected, strict=True):
            allowed = 1e-4 * np.abs(wanted.numpy()).max()
            np.testing.assert_allclose(result, wanted, atol=allowed, err_msg=str(lines))


def kernels(function, *arguments):
    return [time.kernel for time in engine.compile(function).profile(*arguments, repeats=1)]


def test_a_chain_of_maps_is_one_kernel_and_dead_work_is_dropped():
    def chain(x):
        x.exp() @ x
        return (x * 2 + 1).relu().tanh() * x

    assert kernels(chain, engine.ones(9, 9)) == ["map"]


def test_bias_and_activation_join_the_product():
    x = engine.ones(9, 9)
    assert len(kernels(lambda x: engine.linear(x, x, x[0]).relu(), x)) == 1


@pytest.mark.parametrize(("readers", "stored"), [(3, 0), (4, 1)])
def test_a_sum_is_stored_only_if_that_moves_fewer_bytes(readers, stored):
    def products(a, b, weights):
        total = (a + b).relu()
        return [total @ weight for weight in weights]

    weights = [engine.ones(9, 9) for _ in range(readers)]
    assert kernels(products, engine.ones(9, 9), engine.ones(9, 9), weights).count("map") == stored


def test_a_reshape_or_a_draw_does_not_keep_maps_out_of_the_product():
    x, w = engine.ones(4, 5, 9), engine.ones(9, 9)
    assert kernels(lambda x: engine.linear(x, w, w[0]).tanh() + x, x) == ["matmul"]
    drawing = kernels(lambda x: engine.bernoulli((x @ w).sigmoid()), x)
    assert sorted(drawing) == ["map", "matmul", "random"]  # The map counts the draws.


def test_what_is_joined_again_and_again_is_never_copied():
    def grow(x):
        x = x.tanh()
        for _ in range(6):
            x = engine.cat([x, x @ weights[: x.shape[1]]], 1)
        return x @ weights

    weights = engine.rand(70, 10)
    assert kernels(grow, engine.ones(9, 10)) == ["map", *["matmul"] * 7]


def test_a_piece_keeps_its_values_when_the_joined_tensor_changes():
    def overwrite(x):
        piece = engine.cat([x @ x, x], 1)
        both = engine.cat([piece, x], 1)
        both[:, 1:4] = 7
        return both @ both.T, piece @ piece.T

    x = engine.arange(9.0).reshape(3, 3)
    assert all(map(engine.equal, engine.compile(overwrite)(x), overwrite(x)))


def test_small_maps_run_side_by_side_only_if_none_waits_for_another():
    def many(*rows):
        firsts = [row * 2 for row in rows]
        return [first[1:] - firsts[-1][0] for first in firsts]

    rows = [np.arange(size, dtype=np.float32) + size for size in range(2, 50)]
    results = engine.compile(many)(*map(engine.tensor, rows))
    assert all(map(np.array_equal, results, many(*rows)))


def test_a_chain_too_long_for_one_program_is_split():
    def chain(x):
        for step in range(300):
            x = step - x
        return x

    x = np.arange(70, dtype=np.float32)
    assert engine.compile(chain)(engine.from_numpy(x)).tolist() == chain(x).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_are_alive_together_never_overlap(seed):
    rng = np.random.default_rng(seed)
    lives = [
        Lifetime(int(2 ** rng.uniform(0, 24)) - 1, first, first + int(rng.geometric(0.2)) - 1)
        for first in rng.integers(40, size=60).tolist()
    ]
    offsets, total = lay_out(lives)
    assert all(
        at % 64 == 0 and at + a.nbytes <= total for at, a in zip(offsets, lives, strict=True)
    )
    for (at, a), (other, b) in itertools.combinations(zip(offsets, lives, strict=True), 2):
        if a.first <= b.last and b.first <= a.last:
            assert at + a.nbytes <= other or other + b.nbytes <= at


def test_the_arena_reuses_memory():
    assert lay_out([Lifetime(2**20, time, time + 1) for time in range(50)])[1] == 2 * 2**20
