"""Layers that are easy to define differently, against PyTorch's own, if it is installed."""
# ruff: noqa: E501 (a case reads best on one line)

import numpy as np
import pytest

from zoo import engine

torch = pytest.importorskip("torch")


def case(name, *args, shape, **kwargs):
    return pytest.param(name, args, kwargs, shape, id=name)


# fmt: off
CASES = [
    case("LSTM", 3, 5, 2, bidirectional=True, shape=(4, 2, 3)),
    case("GRU", 3, 5, 3, False, True, shape=(4, 2, 3)),
    case("RNN", 3, 5, 2, "relu", bidirectional=True, shape=(4, 3)),
    case("LSTMCell", 3, 5, shape=(2, 3)),
    case("GRUCell", 3, 5, shape=(3,)),
    case("RNNCell", 3, 5, shape=(2, 3)),
    case("Conv1d", 4, 6, 3, 2, 2, 2, 2, padding_mode="circular", shape=(2, 4, 9)),
    case("Conv2d", 2, 3, (2, 4), padding="same", padding_mode="reflect", shape=(2, 2, 5, 6)),
    case("Conv3d", 4, 2, (2, 3, 1), (2, 1, 2), 1, groups=2, padding_mode="replicate", shape=(4, 5, 4, 3)),
    case("ConvTranspose1d", 4, 6, 3, 1, 1, 2, 2, dilation=3, shape=(2, 4, 5)),
    case("ConvTranspose2d", 3, 2, 4, 2, 1, shape=(2, 3, 4, 5)),
    case("ConvTranspose3d", 4, 2, (3, 2, 1), 2, (1, 0, 1), 1, 2, shape=(2, 4, 3, 2, 4)),
    case("MaxPool1d", 3, 2, 1, 2, ceil_mode=True, shape=(3, 10)),
    case("AvgPool3d", 3, 2, 1, True, shape=(2, 2, 6, 5, 4)),
    case("AdaptiveAvgPool3d", (2, None, 3), shape=(2, 5, 3, 4)),
    case("Upsample", scale_factor=(1.7, 0.6), shape=(2, 2, 7, 9)),
    case("Upsample", 11, mode="nearest-exact", shape=(2, 2, 6)),
    case("Upsample", scale_factor=1.6, mode="linear", shape=(2, 2, 7)),
    case("Upsample", (5, 1), mode="bilinear", align_corners=True, shape=(2, 2, 3, 4)),
    case("Upsample", (9, 3), mode="bicubic", shape=(1, 2, 4, 7)),
    case("Upsample", scale_factor=2, mode="trilinear", shape=(1, 2, 2, 1, 3)),
    case("Upsample", (2, 3), mode="area", shape=(1, 2, 5, 7)),
    case("LocalResponseNorm", 4, 2.0, 0.6, 2.0, shape=(2, 7, 3, 2)),
    case("LayerNorm", (3, 4), shape=(2, 3, 4)),
    case("RMSNorm", 4, shape=(2, 3, 4)),
    case("GroupNorm", 2, 6, shape=(2, 6, 3, 2)),
    case("InstanceNorm2d", 3, affine=True, track_running_stats=True, shape=(2, 3, 4, 2)),
    case("InstanceNorm1d", 3, shape=(3, 5)),
    case("BatchNorm3d", 3, shape=(2, 3, 2, 4, 2)),
    case("PReLU", 3, shape=(2, 3, 4)),
    case("SELU", shape=(9,)),
    case("CELU", 0.5, shape=(9,)),
    case("Softsign", shape=(9,)),
    case("PixelShuffle", 2, shape=(2, 8, 3, 2)),
    case("ChannelShuffle", 2, shape=(2, 6, 3, 2)),
]
# fmt: on


def leaves(nested):
    return [x for part in nested for x in leaves(part)] if type(nested) is tuple else [nested]


def agree(ours, theirs):
    for own, other in zip(ours, theirs, strict=True):
        expected = other.detach().numpy()
        np.testing.assert_allclose(own.numpy(), expected, rtol=1e-4, atol=2e-5, strict=True)


def twins(name, *args, **kwargs):
    torch.manual_seed(0)
    ours, theirs = (getattr(side.nn, name)(*args, **kwargs) for side in (engine, torch))
    state = {key: engine.tensor(value.numpy()) for key, value in theirs.state_dict().items()}
    assert list(ours.state_dict()) == list(state)
    ours.load_state_dict(state)
    return ours, theirs


def both_passes(side, function, *arrays):
    inputs = [side.tensor(array, requires_grad=True) for array in arrays]
    results = leaves(function(*inputs))
    sum((result + 1).sin().sum() for result in results).backward()
    return [*results, *(tensor.grad for tensor in inputs)]


def drawn(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("name", "args", "kwargs", "shape"), CASES)
def test_layer(name, args, kwargs, shape):
    ours, theirs = twins(name, *args, **kwargs)
    for training in (True, False):
        pairs = (engine, ours), (torch, theirs)
        agree(*(both_passes(side, layer.train(training), drawn(*shape)) for side, layer in pairs))
        agree(*([param.grad for param in layer.parameters()] for _, layer in pairs))


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_packed_sequences(name):
    def run(side, layer):
        def packed(x):
            rnn = side.nn.utils.rnn
            output, state = layer(rnn.pack_padded_sequence(x, [2, 5, 1], True, False))
            return rnn.pad_packed_sequence(output, True)[0], state

        return both_passes(side, packed, drawn(3, 6, 2)) + [p.grad for p in layer.parameters()]

    ours, theirs = twins(name, 2, 4, 2, bidirectional=True)
    agree(run(engine, ours), run(torch, theirs))


@pytest.mark.parametrize("mask", [None, drawn(3, 4), np.tri(3, 4, -1, dtype=bool)])
def test_attention(mask):
    def run(side):
        def attend(*x):
            given = {"is_causal": True} if mask is None else {"attn_mask": side.tensor(mask)}
            return side.nn.functional.scaled_dot_product_attention(*x, **given)

        return both_passes(side, attend, drawn(2, 3, 5), drawn(2, 4, 5), drawn(2, 4, 6))

    agree(run(engine), run(torch))


@pytest.mark.parametrize("adjust", [None, "match_rms_adamw"])
def test_muon(adjust):
    def run(side):
        weight = side.tensor(drawn(9, 4), requires_grad=True)
        optimizer = side.optim.Muon([weight], lr=0.1, momentum=0.8, adjust_lr_fn=adjust)
        for step in range(3):
            weight.grad = side.tensor(drawn(3, 9, 4)[step])
            optimizer.step()
        return weight.detach().numpy() - drawn(9, 4)

    # PyTorch iterates in bfloat16.
    np.testing.assert_allclose(run(engine), run(torch), atol=0.01)
