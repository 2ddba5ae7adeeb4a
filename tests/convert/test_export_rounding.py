"""Where ONNX Runtime and the engine differ on a deep untrained net, float64 is the judge."""

import os

import numpy as np
import onnx
import pytest
from caffe_files import in_onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from zoo import engine
from zoo.convert import to_onnx
from zoo.convert.check import relative_error
from zoo.models.catalogue import model_class


def windows(x, settings, fill):
    top, left, bottom, right = settings["pads"]
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    down, across = settings["strides"]
    return sliding_window_view(padded, settings["kernel_shape"], (2, 3))[:, :, ::down, ::across]


def batch_norm(settings, x, *channelwise):
    gain, offset, mean, variance = (each[:, None, None] for each in channelwise)
    return (x - mean) / np.sqrt(variance + settings["epsilon"]) * gain + offset


def average_pool(settings, x):
    counted = windows(np.ones_like(x), settings, settings["count_include_pad"])
    return windows(x, settings, 0).sum((4, 5)) / counted.sum((4, 5))


OPERATORS = {
    "Add": lambda _, a, b: a + b,
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Concat": lambda s, *parts: np.concatenate(parts, s["axis"]),
    "Constant": lambda s: onnx.numpy_helper.to_array(s["value"]),
    "Conv": lambda s, x, w: np.einsum("nchwij,ocij->nohw", windows(x, s, 0), w, optimize=True),
    "Gemm": lambda _, x, weight, bias: x @ weight.T + bias,
    "GlobalAveragePool": lambda _, x: x.mean((2, 3), keepdims=True),
    "MaxPool": lambda s, x: windows(x, s, -np.inf).max((4, 5)),
    "Relu": lambda _, x: np.maximum(x, 0),
    "Reshape": lambda _, x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
}


def in_float64(graph, x):
    values = {t.name: onnx.numpy_helper.to_array(t).astype(float) for t in graph.initializer}
    values["x"] = x.astype(float)
    for node in graph.node:
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        values[node.output[0]] = OPERATORS[node.op_type](settings, *map(values.get, node.input))
    return values["output"]


@pytest.mark.skipif(not os.environ.get("ZOO_TEST_LARGE"), reason="slow: set ZOO_TEST_LARGE=1")
@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize(("name", "side"), [("resnet", 64), ("inception-v4", 107)])
def test_the_difference_is_magnified_rounding(name, side, bias):
    engine.manual_seed(0)
    model, random = model_class(name)(classes=3), np.random.default_rng(0)
    for module in model.modules():
        if isinstance(module, engine.nn.BatchNorm2d):
            module.momentum = 1.0
            engine.nn.init.constant_(module.bias, bias)
    x = random.random((4, 3, side, side), np.float32)
    with engine.no_grad():
        model(engine.rand(6, 3, side, side))
        ours = model.eval()(engine.tensor(x)).numpy()
    proto = to_onnx(model, x, input_names=["x"])
    exact = in_float64(proto.graph, x)
    theirs = in_onnxruntime(proto, {"x": x})["output"]
    nudged = in_float64(proto.graph, x * (1 + random.uniform(-1, 1, x.shape) * 2**-24))
    *errors, one_rounding = (relative_error(y, exact) for y in (ours, theirs, nudged))
    print(f"\n{name}, bias {bias}: engine {errors[0]:.1e}, ONNX Runtime {errors[1]:.1e}", end="")
    print(f", rounding the input alone {one_rounding:.1e}")
    assert max(errors) < (1e-4 if bias else 100 * one_rounding)
