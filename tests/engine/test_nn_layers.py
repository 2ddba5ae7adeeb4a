"""Layers, activations and initialisers against their formulas."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from small_net import array, assert_close, assert_matches_reference, floats, leaf

from zoo import engine
from zoo.engine import nn


def logistic(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "ReLU": ({}, lambda x: np.maximum(x, 0)),
    "ReLU6": ({}, lambda x: np.clip(x, 0, 6)),
    "LeakyReLU": ({"negative_slope": 0.2}, lambda x: np.maximum(x, 0.2 * x)),
    "ELU": ({"alpha": 0.7}, lambda x: np.where(x > 0, x, 0.7 * (np.exp(x) - 1))),
    "SiLU": ({}, lambda x: x * logistic(x)),
    "Mish": ({}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    "Hardtanh": ({"min_val": -2, "max_val": 3}, lambda x: np.clip(x, -2, 3)),
    "Hardsigmoid": ({}, lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    "Hardswish": ({}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "GELU": ({}, lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2),
    "Softplus": ({"beta": 2}, lambda x: np.logaddexp(0, 2 * x) / 2),
    "Sigmoid": ({}, logistic),
    "LogSigmoid": ({}, lambda x: -np.logaddexp(0, -x)),
    "Tanh": ({}, np.tanh),
    "Softmax": ({"dim": 0}, lambda x: np.exp(x) / np.exp(x).sum()),
    "LogSoftmax": ({"dim": 0}, lambda x: x - np.log(np.exp(x).sum())),
}
IN_PLACE = list(ACTIVATIONS)[:9]
POINTS = np.append(4 * floats(21), np.float32([-100, 100]))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name):
    settings, reference = ACTIVATIONS[name]
    assert_matches_reference(getattr(nn, name)(**settings), reference, POINTS)


@pytest.mark.parametrize("name", IN_PLACE)
def test_activation_in_place_changes_its_input(name):
    settings, reference = ACTIVATIONS[name]

    def overwritten(x):
        x = x * 1
        assert getattr(nn, name)(**settings, inplace=True)(x) is x
        return x

    assert_matches_reference(overwritten, reference, POINTS)


def test_gelu_with_tanh():
    def reference(x):
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))

    assert_matches_reference(nn.GELU("tanh"), reference, POINTS)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_keeps_its_type_and_passes_nan_on(name):
    layer = getattr(nn, name)(**ACTIVATIONS[name][0])
    output = layer(engine.tensor([math.nan, 1.0]).to(engine.bfloat16))
    assert output.dtype == engine.bfloat16
    assert math.isnan(output[0].item())


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradients_at_the_kinks_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    gradients = []
    for framework in (engine, torch):
        x = leaf([-3, -2, 0, 3, 6], framework)
        getattr(framework.nn, name)(**ACTIVATIONS[name][0])(x).sum().backward()
        gradients.append(array(x.grad))
    assert_close(*gradients)


@pytest.mark.parametrize(
    ("kernel", "padding", "dilation", "pads"),
    [
        (3, "same", 1, [(1, 1), (1, 1)]),
        ((2, 4), "same", 1, [(0, 1), (1, 2)]),
        ((2, 3), "same", (3, 2), [(1, 2), (2, 2)]),
        (3, "valid", 1, [(0, 0), (0, 0)]),
        (3, (2, 0), 1, [(2, 2), (0, 0)]),
    ],
)
def test_convolution_padding(kernel, padding, dilation, pads):
    layer = nn.Conv2d(2, 3, kernel, padding=padding, dilation=dilation)
    weight, bias, (rows, columns) = array(layer.weight), array(layer.bias), layer.dilation
    span = (rows * (weight.shape[2] - 1) + 1, columns * (weight.shape[3] - 1) + 1)

    def reference(x):
        windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *pads]), span, axis=(2, 3))
        products = np.einsum("nchwij,ocij->nohw", windows[..., ::rows, ::columns], weight)
        return products + bias[:, None, None]

    assert_matches_reference(layer, reference, floats(1, 2, 4, 5))


def test_convolution_weights_are_channels_last():
    assert nn.Conv2d(4, 6, (3, 5)).weight.stride() == (60, 1, 20, 4)


@pytest.mark.parametrize(
    ("layer", "reduce"),
    [
        (nn.MaxPool2d(2), np.max),
        (nn.AvgPool2d(2), np.mean),
        (nn.AdaptiveMaxPool2d((2, 3)), np.max),
        (nn.AdaptiveAvgPool2d((2, 3)), np.mean),
    ],
)
def test_pooling(layer, reduce):
    assert_matches_reference(
        layer, lambda x: reduce(x.reshape(1, 2, 2, 2, 3, 2), axis=(3, 5)), floats(1, 2, 4, 6)
    )


@pytest.mark.parametrize("wrap", [lambda layer: layer, engine.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("momentum", [0.3, None])
@pytest.mark.parametrize("shape", [(5, 3), (4, 3, 2), (2, 3, 2, 3)])
def test_batch_norm_tracks_statistics_then_uses_them(shape, momentum, wrap):
    layer = (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(3, momentum=momentum)
    run, axes = wrap(layer), (0, *range(2, len(shape)))
    mean, var = 0, 1
    for count in (1, 2, 3):
        x = floats(*shape, seed=count) * count + 1
        centre, spread = x.mean(axes, np.float64, keepdims=True), x.var(axes, np.float64, None)
        spread = spread.reshape(centre.shape)
        assert_close(run(engine.from_numpy(x)), (x - centre) / np.sqrt(spread + 1e-5))
        share, samples = momentum or 1 / count, x.size // 3
        mean = mean + share * (centre - mean)
        var = var + share * (spread * samples / (samples - 1) - var)
    layer.eval()
    assert_close(run(engine.from_numpy(x)), (x - mean) / np.sqrt(var + 1e-5))
    assert layer.num_batches_tracked.item() == 3


def test_batch_norm_without_state_uses_the_batch_even_to_evaluate():
    layer = nn.BatchNorm1d(2, affine=False, track_running_stats=False).eval()
    assert layer.state_dict() == {}
    assert_matches_reference(
        layer, lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5), floats(5, 2)
    )


def test_dropout_scales_what_it_keeps_and_its_gradient_matches():
    engine.manual_seed(0)
    x, layer = leaf(np.ones((200, 100))), nn.Dropout(0.2)
    output = layer(x)
    output.sum().backward()
    assert_close(np.unique(array(output)), [0, 1.25])
    assert (array(output) == 0).mean() == pytest.approx(0.2, abs=0.01)
    assert_close(x.grad, array(output))
    assert layer.eval()(x) is x
    assert not array(nn.Dropout(1)(x)).any()


def test_dropout2d_drops_whole_channels():
    engine.manual_seed(0)
    output = array(nn.Dropout2d(0.5)(engine.ones(20, 30, 2, 3)))
    assert (output == output[:, :, :1, :1]).all()
    assert output.mean() == pytest.approx(1, abs=0.15)
    assert output[:, :, 0, 0].std(0).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Conv2d(3, 8, 3, groups=2), "groups=2 must divide"),
        (lambda: nn.Conv2d(3, 8, (3, 3, 3)), "kernel_size must be"),
        (lambda: nn.Conv2d(3, 8, 3, stride=0), "stride must be"),
        (lambda: nn.Conv2d(3, 8, 3, stride=2, padding="same"), "stride of 1"),
        (lambda: nn.Conv2d(3, 8, 3, padding="full"), "padding must be"),
        (lambda: nn.Linear(64 / 2, 10), "in_features must be an integer"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
        (lambda: nn.BatchNorm2d(3)(engine.ones(2, 3)), r"\(N, C, H, W\), not \(2, 3\)"),
        (lambda: nn.init.kaiming_normal_(engine.ones(3)), "two dimensions"),
        (lambda: nn.init.kaiming_normal_(engine.ones(3, 3), mode="in"), "fan_in"),
        (lambda: nn.init.calculate_gain("swish"), "choose from"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("fill", "std", "kurtosis"),
    [
        (lambda weight: weight, (1 / 3 / 288) ** 0.5, 1.8),
        (nn.init.xavier_uniform_, (2 / (288 + 576)) ** 0.5, 1.8),
        (lambda weight: nn.init.xavier_normal_(weight, gain=3), 3 * (2 / (288 + 576)) ** 0.5, 3),
        (lambda weight: nn.init.kaiming_uniform_(weight, a=1), (1 / 288) ** 0.5, 1.8),
        (lambda weight: nn.init.kaiming_normal_(weight, 0, "fan_out", "relu"), (2 / 576) ** 0.5, 3),
        (lambda weight: nn.init.trunc_normal_(weight, std=0.02), 0.02, 3),
        (nn.init.trunc_normal_, 0.8796, 2.366),
    ],
)
def test_initialisers_draw_their_distribution(fill, std, kurtosis):
    engine.manual_seed(0)
    values = array(fill(nn.Conv2d(32, 64, 3).weight)).astype(np.float64)
    assert abs(values.mean()) < 0.03 * std
    assert values.std() == pytest.approx(std, rel=0.02)
    assert (values**4).mean() / values.var() ** 2 == pytest.approx(kurtosis, rel=0.05)


def test_truncated_normal_far_in_a_tail():
    engine.manual_seed(0)
    values = array(nn.init.trunc_normal_(engine.empty(4000), a=10, b=math.inf))
    assert values.min() >= 10
    assert values.mean() == pytest.approx(10.098, abs=0.01)  # The inverse Mills ratio at 10.


@pytest.mark.parametrize("shape", [(3, 2, 2, 2), (7, 3)])
def test_orthogonal(shape):
    matrix = array(nn.init.orthogonal_(engine.empty(*shape), gain=2)).reshape(shape[0], -1)
    assert_close(np.linalg.svd(matrix, compute_uv=False), [2, 2, 2])
