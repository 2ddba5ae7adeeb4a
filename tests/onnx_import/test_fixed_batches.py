"""A file that fixes its batch size gives, on any batch, what it gives for each sample alone."""

import numpy as np
import pytest
from onnx_import.small_models import assert_close, classifier, make, normal, reference, run

from zoo import engine
from zoo.convert import from_onnx
from zoo.errors import ZooError

BODIES = {
    "shuffle": (
        "a = Reshape(x, s)  b = Transpose<perm = [0, 2, 1, 3]>(a)  y = Reshape(b, t)",
        {"s": [1, 2, 2, 6], "t": [1, -1]},
    ),
    "batch in the middle": (
        """a = Transpose<perm = [1, 0, 2, 3]>(x)  b = Reshape(a, s)
           c = Gemm(b, w)  y = Reshape(c, t)""",
        {"s": [4, 6], "w": normal(6, 2), "t": [1, 8]},
    ),
    "class token": (
        "a = Concat<axis = 1>(token, x)  b = Softmax<axis = 1>(a)  y = Gather<axis = 1>(b, i)",
        {"token": normal(1, 1, 2, 3), "i": 0},
    ),
    "squeezed": (
        "a = Squeeze(x)  b = ReduceMax(a)  c = Sub(a, b)  d = MatMul(c, w)  y = Unsqueeze(d, s)",
        {"w": normal(3), "s": [0]},
    ),
    "sized": (
        """s = Shape(x)  t = Mul(s, by)  a = Resize<mode = "linear">(x, "", "", t)
           b = Pad(a, pads)  c = Slice(b, starts, ends)  y, z = Split<axis = 1>(c)""",
        {"by": [1, 1, 2, 2], "pads": [0, 0, 1, 0, 0, 0, 0, 2], "starts": [0, 2], "ends": [1, 4]},
    ),
    "without a rule": (
        "a = Tile(x, times)  y = CumSum(a, axis)",
        {"times": [1, 2, 1, 1], "axis": 1},
    ),
    "recurrent": (
        """a = Reshape(x, s)
           y, h = GRU<hidden_size = 2, direction = "bidirectional">(a, w, r, "", "", h0)""",
        {"s": [4, 1, 6], "w": normal(2, 6, 6), "r": normal(2, 6, 2), "h0": normal(2, 1, 2)},
    ),
    "branch": (
        """a = ReduceSum<keepdims = 0>(x)  b = Greater(a, zero)
           y = If(b) <then_branch = t () => (float[] p) { p = Neg(x) },
                      else_branch = e () => (float[] q) { q = Abs(x) }>""",
        {"zero": np.float32(0)},
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_each_sample_is_treated_as_if_alone(name):
    body, initializers = BODIES[name]
    model = make(f"(float[1, 4, 2, 3] x) => (float[] y) {{ {body} }}", **initializers)
    x, module = normal(3, 4, 2, 3), from_onnx(model)
    alone = [reference(model, sample[None])[0] for sample in x]
    expected = [np.concatenate(alone, alone[0].shape.index(1))]
    assert_close(run(module, x), expected)
    if name != "branch":
        assert_close(run(engine.compile(module), x), expected)


def test_a_fixed_batch_of_images_is_filled_up():
    x = normal(5, 3, 8, 8)
    assert_close(run(from_onnx(classifier(batch=2)), x), reference(classifier(), x))


def test_batch_norm_trains_on_the_whole_batch():
    x, results = engine.tensor(normal(6, 3, 8, 8)), []
    for batch in (1, "N"):
        engine.manual_seed(0)
        model = from_onnx(classifier(batch)).train()
        model(x)[:, 0].sum().backward()
        results.append([model.w.grad.numpy(), model.mean.numpy(), model.var.numpy()])
    assert_close(*results)


@pytest.mark.parametrize(
    ("declared", "shape"), [("1, 3", (1, 4)), ("1, 3", (3,)), ("7, 1, 3", (14, 1, 3))]
)
def test_other_fixed_sizes_are_enforced(declared, shape):
    model = from_onnx(make(f"(float[{declared}] x) => (float[] y) {{ y = Relu(x) }}"))
    with pytest.raises(ZooError, match=rf"x: float32 \[{declared}\] got shape"):
        model(engine.zeros(shape))
