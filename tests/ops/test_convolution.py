"""All three passes of every convolution algorithm, and large matrix products, against float64."""

from functools import cache, partial

import numpy as np
import pytest
from ops.arrays import BFLOAT16, leaf, relative_error, with_gradients
from ops.reference import Convolution

from zoo import engine

LIMITS = {"float32": 2e-5, "bfloat16": 6e-3}
PASSES = ("conv2d", "conv2d_input_grad", "conv2d_weight_grad")
ALGORITHMS = (
    "direct",
    "depthwise",
    "winograd F(2,3)",
    "winograd F(4,3)",
    "winograd F(3,4)",
    "winograd F(2,5)",
)


def case(images, inputs, outputs, size, kernel=(3, 3), groups=1, **settings):
    """Shapes and settings, in a form that can key a cache."""
    settings = {"padding": 1, "groups": groups, **settings}
    return (images, inputs, *size), (outputs, inputs // groups, *kernel), tuple(settings.items())


# fmt: off
NARROW = {
    "stem": case(3, 3, 16, (32, 32)),
    "one pixel": case(1, 8, 8, (1, 1)),
    "tiny maps": case(37, 24, 40, (2, 2)),
    "odd maps": case(5, 19, 23, (13, 11)),
    "many bands": case(2, 16, 16, (131, 45)),
    "long rows": case(1, 16, 9, (3, 701)),
    "no padding": case(7, 32, 17, (10, 14), padding=0),
    "wide padding": case(3, 17, 32, (9, 6), padding=(2, 5)),
    "strided": case(5, 16, 33, (17, 16), stride=2),
    "shortcut": case(5, 16, 32, (16, 15), (1, 1), stride=2, padding=0),
    "large stem": case(2, 3, 20, (47, 39), (11, 11), stride=4, padding=2),
    "stem in blocks of four": case(2, 3, 32, (61, 54), (11, 11), stride=4, padding=2),
    "stem in blocks of two": case(3, 3, 40, (29, 32), (7, 7), stride=2, padding=3),
    "five taps": case(3, 24, 33, (13, 14), (5, 5), padding=(2, 1)),
    "one input channel": case(5, 1, 33, (28, 27), (4, 4), stride=2),
    "one output pixel": case(9, 20, 3, (5, 7), (5, 7), padding=0),
    "two filters a channel": case(3, 19, 38, (9, 9), groups=19),
    "narrow groups": case(3, 96, 96, (13, 10), groups=24),
    "uneven groups": case(2, 48, 96, (9, 12), groups=3),
    "narrow groups, strided": case(2, 18, 30, (7, 8), groups=6, stride=2),
    "pointwise, padded": case(2, 128, 9, (5, 4), (1, 1), padding=(1, 0)),
    "depthwise": case(2, 19, 19, (61, 47), groups=19),
    "depthwise, dilated": case(5, 7, 7, (11, 6), groups=7, dilation=2, stride=2, padding=3),
}
WIDE = {
    "wide, tiny maps": case(17, 263, 131, (2, 2)),
    "wide, odd maps": case(3, 131, 263, (12, 11)),
    "wide input, odd maps": case(3, 263, 67, (11, 12)),
    "wide, four taps": case(3, 131, 67, (9, 12), (4, 4)),
    "wide, five taps": case(3, 67, 131, (10, 9), (5, 5), padding=2),
    "wide, strided": case(2, 263, 259, (5, 6), stride=2),
    "wide, pointwise": case(3, 521, 269, (7, 5), (1, 1), padding=0),
    "wide, depthwise": case(3, 131, 131, (9, 14), (5, 2), groups=131, stride=(2, 3)),
    "wide groups": case(2, 262, 134, (5, 5), groups=2, dilation=2),
}
# fmt: on
CASES = NARROW | WIDE


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def uneven(rng, shape):
    """Channels whose scales span four powers of ten."""
    return rng.standard_normal(shape) * 10 ** rng.uniform(-2, 2, (shape[1], 1, 1))


def rounded(array, dtype):
    return array.astype(dtype).astype(float)


@cache
def problem(shapes, precision, values=gaussian):
    """The incoming gradient, images and weights, and the result and gradients that they give."""
    rng, dtype = np.random.default_rng(0), np.dtype(precision)
    x, w = rounded(values(rng, shapes[0]), dtype), rounded(gaussian(rng, shapes[1]), dtype)
    exact = Convolution(x, w, **dict(shapes[2]))
    y = exact.output()
    incoming = rounded(values(rng, y.shape), dtype)
    return (incoming, x, w), (y, *exact.gradients(incoming))


def prepared(shapes, precision, arrays, layout="channels_last"):
    """A function that runs the three passes, and its arguments."""
    autocast = engine.autocast(enabled=precision == "bfloat16")
    step = with_gradients(autocast(partial(engine.conv2d, **dict(shapes[2]))))
    incoming, x = (leaf(array, precision, layout) for array in arrays[:2])
    return step, (incoming.detach(), x, leaf(arrays[2], layout=layout))


def check(mode, shapes, precision, values=gaussian, layout="channels_last"):
    arrays, expected = problem(shapes, precision, values)
    step, arguments = prepared(shapes, precision, arrays, layout)
    results = mode(step)(*arguments)
    assert [result.dtype.name for result in results] == [precision, precision, "float32"]
    errors = dict(zip(PASSES, map(relative_error, results, expected), strict=True))
    assert all(error <= LIMITS[precision] for error in errors.values()), (errors, shapes)


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("name", CASES)
def test_passes_are_within_the_error_limit(mode, name, precision):
    check(mode, CASES[name], precision)


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("name", ["tiny maps", "odd maps", "strided", "wide, odd maps"])
def test_channels_may_differ_widely_in_scale(name, precision):
    check(engine.compile, CASES[name], precision, uneven)


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
@pytest.mark.parametrize("precision", LIMITS)
def test_any_number_of_threads(threads, precision):
    engine.set_num_threads(threads)
    for shapes in [*NARROW.values(), WIDE["wide, tiny maps"]]:
        check(engine.compile, shapes, precision)


@pytest.mark.parametrize("cases", [NARROW, WIDE], ids=["narrow", "wide"])
def test_the_cases_reach_every_algorithm(cases, isa):
    if isa == "cuda":
        pytest.skip("cuDNN chooses its own algorithms")
    wanted = {f"{name} {algorithm}" for name in PASSES for algorithm in ALGORITHMS}
    wanted |= {"conv2d_input_grad narrow"} if cases is NARROW else set()
    engine.set_num_threads(2)
    for shapes in cases.values():
        if wanted:
            step, arguments = prepared(shapes, "float32", problem(shapes, "float32")[0])
            wanted -= {time.kernel for time in engine.compile(step).profile(*arguments, repeats=1)}
    assert not wanted


@pytest.mark.parametrize("threads", [1, 64])
def test_weights_are_read_again_at_each_call(mode, threads):
    engine.set_num_threads(threads)
    shapes = case(1, 70, 150, (7, 6))
    (_, x, w), (y, *_) = problem(shapes, "float32")
    images, weight = (leaf(array, layout="channels_last").detach() for array in (x, w))
    step = mode(lambda images: engine.conv2d(images, weight, padding=1))
    for factor in (1, -2):
        weight.copy_(weight * factor)
        assert relative_error(step(images), factor * y) <= LIMITS["float32"]


# Enough pixels and channels that 16-bit integers pay, with each algorithm.
INTEGER_CASES = {
    "winograd": (case(36, 131, 99, (8, 8)), ("avx2", "avx512_bf16", "emulated")),
    "narrow winograd": (case(16, 32, 48, (16, 16)), ("avx512_bf16", "emulated")),
    "direct": (case(5, 263, 131, (9, 9), (1, 1)), ("avx2",)),
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", INTEGER_CASES)
def test_integer_products_keep_the_range_of_bfloat16(name, isa):
    shapes, isas = INTEGER_CASES[name]
    if isa not in isas:
        pytest.skip("here nothing multiplies integers")
    engine.set_num_threads(1)
    (incoming, x, w), expected = problem(shapes, "bfloat16", uneven)
    step, arguments = prepared(shapes, "bfloat16", (incoming, x, w))
    kernels = [time.kernel for time in engine.compile(step).profile(*arguments, repeats=1)]
    assert [kernel.split()[-1] for kernel in kernels if "conv2d" in kernel] == ["int16"] * 3

    # The squares of these values would overflow or vanish in float32.
    for scale in (1.0, 2.0**80, 2.0**-80):
        results = step(*prepared(shapes, "bfloat16", (incoming / scale, x * scale, w))[1])
        for result, wanted, factor in zip(results, expected, (scale, 1 / scale, 1), strict=True):
            assert relative_error(result, wanted * factor) <= LIMITS["bfloat16"]

    # Large weights make up for faint channels, on both sides.
    rng = np.random.default_rng(1)
    inputs, outputs = (2.0 ** rng.integers(-6, 7, (size, 1, 1)) for size in w.shape[1::-1])
    (plain_incoming, plain_x, plain_w), (y, dx, _) = problem(shapes, "bfloat16")
    arrays = plain_incoming / outputs, plain_x / inputs, plain_w * inputs * outputs[:, None]
    results = step(*prepared(shapes, "bfloat16", arrays)[1])
    assert relative_error(results[0], y * outputs) <= LIMITS["bfloat16"]
    assert relative_error(results[1], dx * inputs) <= LIMITS["bfloat16"]

    for poison in (np.nan, np.inf):
        spoilt, gradient = x.copy(), incoming.copy()
        spoilt[1, 2, 1, 1] = gradient[1, 3, 2, 2] = poison
        results = step(*prepared(shapes, "bfloat16", (gradient, spoilt, w))[1])
        y, dx, dw = (np.isfinite(result.float().numpy()) for result in results)
        assert not (y[1, :, 2, 2].any() or dx[1, :, 1, 1].any() or dw[3].any() or dw[:, 2].any())
        assert np.delete(y, 1, 0).all() and np.delete(dx, 1, 0).all()
        assert np.delete(np.delete(dw, 3, 0), 2, 1).all()


@pytest.mark.parametrize("seed", range(8))
def test_random_geometry(mode, seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    for _ in range(10):
        is_plain = rng.random() < 0.4  # Winograd's domain.
        kernel, stride, dilation = [(3, 3), (1, 1), (1, 1)]
        if not is_plain:
            kernel, stride, dilation = pair(1, 5), pair(1, 4), pair(1, 3)
        groups = 1 if is_plain else int(rng.choice([1, 1, 2, 5]))
        inputs, outputs = (n * groups for n in pair(1, 40 // groups))
        size = [d * (k - 1) + n for d, k, n in zip(dilation, kernel, pair(1, 14), strict=True)]
        padding = tuple(int(rng.integers(0, k + 1)) if k > 1 else 0 for k in kernel)
        settings = {"stride": stride, "dilation": dilation, "padding": padding}
        shapes = case(int(rng.integers(1, 6)), inputs, outputs, size, kernel, groups, **settings)
        layout = rng.choice(["channels_last", "contiguous", "strided"])
        check(mode, shapes, str(rng.choice(list(LIMITS))), layout=layout)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("name", ["tiny maps", "odd maps", "strided"])
def test_nan_and_infinity_propagate_within_their_image(name, precision, poison, isa):
    if (isa, name) == ("cuda", "tiny maps"):
        pytest.skip("cuDNN need not multiply by the padding's zeros")
    shapes = CASES[name]
    incoming, x, w = (array.copy() for array in problem(shapes, precision)[0])
    x[1, 2, 1, 1] = incoming[1, 3, 1, 1] = poison
    exact = Convolution(x, w, **dict(shapes[2]))
    expected = (exact.output(), *exact.gradients(incoming))
    step, arguments = prepared(shapes, precision, (incoming, x, w))
    finite = [np.isfinite(result.float().numpy()) for result in step(*arguments)]
    for is_finite, wanted in zip(finite, expected, strict=True):
        assert not is_finite[~np.isfinite(wanted)].any()
    assert all(np.delete(is_finite, 1, axis=0).all() for is_finite in finite[:2])


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize(
    ("sizes", "layouts", "threads"),
    [
        ((100, 784, 500), ("contiguous", "transposed"), 2),
        ((523, 67, 263), ("transposed", "contiguous"), 3),
        ((3, 4099, 5), ("strided", "strided"), 7),
        ((1031, 3, 1), ("transposed", "transposed"), 1),
    ],
)
def test_matrix_products(mode, sizes, layouts, threads, precision):
    engine.set_num_threads(threads)
    rng = np.random.default_rng(0)
    a, b, g = (rounded(gaussian(rng, s), BFLOAT16) for s in (sizes[:2], sizes[1:], sizes[::2]))
    step = with_gradients(engine.autocast(enabled=precision == "bfloat16")(engine.matmul))
    factors = leaf(a, layout=layouts[0]), leaf(b, layout=layouts[1])
    results = mode(step)(leaf(g, precision).detach(), *factors)
    assert [result.dtype.name for result in results] == [precision, "float32", "float32"]
    for result, expected in zip(results, (a @ b, g @ b.T, a.T @ g), strict=True):
        assert relative_error(result, expected) <= LIMITS[precision]
