"""Exported `forward` code, in ONNX Runtime, against the engine at other sizes than it was given."""

import inspect

import numpy as np
import pytest
from caffe_files import assert_close, declared, in_onnxruntime

from zoo import engine as E
from zoo.convert import to_onnx
from zoo.convert.export.rules import RULES
from zoo.convert.metadata import ModelFacts
from zoo.datasets import Preprocessing
from zoo.engine import nn
from zoo.engine.nn import functional as F
from zoo.errors import ZooError


class Forward(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def sample(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def flat(result):
    return (
        [t for part in result for t in flat(part)] if isinstance(result, tuple | list) else [result]
    )


def assert_agrees(model, proto, *arrays):
    with E.no_grad():
        wanted = flat(model.eval()(*(E.tensor(array) for array in arrays)))
    feeds = {port.name: array for port, array in zip(proto.graph.input, arrays, strict=True)}
    for got, tensor in zip(in_onnxruntime(proto, feeds).values(), wanted, strict=True):
        assert got.dtype == tensor.numpy().dtype
        assert_close(got.astype(np.float64), tensor.numpy().astype(np.float64))


def written_through_views(x):
    y = x * 2
    row, turned = y[:, 1], y.transpose(1, 2)
    row += 1
    y[:, :, ::2, -1] = x[:, :, ::2, 0]
    turned[:, 0].relu_()
    y[y > 2] = 0
    y[:, [0, 3]] = 5
    return y, row, turned, x


def assembled(x):
    result = x.new_zeros(len(x), 3)
    for column in range(3):
        result[:, column] = x[:, column].sum((1, 2))
    pieces = [result]
    for _ in range(2):
        pieces.append(E.cat(pieces, 1) + 1)
    return pieces


def whole(x):
    return (x * 4).long()


UNARY = (
    "abs ceil cos erf exp expm1 floor neg round sigmoid sign sin tanh trunc atan sinh cosh asinh"
)
ACTIVATIONS = """relu relu6 leaky_relu elu celu selu gelu silu mish softplus softsign logsigmoid
    hardtanh hardsigmoid hardswish normalize"""
FUNCTIONS = {
    "unary": lambda x: [getattr(E, name)(x) for name in UNARY.split()],
    "positive": lambda x: [f(x.abs() + 1) for f in (E.log, E.log1p, E.sqrt, E.rsqrt, E.acosh)],
    "activations": lambda x: [getattr(F, name)(x * 3) for name in ACTIVATIONS.split()],
    "in place": lambda x: [F.relu6(x * 9, inplace=True), F.silu(x + 0, True), (x + 1).mul_(x)],
    "arithmetic": lambda x: [2 - x, 3 / (x * x + 1), x**2, x.abs() ** 1.3, x % 0.7, x // -0.7],
    "integers": lambda x: [
        whole(x) // 3,
        whole(x) % -3,
        E.fmod(whole(x), 3),
        whole(x).int().relu(),
    ],
    "masks": lambda x: [(x > 0) & (x <= 1), ~(x >= 0) | (x != x), (x < 0) ^ (x == 1), x.bool()],
    "choices": lambda x: [
        E.where(x > 0, x, 2),
        x.clamp(min=0),
        x.clamp(-x.abs(), x * 0 + 1),
        x.triu(1),
    ],
    "sums": lambda x: [x.sum(), x.mean((2, 3)), x.prod(1, True), x.std(0), x.var(), (x > 0).sum(1)],
    "extremes": lambda x: [x.amax(-1), *x.min(1), x.argmax(), x.argmin(0), (x > 1).any(1), x.max()],
    "softmax": lambda x: [
        x.softmax(1),
        x.log_softmax(0),
        x.logsumexp(2),
        x.cumsum(0),
        x.norm(3, 1),
    ],
    "sorting": lambda x: [*whole(x).sort(1, True), *x.topk(2), x.argsort(0)],
    "views": lambda x: [
        x.view(len(x), -1),
        x.flatten(0, 1),
        x.permute(3, 0, 2, 1),
        x[None, ..., 1],
    ],
    "slices": lambda x: [x[-1], x[1:], x[: len(x) - 1], x[::2], *x.chunk(2, 1), x.flip((0, 2))],
    "joins": lambda x: [
        E.cat([x, whole(x)]),
        E.stack([x, x], 2),
        x.repeat(2, 1, 1, 2),
        x.roll(1, 2),
    ],
    "padding": lambda x: [F.pad(x, (1, -1, 2, 0), value=3), F.pad(x, (2, 1, 0, 1), "reflect")],
    "sizes": lambda x: [x / len(x), E.arange(len(x)), E.ones(2 * len(x) + 1), E.arange(1, 2, 0.1)],
    "picks": lambda x: [
        x[E.arange(len(x)), x[:, :, 0, 0].argmax(1)],
        x[:, [2, -1]],
        x[:, whole(x[0]) % 4],
    ],
    "scatter": lambda x: [x.scatter_add(1, whole(x) % 4, x), F.one_hot(whole(x) % 3, 3)],
    "products": lambda x: [x @ x.mT, x[:, 0, 0] @ x[0, 0, 0], E.einsum("ncij,ndij->ncd", x, x)],
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "max pools": lambda x: [
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.max_pool2d(x, 2, 3, 1, 2, True),
    ],
    "averages": lambda x: [F.avg_pool2d(x, 3, 2, 1, True, count) for count in (True, False)],
    "adaptive": lambda x: [
        pool(x, size)
        for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d)
        for size in (1, (4, 9), (None, 2))
    ],
    "resizing": lambda x: [
        *(F.interpolate(x, (9, 4), mode=m) for m in ("nearest", "bilinear", "bicubic", "area")),
        F.interpolate(x, scale_factor=3),
        F.interpolate(x, scale_factor=1.7, mode="bilinear"),
        F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
    ],
    "shuffles": lambda x: [F.channel_shuffle(x, 2), F.pixel_shuffle(x, 2)],
    "local response": lambda x: [F.local_response_norm(x, size, alpha=2) for size in (2, 3)],
    "written through views": written_through_views,
    "assembled": assembled,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forward_code(name):
    model = Forward(FUNCTIONS[name])
    assert_agrees(model, to_onnx(model, sample(2, 4, 6, 7)), sample(5, 4, 6, 7))


def test_every_rule_takes_the_parameters_of_its_engine_function():
    """They go by name. So an op that renames or gains one must have its rule looked at."""
    for code, rule in RULES.items():
        arguments = inspect.getargs(code)
        given = dict.fromkeys(filter(None, (*arguments.args, arguments.varargs, arguments.varkw)))
        try:
            inspect.signature(rule.write).bind("to", **given)
            inspect.signature(rule.applies).bind(**given)
        except TypeError as error:
            pytest.fail(f"The rule {rule.write.__name__} does not fit {code}: {error}")


LAYERS = {
    "Conv": lambda: nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 0), dilation=2, groups=2),
    "Conv same": lambda: nn.Conv2d(4, 2, 2, padding="same"),
    "Conv 1-D": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 3, 2), nn.MaxPool1d(2)),
    "ConvTranspose": lambda: nn.ConvTranspose2d(4, 6, 3, 2, (1, 0), output_padding=1, groups=2),
    "BatchNormalization": lambda: nn.BatchNorm2d(4),
    "BatchNormalization by the batch": lambda: nn.BatchNorm2d(4, track_running_stats=False),
    "LayerNormalization": lambda: nn.Sequential(nn.LayerNorm((6, 7)), nn.GroupNorm(2, 4)),
    "Gemm": lambda: nn.Sequential(nn.Linear(7, 2), nn.Dropout(), nn.Flatten(), nn.Linear(48, 3)),
    "Where": lambda: nn.PReLU(4),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_become_ordinary_operators(name):
    model = LAYERS[name]()
    model(E.tensor(sample(3, 4, 6, 7) + 2))  # Moves the running statistics.
    proto = to_onnx(model, sample(1, 4, 6, 7))
    assert model.training
    assert name.split()[0] in [node.op_type for node in proto.graph.node]
    assert_agrees(model, proto, sample(5, 4, 6, 7))


class Recurrent(nn.Module):
    def __init__(self, kind, **settings):
        super().__init__()
        self.rnn = kind(3, 4, 2, batch_first=True, bidirectional=True, **settings)

    def forward(self, x, lengths):
        return self.rnn(x, lengths=lengths), self.rnn(x)[0][:, -1]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(nn.LSTM, {}), (nn.GRU, {}), (nn.RNN, {"bias": False}), (nn.RNN, {"nonlinearity": "relu"})],
)
def test_recurrent_layers_keep_a_free_length(kind, settings):
    model = Recurrent(kind, **settings)
    free = {"x": {0: "batch", 1: "length"}, "lengths": {0: "batch"}}
    proto = to_onnx(model, (sample(2, 4, 3), np.array([4, 1])), free_axes=free)
    assert [node.op_type for node in proto.graph.node].count(kind.__name__) == 8
    assert_agrees(model, proto, sample(4, 9, 3), np.array([9, 0, 1, 5]))


def test_height_and_width_can_be_free():
    conv = nn.Conv2d(4, 4, 3, stride=2)
    model = Forward(lambda x: F.interpolate(conv(x), x.shape[2:], mode="bilinear").flatten(2))
    proto = to_onnx(model, sample(1, 4, 8, 8), free_axes={"x": {0: "batch", 2: "h", 3: "w"}})
    assert_agrees(model, proto, sample(1, 4, 13, 6))


def test_names_and_metadata_reach_the_file(tmp_path):
    import onnx

    preprocessing = Preprocessing((1, 2, 2), mean=(0.5,), std=(0.25,))
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2))
    options = {"classes": ["no", "yes"], "preprocessing": preprocessing, "output_names": ["logits"]}
    proto = to_onnx(model, sample(1, 1, 2, 2), tmp_path / "m.onnx", **options)
    saved = onnx.load(tmp_path / "m.onnx")
    assert saved == proto
    assert declared(saved.graph.output) == {"logits": ["batch", 2]}
    assert [tensor.name for tensor in saved.graph.initializer] == ["1.weight", "1.bias"]
    facts = ModelFacts.read({entry.key: entry.value for entry in saved.metadata_props})
    assert (facts.classes, facts.preprocessing) == (("no", "yes"), preprocessing)


KEPT = E.zeros(3)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * x.sum().item(), r"reads a tensor's values in Python \(item\)"),
        (lambda x: x[x > 0], "nonzero"),
        (lambda x: x * 2 if len(x) > 100 else x + 2, "other steps|changes with a free size"),
        (lambda x: x if len(x) == 1 else x - x.mean(0), "free size batch is 1"),
        (lambda x: x * (3 if len(x) == 1 else 2), "free size batch is 1"),
        (lambda x: E.stack([row * 2 for row in x]), "other steps"),
        (lambda x: x * (1 / len(x)), r"mul \(.*test_export_ops.py, line \d+\).*free_axes=\{\}"),
        (lambda x: x + E.tensor(np.ones((len(x), 1))), "computed in Python"),
        (lambda x: x + E.tensor(np.random.default_rng().random(3)), "computed in Python"),
        (lambda x: x[: (len(x) + 1) // 4], "changes with a free size"),
        (lambda x: x.reshape(6), "batch = 3"),
        (lambda x: KEPT.add_(x.sum(0)), "outlives the call"),
        (lambda x: x.long() & 3, "bitwise_and"),
        (lambda x: E.randint(5, (3,)) + x, "does not cover randint"),
        (lambda x: x.half(), "float16"),
        (lambda x: 3, "returns no tensor"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(function, words, tmp_path):
    with pytest.raises(ZooError, match=words):
        to_onnx(Forward(function), sample(2, 3), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_squeezing_a_batch_of_one_is_no_branch():
    model = Forward(lambda x: x.mean(1, True).squeeze().relu())
    assert_agrees(model, to_onnx(model, sample(2, 3)), sample(5, 3))


def test_a_fixed_batch_size_allows_a_loop_over_the_batch():
    model = Forward(lambda x: E.stack([row * index for index, row in enumerate(x)]))
    assert_agrees(model, to_onnx(model, sample(3, 2), free_axes={}), sample(3, 2) + 1)


@pytest.mark.cuda
def test_a_model_on_the_gpu_exports():
    model = nn.Sequential(nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2), Forward(lambda x: x[:, [1]]))
    proto = to_onnx(model.to("cuda"), sample(1, 4, 3, 3))
    assert_agrees(model.to("cpu"), proto, sample(2, 4, 3, 3))
