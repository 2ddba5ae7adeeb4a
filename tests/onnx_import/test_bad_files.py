"""Whatever a file holds, the result is a model or one clear error."""

import dataclasses

import numpy as np
import onnx
import pytest
from onnx_import.small_models import assert_close, classifier, make, normal, reference, run

from zoo import engine
from zoo.convert import from_onnx, onnx_import
from zoo.convert.onnx_import.operators import control
from zoo.errors import ZooError

PORTS = "(float[2, 2] x) => (float[] y)"


def test_everything_unsupported_is_listed_together():
    body = """a = Det(x)  b = Det(x)  c = com.maker.Magic(a, b)  d = Resize<mode = "area">(c)
              y = RandomNormalLike<seed = 1.0>(d)"""
    with pytest.raises(ZooError) as caught:
        from_onnx(make(f"(float[2, 2] x, int8[1] z) => (double[] y) {{ {body} }}"))
    assert str(caught.value).splitlines()[1:-1] == [
        "  Det (2 times)",
        "  RandomNormalLike with seed",
        "  Resize with mode='area'",
        "  com.maker.Magic",
        "  the type float64 of the output 'y'",
        "  the type int8 of the input 'z'",
    ]


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("a = Cast<to = 11>(x)  y = Cast<to = 1>(a)", 17, "the type float64 in Cast"),
        ("a = Cast<to = 3>(x)  y = Cast<to = 1>(a)", 17, "the type int8 in Cast"),
        ("y = Add(x, x)", 6, "Add of opset 6"),
        ("y = Relu(x)", 999, "opset 999"),
        ("y = Relu(z)", 17, "'z', which nothing in it defines"),
        ("a = Relu(y)  y = Relu(a)", 17, "depends on its own output"),
        ("y = Relu(x)  y = Abs(x)", 17, "more than one value"),
        ("y = Add(x)", 17, r"node 'y' \(Add\) has too few"),
        ("y = Relu<alpha = 1.0>(x)", 17, "attribute 'alpha'"),
        ('y = Flatten<axis = "one">(x)', 17, "attribute 'axis'"),
        ("y = Concat(x, x)", 17, "lacks the attribute 'axis'"),
        (
            "s = Constant<value_ints = [2, 9999999999]>()  w = ConstantOfShape(s)  y = Gemm(x, w)",
            17,
            "over 2 GiB of weights",
        ),
    ],
)
def test_a_bad_graph_is_refused(body, opset, message):
    with pytest.raises(ZooError, match=message):
        from_onnx(make(f"{PORTS} {{ {body} }}", opset))


def test_nodes_may_come_in_any_order():
    model = from_onnx(make(f"{PORTS} {{ y = Neg(a)  a = Abs(x) }}"))
    assert_close(run(model, normal(2, 2)), [-abs(normal(2, 2))])


@pytest.mark.parametrize(("calls", "message"), [(0, "calls itself"), (40, "more than 1,000,000")])
def test_functions_cannot_grow_without_end(calls, message):
    header = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    bodies = [
        f"{header} F{i} (a) => (c) {{ b = own.F{i + 1}(a)  c = own.F{i + 1}(b) }}"
        for i in range(calls)
    ]
    last = f"{header} F{calls} (a) => (c) {{ c = {'Relu' if calls else 'own.F0'}(a) }}"
    with pytest.raises(ZooError, match=message):
        from_onnx(make(" ".join([f"{PORTS} {{ y = own.F0(x) }}", *bodies, last])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "is empty"),
        (b'name: "net"\nlayer { }\n', "not an ONNX model"),
        (classifier().SerializeToString()[:500], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["missing", "empty", "text", "truncated", "pointer"],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    path = tmp_path / "net.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ZooError, match=message) as caught:
        from_onnx(path)
    assert str(path) in str(caught.value)


@pytest.fixture
def split_model(tmp_path):
    path = tmp_path / "folder" / "net.onnx"
    path.parent.mkdir()
    onnx.save(classifier(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def test_external_data_is_read_also_through_a_download_caches_links(split_model, tmp_path):
    x = normal(2, 3, 8, 8)
    (tmp_path / "snapshot").mkdir()
    for name in ("net.onnx", "data"):
        (tmp_path / "snapshot" / name).symlink_to(split_model.with_name(name))
    for path in (split_model, tmp_path / "snapshot" / "net.onnx"):
        assert_close(run(from_onnx(path), x), reference(classifier(), x))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_is_confined_to_the_folder(split_model, tmp_path, way):
    outside = split_model.with_name("data").rename(tmp_path / "data")
    split_model.with_name("link").symlink_to(outside)
    model = onnx.load(split_model, load_external_data=False)
    for tensor in model.graph.initializer:
        entry = next(entry for entry in tensor.external_data if entry.key == "location")
        entry.value = {"relative": "../data", "absolute": str(outside), "link": "link"}[way]
    split_model.write_bytes(model.SerializeToString())
    with pytest.raises(ZooError, match="outside the model's folder"):
        from_onnx(split_model)


def test_external_data_that_is_short_or_missing(split_model):
    with pytest.raises(ZooError, match="Pass the model's path"):
        from_onnx(onnx.load(split_model, load_external_data=False))
    split_model.with_name("data").write_bytes(b"short")
    with pytest.raises(ZooError, match="cut short"):
        from_onnx(split_model)
    split_model.with_name("data").unlink()
    with pytest.raises(ZooError, match="missing"):
        from_onnx(split_model)


def test_weights_that_do_not_fit_their_graph():
    weights = onnx_import.read_weights(classifier())
    with pytest.raises(ZooError, match="do not fit its graph"):
        onnx_import.build(dataclasses.replace(weights, model=weights.model | {"w": normal(2)}))


def test_a_fault_while_running_names_the_node():
    model = from_onnx(make("(float[N] x) => (float[] y) { y = Add(x, w) }", w=normal(3)))
    with pytest.raises(ZooError, match=r"node 'y' \(Add\): .*\(2,\)"):
        model(engine.zeros(2))
    with pytest.raises(ZooError, match=r"takes x: float32 \[N\], but got 0 by position and z"):
        model(z=engine.zeros(3))


def test_a_loop_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr(control, "MOST_ROUNDS", 50)
    body = "b (int64 i, bool c, float[2, 2] v) => (bool c, float[2, 2] w) { w = Neg(v) }"
    model = from_onnx(make(f'{PORTS} {{ y = Loop<body = {body}>("", "", x) }}'))
    with pytest.raises(ZooError, match="did not end within 50 rounds"):
        model(engine.zeros(2, 2))


def test_damaged_bytes_give_a_model_or_an_error(tmp_path):
    random, path, loaded = np.random.default_rng(0), tmp_path / "net.onnx", 0
    original = np.frombuffer(classifier().SerializeToString(), np.uint8)
    for _ in range(400):
        content = original.copy()
        content[random.integers(len(content), size=2)] = random.integers(256, size=2)
        path.write_bytes(content.tobytes())
        try:
            run(from_onnx(path), normal(1, 3, 8, 8))
            loaded += 1
        except ZooError:
            pass
    assert 50 < loaded < 350
