"""Tensors of more than 2^31 elements. Inputs are untouched pages of zeros, but for both ends."""

import ml_dtypes
import numpy as np
import pytest
from confined import in_child

from zoo import engine
from zoo.engine import host_memory
from zoo.engine.nn import functional as F

pytestmark = pytest.mark.stress

GIB = 2**30
SAMPLE = (16, 32, 32)
ROWS = 2**31 // np.prod(SAMPLE).item() + 3
ENDS = [0, ROWS - 2, ROWS - 1]
RANDOM = np.random.default_rng(0)
# Small whole numbers, which every type holds exactly.
VALUES = RANDOM.integers(1, 8, (len(ENDS), *SAMPLE)).astype(np.float64)


def huge(dtype):
    array = np.zeros((ROWS, *SAMPLE[1:], SAMPLE[0]), dtype).transpose(0, 3, 1, 2)
    array[ENDS] = VALUES
    return engine.from_numpy(array)


def weights(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float64)


def tensor(array):
    return engine.from_numpy(array.astype(np.float32))


def convolved(x, weight, stride):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], weight)


def in_half(function):
    def half(x):
        with engine.autocast():
            return function(x)

    return half


BF16 = ml_dtypes.bfloat16
# The input's type, an op that treats each row alone, and the same in NumPy.
BY_ROW = {
    "map": (np.uint8, lambda x: x * 3 + 1, lambda x: x * 3 + 1),
    "reorder": (np.uint8, lambda x: x.contiguous(), lambda x: x),
    "cat": (np.uint8, lambda x: engine.cat([x, x[:, :1]], 1), lambda x: np.hstack([x, x[:, :1]])),
    "sum": (np.float32, lambda x: x.sum((2, 3)), lambda x: x.sum((2, 3))),
    "max_pool": (
        np.float32,
        lambda x: F.max_pool2d(x, 8),
        lambda x: x.reshape(-1, 16, 4, 8, 4, 8).max((3, 5)),
    ),
    "avg_pool": (
        np.float32,
        lambda x: F.avg_pool2d(x, 8),
        lambda x: x.reshape(-1, 16, 4, 8, 4, 8).mean((3, 5)),
    ),
    "matmul": (
        np.float32,
        lambda x: x.permute(0, 2, 3, 1).flatten(1) @ tensor(weights(2**14, 4)),
        lambda x: x.transpose(0, 2, 3, 1).reshape(len(x), -1) @ weights(2**14, 4),
    ),
    "convolution": (
        np.float32,
        lambda x: F.conv2d(x, tensor(weights(2, 16, 3, 3)), stride=4),
        lambda x: convolved(x, weights(2, 16, 3, 3), 4),
    ),
    "convolution to as many": (
        BF16,
        in_half(lambda x: F.conv2d(x, tensor(weights(16, 16, 1, 1)))),
        lambda x: convolved(x, weights(16, 16, 1, 1), 1),
    ),
}


def within_caps(function, needed_gib):
    if host_memory.available() < (needed_gib + 2) * GIB:
        pytest.skip(f"needs {needed_gib} GiB of memory")
    return in_child(function, memory=(9 + needed_gib) * GIB, cpu_seconds=200)


@pytest.mark.parametrize("name", BY_ROW)
def test_the_first_and_last_rows(name):
    dtype, op, expected = BY_ROW[name]
    found = within_caps(lambda: op(huge(dtype))[ENDS].float().numpy().copy(), 5)
    np.testing.assert_allclose(found, expected(VALUES), rtol=2**-8 if dtype is BF16 else 1e-6)


def test_reductions_and_positions():
    def reduce():
        x = huge(np.float32).permute(0, 2, 3, 1).flatten()
        x[-2] = 200
        picked = x[engine.tensor([len(x) - 2])]
        return x.argmax().item(), picked.item(), x.sum().item()

    total = VALUES.sum() + 200 - VALUES[-1, -2, -1, -1]
    assert within_caps(reduce, 3) == (ROWS * VALUES[0].size - 2, 200, total)


def test_random_draws_do_not_wrap_round():
    def draw():
        x = engine.compile(lambda: (engine.rand(2**31 + 4096) * 256).to(engine.uint8))()
        return x[:4096].numpy().copy(), x[2**31 :].numpy().copy()

    first, last = within_caps(draw, 3)
    assert 120 < last.mean() < 135 and np.mean(first == last) < 0.02


def test_a_compiled_gradient():
    def differentiate():
        weight = tensor(weights(2, 16, 4, 4)).requires_grad_()

        @engine.compile
        def step(x):
            F.conv2d(x, weight, stride=4).sum().backward()
            return x.mean((0, 2, 3))

        return step(huge(np.float32)).numpy().copy(), weight.grad.numpy().copy()

    mean, gradient = within_caps(differentiate, 2)
    np.testing.assert_allclose(mean, VALUES.mean((0, 2, 3)) * len(ENDS) / ROWS, 1e-5)
    expected = VALUES.reshape(-1, 16, 8, 4, 8, 4).sum((0, 2, 4))
    np.testing.assert_allclose(gradient, [expected] * 2, 1e-6)
