"""Imported models as modules: their weights, modes, heads and files."""

import copy

import numpy as np
import onnx
import pytest
from onnx_import.small_models import assert_close, classifier, make, normal, reference, run

from zoo import engine
from zoo.convert import from_onnx, onnx_import
from zoo.engine.nn import functional
from zoo.errors import ZooError
from zoo.weights import Weights, read_weights, to_arrays

IMAGES = normal(8, 3, 8, 8)


def test_weights_are_parameters_and_all_else_is_fixed():
    model = from_onnx(
        make(
            """(float[N, 4] x) => (float[] y) {
                a = Sub(x, mean)  b = Div(a, deviation)  c = Mul(b, half)  d = Add(c, position)
                fixed = Constant<value = float[4] {1, 2, 3, 4}>()  e = Mul(d, fixed)
                f = Add(e, mask)  t = Transpose(w)  g = MatMul(f, t)  h = Add(g, bias)
                scales = Concat<axis = 0>(ones, ones)
                i = Reshape(h, shape)  y = Resize(i, "", scales)
            }""",
            mean=normal(4),
            deviation=normal(4),
            half=np.float32([0.5]),
            position=normal(4),
            mask=np.float32([0, 0, 0, -1e9]),
            w=normal(1, 4),
            bias=normal(1),
            ones=np.float32([1, 1]),
            shape=[-1, 1, 1, 1],
        )
    )
    assert [name for name, _ in model.named_parameters()] == ["position", "w", "bias"]
    assert model.eager_only == ()


def test_weights_that_a_file_holds_as_nodes_are_trained():
    text = """(float[N, 2] x) => (float[N, 1] y) {
        w = Constant<value = float[2, 1] {1, 2}>()  y = MatMul(x, w) }"""
    assert list(from_onnx(make(text)).state_dict()) == ["w"]


def test_weights_that_pytorch_merged_come_apart():
    proto = make(
        """(float[N, 2] x) => (float[N, 2] y) {
            again = Identity(one)
            a = BatchNormalization(x, one, zero, zero, one)
            y = BatchNormalization(a, again, zero, zero, one)
        }""",
        one=np.ones(2, np.float32),
        zero=np.zeros(2, np.float32),
    )
    proto.producer_name = "pytorch"
    model = from_onnx(proto).train()
    model(engine.tensor(normal(9, 2) + 5))
    assert model.again is not model.one and model.zero.tolist() == [0, 0]
    np.testing.assert_allclose(model.a.running_mean, (normal(9, 2) + 5).mean(0) / 10, rtol=1e-5)
    np.testing.assert_allclose(model.y.running_mean, 0, atol=1e-6)


def test_any_name_becomes_a_key():
    names = ["layer.0.weight", "layer", "conv/w:0", "forward", "a..b", "_modules", "inputs.w"]
    proto = make("(float[2] x) => (float[2] y) { y = Sum(x) }", **dict.fromkeys(names, normal(2)))
    proto.graph.node[0].input.extend(names)
    model = from_onnx(proto)
    keys = {"layer_.0.weight", "layer", "conv/w:0", "forward_", "a.n.b", "n_modules", "inputs_.w"}
    assert model.state_dict().keys() == keys
    assert_close(run(model, normal(2)), [normal(2) * 8])


def test_gradients_match_finite_differences_of_onnx_runtime():
    proto, weights = classifier(), normal(8, 5, seed=3)
    model = from_onnx(proto)
    (model(engine.tensor(IMAGES)) * engine.tensor(weights)).sum().backward()
    for name, parameter in model.named_parameters():
        direction, totals = normal(*parameter.shape, seed=4), []
        for step in (1e-3, -1e-3):
            moved = copy.deepcopy(proto)
            tensor = next(t for t in moved.graph.initializer if t.name == name)
            value = onnx.numpy_helper.to_array(tensor) + step * direction
            tensor.CopyFrom(onnx.numpy_helper.from_array(value, name))
            totals.append((reference(moved, IMAGES)[0] * weights).sum(dtype=float))
        slope = (parameter.grad.numpy() * direction).sum()
        assert slope == pytest.approx((totals[0] - totals[1]) / 2e-3, rel=2e-2, abs=2e-3), name


def test_batch_norm_and_dropout_follow_the_mode():
    model = from_onnx(classifier())
    compiled, before = engine.compile(model), model.mean.clone()
    assert not model.training
    assert_close(run(compiled, IMAGES), reference(classifier(), IMAGES))
    model.train()
    assert not np.allclose(run(compiled, IMAGES), run(compiled, IMAGES))
    assert not model.mean.equal(before)
    model.scale.requires_grad_(False)
    before = model.mean.clone()
    run(compiled, IMAGES)
    assert model.mean.equal(before)
    model.eval()
    assert_close(run(compiled, IMAGES), reference(model.to_proto(), IMAGES))


HEADS = {
    "gemm": classifier(batch=1),
    "matmul": make(
        """(float[N, 3, 8, 8] x) => (float[N, 192] f, float[N, 5] y) {
            f = Flatten(x)  t = Transpose(w)  m = MatMul(f, t)  y = Add(bias, m) }""",
        w=normal(5, 192),
        bias=normal(5),
    ),
    "convolution": make(
        """(float[1, 3, 8, 8] x) => (float[1, 5] y) {
            c = Conv(x, w, bias)  r = LeakyRelu(c)
            g = GlobalAveragePool(r)  y = Reshape(g, shape) }""",
        w=normal(5, 3, 7, 7),
        bias=normal(5),
        shape=[1, 5],
    ),
}


@pytest.mark.parametrize("kind", HEADS)
def test_a_new_head_trains_and_survives_saving(kind):
    engine.manual_seed(0)
    model = from_onnx(HEADS[kind]).train()
    assert model.classes == 5
    model.replace_head(3)
    assert [model.state_dict()[key].numel() % 3 for key in model.head_names] == [0, 0]
    optimizer = engine.optim.Adam(model.parameters(), lr=0.05)

    @engine.compile
    def step(images, labels):
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    losses = [step(engine.tensor(IMAGES), engine.arange(8) % 3).item() for _ in range(40)]
    assert min(losses[-5:]) < losses[0] / 2

    expected = run(model.eval(), IMAGES)
    header = onnx_import.read_weights(HEADS[kind]).header
    again = onnx_import.build(
        Weights(header, to_arrays(model.state_dict()), graph=model.graph_bytes())
    )
    assert expected[0].shape == (8, 3)
    assert_close(run(again, IMAGES), expected, 0)
    assert [n for n, _ in again.named_parameters()] == [n for n, _ in model.named_parameters()]
    onnx.checker.check_model(model.to_proto(), full_check=True)
    assert_close(reference(model.to_proto(), IMAGES[:1]), [expected[0][:1]])


def test_logits_and_features():
    model, probabilities = from_onnx(classifier()), reference(classifier(), IMAGES)
    assert model.outputs_probabilities
    model.keep_logits()
    assert not model.outputs_probabilities
    assert_close(run(lambda x: model(x).softmax(1), IMAGES), probabilities)
    features = run(model.forward_features, IMAGES)[0]
    assert_close([features @ model.fc.numpy().T + model.bias.numpy()], run(model, IMAGES))


def test_channels_last_images_can_be_given_channels_first():
    proto = make("(float[1, 8, 8, 3] x) => (float[] y) { y = Flatten(x) }")
    model = from_onnx(proto)
    model.take_channels_first()
    assert_close(run(model, IMAGES), [IMAGES.transpose(0, 2, 3, 1).reshape(8, -1)], 0)


def test_a_model_without_a_head_says_so():
    model = from_onnx(make("(float[N] x) => (float[N] y) { y = Relu(x) }"))
    assert model.head_names == ()
    with pytest.raises(ZooError, match="not a classifier"):
        model.replace_head(2)


def test_a_half_precision_model_keeps_float32_weights(tmp_path):
    w = normal(4, 2).astype(np.float16)
    proto = make("(float16[N, 4] x) => (float16[N, 2] y) { y = MatMul(x, w) }", w=w)
    onnx_import.save_imported(proto, tmp_path / "half.safetensors")
    model = onnx_import.build(read_weights(tmp_path / "half.safetensors"))
    assert model.w.dtype is engine.float32
    x = normal(3, 4).astype(np.float16)
    assert_close(run(model, x), [(x.astype(float) @ w).astype(np.float16)], 1e-3)


def test_a_copy_has_weights_of_its_own():
    model = from_onnx(classifier())
    twin = copy.deepcopy(model)
    model.fc.data.zero_()
    assert_close(run(twin, IMAGES), reference(classifier(), IMAGES))


@pytest.mark.cuda
@pytest.mark.parametrize("batch", [1, "N"])
def test_a_gpu_gives_the_gradients_of_the_cpu(batch):
    gradients = []
    for device in ("cpu", "cuda"):
        model = from_onnx(classifier(batch)).to(device)
        backward = engine.compile(lambda x, model=model: model(x)[:, 0].sum().backward())
        backward(engine.tensor(IMAGES, device=device))
        gradients.append([parameter.grad.cpu().numpy() for parameter in model.parameters()])
    assert_close(*gradients, tolerance=1e-2)  # A GPU may multiply in TF32.
