"""Accuracy across the whole range of floats, special values, and conversion between types."""

import numpy as np
import pytest
from ops import reference
from ops.arrays import BFLOAT16, relative_error, widened
from ops.rows import ANY, INTEGERS

from zoo import engine

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT32 = np.finfo(np.float32)
SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 2, 3, 1e30, -1e30, np.inf, -np.inf, np.nan])
# The reference, and the error allowed in units of float32's epsilon, relative to each value.
FUNCTIONS = {
    "exp": (np.exp, 2),
    "expm1": (np.expm1, 4),
    "log": (np.log, 3),
    "log1p": (np.log1p, 4),
    "tanh": (np.tanh, 4),
    "sigmoid": (reference.sigmoid, 3),
    "erf": (reference.erf, 8),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
    "sqrt": (np.sqrt, 1),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "reciprocal": (np.reciprocal, 1),
    "relu": (lambda x: np.maximum(x, 0), 0),
    **{name: (getattr(np, name), 0) for name in ("floor", "ceil", "round", "trunc", "sign", "abs")},
}


def assert_close(result, expected, epsilons):
    """Infinities and NaN must match. Kernels flush denormal results to zero."""
    wanted = expected.astype(np.float32)
    np.testing.assert_allclose(result.numpy(), wanted, epsilons * FLOAT32.eps, 2 * FLOAT32.tiny)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy_over_the_whole_range(name):
    sizes = [np.geomspace(1e-37, 3e38, 9001), np.linspace(0, 110, 8801), np.linspace(0, 2, 9001)]
    x = np.concatenate([*sizes, *(-size for size in sizes), SPECIAL]).astype(np.float32)
    function, epsilons = FUNCTIONS[name]
    assert_close(getattr(engine, name)(engine.from_numpy(x)), function(widened(x)), epsilons)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "div", "pow", "maximum", "minimum", "remainder", "floor_divide"]
)
def test_every_pair_of_special_values(mode, name, isa):
    function = getattr(np, {"sub": "subtract", "mul": "multiply", "div": "divide"}.get(name, name))
    a, b = SPECIAL[:, None], SPECIAL
    result = mode(getattr(engine, name))(engine.from_numpy(a), engine.from_numpy(b))
    epsilons = 4 if (name, isa) == ("pow", "cuda") else 1  # As CUDA documents its powf.
    assert_close(result, function(widened(a), widened(b)), epsilons)


def test_nan_survives_clamping():
    x = engine.tensor([np.nan, 5])
    assert x.clamp(0, 1).isnan().tolist() == [True, False]
    assert x.clamp(np.nan, 1).isnan().all() and x.clamp(max=x.flip(0)).isnan().all()


def test_the_sign_of_a_constant_zero_is_kept(mode):
    both = mode(lambda x: (1 / (x * 0.0), 1 / (x * -0.0)))
    assert [result.item() for result in both(engine.ones(1))] == [np.inf, -np.inf]


@pytest.mark.parametrize("name", ["sum", "mean", "amax", "amin", "prod", "var", "norm"])
@pytest.mark.parametrize("dim", [0, 1])
def test_nan_survives_reductions(name, dim):
    x = engine.ones(37, 37)
    x[5, 5] = np.nan
    assert engine.isnan(getattr(engine, name)(x, dim=dim)).nonzero().tolist() == [[5]]


@pytest.mark.parametrize("pool", [engine.max_pool2d, engine.avg_pool2d])
@pytest.mark.parametrize("place", [(2, 0), (2, 1), (3, 0), (3, 1)], ids=str)
def test_nan_survives_pooling(pool, place):
    x = engine.ones(1, 19, 4, 4)
    x[0, 17][place] = np.nan
    assert pool(x, 2).isnan().nonzero().tolist() == [[0, 17, 1, 0]]


def test_max_pooling_of_minus_infinity_sends_the_gradient_to_the_first():
    x = engine.full((1, 1, 2, 4), -np.inf, requires_grad=True)
    y = engine.max_pool2d(x, 2)
    y.backward(engine.ones_like(y))
    assert y.tolist() == [[[[-np.inf, -np.inf]]]]
    assert x.grad[0, 0].tolist() == [[1, 0, 1, 0], [0, 0, 0, 0]]


def test_softmax_neither_overflows_nor_minds_minus_infinity():
    x = engine.tensor([1e4, 1e4, -1e4, -np.inf])
    assert x.softmax(0).tolist() == [0.5, 0.5, 0, 0]
    assert x.log_softmax(0)[:3].tolist() == pytest.approx([-np.log(2)] * 2 + [-2e4 - np.log(2)])
    assert x[3:].logsumexp(0).item() == -np.inf


@pytest.mark.parametrize(("shape", "dim"), [((3_000_000,), 0), ((400_000, 8), 0)])
def test_long_sums_do_not_drift(mode, shape, dim):
    x = np.full(shape, 0.1, np.float32)
    assert relative_error(mode(engine.sum)(engine.from_numpy(x), dim), widened(x).sum(dim)) < 2e-5


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("float16")], ids=str)
def test_16_bit_conversion_is_exact(mode, dtype, isa):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    exact = every.astype(np.float32)
    np.testing.assert_array_equal(mode(engine.Tensor.float)(engine.from_numpy(every)), exact)

    # Each value, the ties between neighbours, and the floats on either side of those.
    ties = ((widened(exact[:-1]) + exact[1:]) / 2).astype(np.float32)
    edges = np.float32([65519.996, 65520, FLOAT32.max, -FLOAT32.max])
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), edges])
    narrow = getattr(engine, dtype.name)
    stored, fused = mode(lambda x: (x.to(narrow), x.to(narrow).float()))(engine.from_numpy(x))
    expected = widened(x.astype(dtype))
    for result in (stored, fused):
        rounded = widened(result.numpy())
        # The instruction that rounds to bfloat16 takes denormals for zero.
        may_flush = (np.abs(x) < FLOAT32.smallest_normal) & (isa == "avx512_bf16")
        is_flushed = may_flush & (rounded == 0)
        np.testing.assert_array_equal(rounded, np.where(is_flushed, 0, expected))


@pytest.mark.parametrize("source", ANY, ids=str)
def test_conversion_between_all_types(mode, source):
    x = np.array([0, 0.5, 1, 2.75, 100, 127.5, 255] * 5).astype(source)
    convert = mode(lambda x: [x.to(getattr(engine, target.name)) for target in ANY])
    for result, target in zip(convert(engine.from_numpy(x)), ANY, strict=True):
        assert result.numpy().dtype == target
        assert result.tolist() == widened(x).astype(target).tolist()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_are_exact_and_wrap_as_in_numpy(mode, dtype):
    limits = np.iinfo(dtype)
    b = np.array([limits.min, limits.max, limits.max - 1, 0, 1, 7, -1]).astype(dtype)
    a = b[:, None]

    def formulas(a, b):
        return a + b, a - b, a * b, a // b, a % b, a == b, a < b, (a + b) // 3, (a * b) > 5

    results = mode(formulas)(engine.from_numpy(a), engine.from_numpy(b))
    assert [r.tolist() for r in results] == [r.tolist() for r in formulas(a, b)]
