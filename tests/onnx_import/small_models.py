"""Small ONNX models from the format's text syntax, and ONNX Runtime as the judge of them."""

import numpy as np
import onnx
import onnxruntime

from zoo import engine
from zoo.convert import from_onnx


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def make(text, opset=17, /, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name)
        for name, value in initializers.items()
    )
    return model


def reference(model, *arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def run(function, *arrays):
    with engine.no_grad():
        results = function(*map(engine.tensor, arrays))
    return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]


def assert_close(results, expected, tolerance=1e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        limit = tolerance * np.abs(wanted.astype(float)).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=limit)


def assert_agrees(model, *arrays, tolerance=1e-5):
    """Eagerly and compiled."""
    module, expected = from_onnx(model), reference(model, *arrays)
    assert_close(run(module, *arrays), expected, tolerance)
    assert_close(run(engine.compile(module), *arrays), expected, tolerance)
    return module


def classifier(batch="N"):
    """A convolution, batch-norm, dropout and a head with a softmax, with five classes."""
    return make(
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 5] p) {{
            c = Conv<pads = [1, 1, 1, 1]>(x, w)
            n = BatchNormalization(c, scale, shift, mean, var)
            r = Relu(n)
            m = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(r)
            f = Reshape(m, shape)
            ratio = Constant<value = float {{0.25}}>()
            d = Dropout(f, ratio)
            s = Gemm<transB = 1>(d, fc, bias)
            p = Softmax(s)
        }}""",
        w=normal(4, 3, 3, 3),
        scale=normal(4) + 3,
        shift=normal(4, seed=1),
        mean=normal(4, seed=2),
        var=normal(4) ** 2 + 20,
        shape=[1, -1] if batch == 1 else [-1, 16],
        fc=normal(5, 16) / 4,
        bias=normal(5),
    )
