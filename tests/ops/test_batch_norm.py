"""Batch-norm's statistics, alone and fused into the convolutions on either side of it."""

import numpy as np
import pytest
from ops import reference
from ops.arrays import leaf, relative_error, with_gradients

from zoo import engine


def per_channel(reduce, array, **more):
    return reduce(array, (0, *range(2, array.ndim)), keepdims=True, **more)


def training_gradients(incoming, x, weight):
    """From Ioffe and Szegedy's paper: the gradients of the input, the weight and the bias."""
    deviation = np.sqrt(per_channel(np.var, x) + 1e-5)
    normal = (x - per_channel(np.mean, x)) / deviation
    centred = incoming - per_channel(np.mean, incoming)
    dx = centred - normal * per_channel(np.mean, incoming * normal)
    sums = (per_channel(np.sum, terms).ravel() for terms in (incoming * normal, incoming))
    return dx * weight.reshape(deviation.shape) / deviation, *sums


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    "shape", [(2, 1031), (33, 5, 7), (17, 19, 23, 29), (64, 1, 33, 31), (3, 4, 5, 6, 7)], ids=str
)
@pytest.mark.parametrize(("mean", "limit"), [(0, 2e-5), (1000, 2e-4)])
def test_training(mode, shape, layout, mean, limit):
    rng = np.random.default_rng(0)
    x, incoming, weight, bias = (
        rng.standard_normal(size).astype(np.float32).astype(float)
        for size in (shape, shape, shape[1], shape[1])
    )
    x[0] += 6  # With two values a channel, close ones would magnify the rounding.
    x = (x + mean).astype(np.float32).astype(float)
    running = engine.full([shape[1]], 2.0), engine.full([shape[1]], 3.0)
    step = with_gradients(lambda x, *affine: engine.batch_norm(x, *running, *affine, True, 0.25))
    tensors = [leaf(array, layout=layout) for array in (incoming, x, weight, bias)]
    y, dx, *sums = mode(step)(tensors[0].detach(), *tensors[1:])

    assert relative_error(y, reference.batch_norm(x, None, None, weight, bias, True)) < limit
    wanted_dx, *wanted_sums = training_gradients(incoming, x, weight)
    # With two values a channel, this gradient all but cancels.
    assert np.abs(dx.numpy() - wanted_dx).max() < limit * np.abs(incoming).max() * abs(weight).max()
    assert max(map(relative_error, sums, wanted_sums)) < limit
    assert relative_error(running[0], 1.5 + per_channel(np.mean, x).ravel() / 4) < 1e-6
    assert relative_error(running[1], 2.25 + per_channel(np.var, x, ddof=1).ravel() / 4) < 1e-5


def test_running_statistics_move_at_each_training_call_only(mode):
    mean, variance = engine.zeros(1), engine.ones(1)
    normalise = mode(lambda x, training: engine.batch_norm(x, mean, variance, training=training))
    x = engine.tensor([[8.0], [12.0]])
    for training in (True, False, True, True):
        normalise(x, training)
    kept = 0.9**3
    assert mean.item() == pytest.approx(10 * (1 - kept))
    assert variance.item() == pytest.approx(kept + 8 * (1 - kept))
    expected = (x.numpy() - mean.item()) / np.sqrt(variance.item() + 1e-5)
    assert relative_error(normalise(x, False), expected) < 1e-6


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "stride"),
    [((5, 19, 13, 11), 1), ((37, 24, 2, 2), 1), ((3, 5, 17, 9), 2), ((3, 131, 9, 11), 1)],
    ids=str,
)
def test_between_two_convolutions(mode, shape, stride, threads):
    engine.set_num_threads(threads)
    rng, channels = np.random.default_rng(0), shape[1]
    x, gain, bias = (rng.standard_normal(size) for size in (shape, channels, channels))
    w1, w2 = rng.standard_normal((2, channels, channels, 3, 3)) / channels**0.5

    first = reference.Convolution(x, w1, stride, 1)
    hidden = first.output()
    normal = reference.batch_norm(hidden, None, None, gain, bias, True)
    second = reference.Convolution(np.maximum(normal, 0), w2, 1, 1)
    y = second.output() + hidden
    incoming = rng.standard_normal(y.shape)
    d_active, dw2 = second.gradients(incoming)
    d_hidden, d_gain, d_bias = training_gradients(d_active * (normal > 0), hidden, gain)
    assert np.abs(normal).min() > 1e-5, "a value sits on the kink of ReLU"
    expected = (y, *first.gradients(d_hidden + incoming), d_gain, d_bias, dw2)

    def block(x, w1, gain, bias, w2):
        hidden = engine.conv2d(x, w1, None, stride, 1)
        active = engine.batch_norm(hidden, None, None, gain, bias, True).relu()
        return engine.conv2d(active, w2, None, 1, 1) + hidden

    tensors = [leaf(a, layout="channels_last") for a in (incoming, x, w1, gain, bias, w2)]
    results = mode(with_gradients(block))(tensors[0].detach(), *tensors[1:])
    for result, wanted in zip(results, expected, strict=True):
        assert relative_error(result, wanted) < 4e-5  # Two layers' worth.
