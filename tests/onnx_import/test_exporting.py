"""Imported models, exported again."""

import numpy as np
import pytest
from onnx_import.small_models import assert_close, classifier, make, normal, reference, run

from zoo.convert import from_onnx, to_onnx


def batch_of(proto):
    size = proto.graph.input[0].type.tensor_type.shape.dim[0]
    return size.dim_param or size.dim_value


def test_a_file_made_for_training_is_exported_in_eval_mode():
    statistics = {"scale": normal(3), "shift": normal(3, seed=1), "mean": normal(3, seed=2)}
    text = """(float[N, 3] x) => (float[N, 3] y) {
        n, m, v = BatchNormalization<training_mode = 1>(x, scale, shift, mean, var)
        y = Dropout(n, ratio, is_on)
    }"""
    var = normal(3) ** 2 + 1
    model = from_onnx(make(text, **statistics, var=var, ratio=np.float32(0.5), is_on=True))
    x = normal(4, 3)
    wanted = (x - statistics["mean"]) / np.sqrt(var + 1e-5) * statistics["scale"]
    assert_close(reference(to_onnx(model), x), [wanted + statistics["shift"]])
    assert model.training


def test_a_batch_of_one_becomes_free():
    original, x = classifier(batch=1), normal(5, 3, 8, 8)
    wanted = np.concatenate([reference(original, row[None])[0] for row in x])
    assert_close(reference(to_onnx(from_onnx(original)), x), [wanted])


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean(x)  y = Sub(x, m)",
        "f = Reshape(x, flat)  y = Reshape(f, row)",
        "m = ReduceMean(x)  s = Mul(m, tiny)  y = Add(x, s)",
    ],
)
def test_a_graph_that_would_mix_samples_keeps_its_batch_of_one(body):
    constants = {"flat": [4], "row": [1, 4], "tiny": np.float32(1e-4)}
    model = from_onnx(make(f"(float[1, 4] x) => (float[1, 4] y) {{ {body} }}", **constants))
    proto, x = to_onnx(model), normal(1, 4)
    assert batch_of(proto) == 1
    assert_close(reference(proto, x), run(model, x))
