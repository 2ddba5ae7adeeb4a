"""What ONNX's node cases leave out: odd settings, old opsets, empty tensors and `compile`."""

from fractions import Fraction

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_import.small_models import (
    assert_agrees,
    assert_close,
    classifier,
    make,
    normal,
    reference,
    run,
)

from zoo import engine
from zoo.convert import from_onnx
from zoo.convert.onnx_import.program import Step

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def single(op, inputs, attributes, opset=19, outputs=1, **initializers):
    """One node. Its inputs are the arrays, and then the initializers; None leaves one out."""
    names = [f"x{i}" for i in range(len(inputs))]
    held = {name: value for name, value in initializers.items() if value is not None}
    model = make("() => (float[1] y) { y = Identity(y) }", opset, **held)
    results = [f"y{i}" for i in range(outputs)]
    rest = [name if name in held else "" for name in initializers]
    model.graph.node[0].CopyFrom(onnx.helper.make_node(op, names + rest, results, **attributes))
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), None
        )
        for name, x in zip(names, inputs, strict=True)
    )
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, results))
    return model


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 3))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, attributes = each(1, 3), {"strides": each(1, 3)}
    padding = draw(st.sampled_from(["NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]))
    if padding == "NOTSET":
        attributes["pads"] = [draw(st.integers(0, k - 1)) for k in kernel * 2]
        attributes["dilations"] = each(1, 2)
    else:
        attributes["auto_pad"] = padding
        attributes["strides"] = [
            min(pair) for pair in zip(attributes["strides"], kernel, strict=True)
        ]
    return normal(2, 4, *each(5, 8)), {"kernel_shape": kernel, **attributes}


@quick
@given(windows(), st.sampled_from(["Conv", "ConvTranspose"]), st.sampled_from([1, 2, 4]))
def test_convolutions(case, op, group):
    x, attributes = case
    weight = normal(4, 4 // group, *attributes["kernel_shape"])
    assert_agrees(single(op, [x], attributes | {"group": group}, w=weight, b=normal(4)), x)


@quick
@given(windows(), st.sampled_from(["max", "indices", "average", "padded"]), st.booleans())
def test_pools(case, kind, ceil_mode):
    x, attributes = case
    is_disputed = kind == "padded" and max(attributes.get("dilations", [1])) > 1
    attributes["ceil_mode"] = int(ceil_mode and "pads" in attributes and not is_disputed)
    if kind in ("max", "indices"):
        model = single("MaxPool", [x], attributes, outputs=1 + (kind == "indices"))
    else:
        model = single("AveragePool", [x], attributes | {"count_include_pad": kind == "padded"})
    assert_agrees(model, x)


@quick
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.lists(st.integers(1, 14), min_size=2, max_size=2),
)
def test_resize(mode, mapping, rounding, sizes):
    x = normal(2, 3, 4, 7)
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    assert_agrees(single("Resize", [x], attributes, roi=None, scales=None, sizes=[2, 3, *sizes]), x)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.5, "input_forget": 1}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("GRU", 3, {}),
        ("RNN", 1, {}),
        ("RNN", 1, {"activations": ["Relu"]}),
        ("RNN", 1, {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
    ],
)
def test_recurrent_layers_on_padded_batches(op, gates, attributes, direction):
    sides, x = 1 + (direction == "bidirectional"), normal(4, 3, 2)
    attributes = {k: v * sides if isinstance(v, list) else v for k, v in attributes.items()}
    model = single(
        op,
        [x],
        attributes | {"direction": direction, "hidden_size": 5},
        outputs=2 + (op == "LSTM"),
        w=normal(sides, gates * 5, 2),
        r=normal(sides, gates * 5, 5) / 2,
        b=normal(sides, gates * 10),
        lengths=np.array([2, 4, 1], np.int32),
        h=normal(sides, 3, 5),
    )
    assert_agrees(model, x)


@pytest.mark.parametrize(
    ("op", "opset", "attributes", "initializers"),
    [
        ("Clip", 7, {"min": -0.5}, {}),
        ("Dropout", 7, {"ratio": 0.3}, {}),
        ("LogSoftmax", 11, {"axis": 2}, {}),
        ("Pad", 7, {"pads": [0, 0, 1, -1, 0, 0, 2, 1], "value": 1.5}, {}),
        ("ReduceMean", 7, {"axes": [3, 2], "keepdims": 0}, {}),
        ("Resize", 10, {}, {"scales": np.float32([1, 1, 0.6, 0.6])}),
        ("Resize", 10, {"mode": "linear"}, {"scales": np.float32([1, 1, 1.5, 0.6])}),
        ("Slice", 7, {"starts": [1, -3], "ends": [9, -1], "axes": [1, 3]}, {}),
        ("Slice", 10, {}, {"starts": [-9], "ends": [-99], "axes": [2], "steps": [-1]}),
        ("Softmax", 7, {}, {}),
        ("TopK", 7, {"k": 2}, {}),
        ("Unsqueeze", 7, {"axes": [0, 3]}, {}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 2.5]}, {}),
    ],
)
def test_old_opsets(op, opset, attributes, initializers):
    x = normal(2, 3, 4, 5)
    model = single(op, [x], attributes, opset, 1 + (op == "TopK"), **initializers)
    assert_close(run(from_onnx(model), x), reference(model, x))


@pytest.mark.parametrize("op", ["Add", "Div", "Equal", "Max", "Mod", "Mul"])
@pytest.mark.parametrize("constant", [-7, 2**53 + 1])
def test_integers_are_exact(op, constant):
    x = np.array([-15, 0, 20, 2**53 + 1, 2**53, -(2**60) - 1])
    results = run(from_onnx(single(op, [x], {}, c=constant)), x)
    exact = {
        "Add": lambda a: a + constant,
        "Div": lambda a: int(Fraction(a, constant)),
        "Equal": lambda a: a == constant,
        "Max": lambda a: max(a, constant),
        "Mod": lambda a: a % constant,
        "Mul": lambda a: (a * constant + 2**63) % 2**64 - 2**63,
    }[op]
    assert results[0].tolist() == [exact(a) for a in x.tolist()]


def test_unpooling_into_a_larger_shape():
    x, indices = normal(2, 3, 2, 2), np.arange(24).reshape(2, 3, 2, 2) * 4 + 1
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2]}
    assert_agrees(single("MaxUnpool", [x, indices], attributes, shape=[2, 3, 5, 4]), x, indices)


def test_an_even_response_window_reaches_further_up():
    x = normal(1, 6, 2, 2)
    squares = np.pad(x.astype(float) ** 2, [(0, 0), (1, 2), (0, 0), (0, 0)])
    sums = sum(squares[:, i : i + 6] for i in range(4))
    model = single("LRN", [x], {"size": 4, "alpha": 2.0})
    assert_close(run(from_onnx(model), x), [(x / (1 + sums / 2) ** 0.75).astype(np.float32)])


def test_an_empty_batch_passes_through():
    assert run(from_onnx(classifier()), normal(0, 3, 8, 8))[0].shape == (0, 5)


def test_shape_arithmetic_stays_on_the_host_and_may_use_float64():
    model = make(
        """(float[N, C, L] x) => (float[N, M] y) {
            shape = Shape(x)
            length = Gather(shape, two)
            real = Cast<to = 11>(length)
            half = Mul(real, factor)
            floor = Floor(half)
            end = Cast<to = 7>(floor)
            part = Slice(x, zero, end, two)
            is_long = Greater(length, four)
            z = If(is_long) <
                then_branch = a () => (float[N, C, H] t) { t = Neg(part) },
                else_branch = b () => (float[N, C, H] e) { e = Mul(part, w) }
            >
            y = Flatten(z)
        }""",
        zero=[0],
        two=[2],
        four=[4],
        factor=0.5,
        w=normal(3, 1),
    )
    module = from_onnx(model)
    compiled = engine.compile(module)
    assert module.eager_only == () and list(module.state_dict()) == ["w"]
    for x in (normal(2, 3, 7), normal(1, 3, 4), normal(2, 3, 7, seed=1)):
        assert_close(run(compiled, x), reference(model, x))


def test_operators_that_read_values_are_named_and_run_eagerly():
    model = make("(float[N] x) => (int64[1, M] y) { r = Relu(x)  y = NonZero(r) }")
    module = from_onnx(model)
    assert module.eager_only == ("NonZero",)
    assert_close(run(module, normal(9)), reference(model, normal(9)))


SPELT_OUT = """(float[N, 6] x, float[N, 6] keep) => (float[N, 6] y) {
    product = MatMul(x, w)
    h = Add(b, product)
    mean = ReduceMean<axes = [%d]>(h)
    centred = Sub(h, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    safe = Add(variance, epsilon)
    deviation = Sqrt(safe)
    unit = Div(centred, deviation)
    scaled = Mul(unit, scale)
    n = Add(scaled, shift)
    shrunk = Div(n, root)
    erf = Erf(shrunk)
    gate = Add(erf, one)
    gated = Mul(n, gate)
    g = Mul(gated, half)
    is_kept = Cast<to = 9>(keep)
    masked = Where(is_kept, g, lowest)
    y = Softmax(masked)
}"""


def spelt_out(axis):
    numbers = {
        "two": 2,
        "epsilon": 1e-5,
        "root": 2**0.5,
        "one": 1,
        "half": 0.5,
        "lowest": -3.4028e38,
    }
    vectors = {name: normal(6, seed=i) for i, name in enumerate(["b", "scale", "shift"])}
    scalars = {name: np.float32(value) for name, value in numbers.items()}
    return make(SPELT_OUT % axis, w=normal(6, 6), **vectors, **scalars)


@pytest.mark.parametrize(("axis", "steps"), [(-1, 6), (0, 14)])
def test_spelt_out_layers_run_as_one_op_only_if_they_are_that_layer(axis, steps):
    module = assert_agrees(spelt_out(axis), normal(3, 6), np.float32(normal(3, 6, seed=1) > 0))
    assert len(module._program._steps) == steps


@pytest.mark.parametrize("dtype", [engine.bfloat16, engine.float16])
def test_a_mask_of_the_lowest_float_survives_mixed_precision(dtype):
    arrays = normal(3, 6), np.float32(np.arange(6) < np.array([[6], [2], [0]]))
    with engine.autocast("cpu", dtype=dtype):
        results = run(from_onnx(spelt_out(-1)), *arrays)
    assert_close(results, reference(spelt_out(-1), *arrays), 3e-2)


def test_a_models_own_functions_are_inlined():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17, "own": 1]>
        g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {2, 3}>
        { y = own.Scale<slope = 0.5>(x, w) }
        <domain: "own", opset_import: ["": 17]>
        Scale <slope> (a, b) => (c) { m = Mul(a, b)  c = LeakyRelu<alpha: float = @slope>(m) }
    """)
    assert list(assert_agrees(model, normal(3, 2)).state_dict()) == ["w"]


def test_eager_mode_lets_go_of_a_value_after_its_last_use(monkeypatch):
    held, original = [], Step.run
    steps = "\n".join(f"v{i + 1} = Relu(v{i})" for i in range(9))
    module = from_onnx(make(f"(float[3] v0) => (float[3] v9) {{ {steps} }}"))

    def counting(step, values, context):
        held.append(len(values))
        original(step, values, context)

    monkeypatch.setattr(Step, "run", counting)
    run(module, normal(3))
    assert held == [1] * 9
