"""Every model of the zoo, exported and run in ONNX Runtime."""

import inspect
import os

import numpy as np
import onnx
import pytest
from caffe_files import assert_close, declared, in_onnxruntime
from zoo_command import report

from zoo import engine
from zoo.convert.metadata import ModelFacts
from zoo.datasets import Preprocessing
from zoo.models.catalogue import MODELS, model_class
from zoo.weights import Header, Weights, write_weights

# The task, the model's settings, and the image's side. The larger families repeat these ops.
SMALL = {
    "cifar-resnet": ("classify", {"depth": 8}, 8),
    "cnn": ("classify", {}, 12),
    "mlp": ("classify", {}, 4),
    "squeezenet": ("classify", {}, 35),
    "shufflenetv2": ("classify", {}, 32),
    "autoencoder": ("autoencoder", {"widths": [6, 2]}, 4),
    "rbm": ("rbm", {"hidden": 5}, 4),
    "gan": ("gan", {"noise": 3, "width": 2}, 6),
    "char-rnn": ("language", {"hidden": 6}, None),
    "text-lstm": ("classify-text", {"hidden": 6}, None),
}


def save(path, name, task, settings, side):
    known = {"channels": 3, "image_size": (side, side), "classes": 3, "vocabulary_size": 7}
    wanted = inspect.signature(model_class(name)).parameters
    model = model_class(name)(**{key: known[key] for key in known if key in wanted}, **settings)
    header = Header(
        recipe={"task": {"name": task}, "model": {"name": name, **settings}},
        classes=tuple("abc") if "classify" in task else (),
        vocabulary=() if side else tuple("tuvwxyz"),
        preprocessing=side and Preprocessing((3, side, side), (0.5,) * 3, (0.25,) * 3),
    )
    if task == "classify":  # With its first statistics, a deep net's output is all bias.
        for module in model.modules():
            if isinstance(module, engine.nn.BatchNorm2d):
                module.momentum = 1.0
                # With half its units off, a random deep net magnifies rounding errors
                # past the tolerance: see test_export_rounding.py.
                engine.nn.init.constant_(module.bias, 1)
        with engine.no_grad():
            model(engine.rand(6, 3, side, side))
    write_weights(path, Weights(header, {k: t.numpy() for k, t in model.state_dict().items()}))
    return model.eval(), header


def random_inputs(graph):
    random, feeds = np.random.default_rng(0), {}
    for name, sizes in declared(graph.input).items():
        shape = [{"batch": 4, "length": 11}.get(size, size) for size in sizes]
        is_whole = name in ("tokens", "lengths")
        feeds[name] = random.integers(1, 7, shape) if is_whole else random.random(shape, np.float32)
    return feeds


def expected(model, feeds):
    first, *rest = map(engine.tensor, feeds.values())
    with engine.no_grad():
        if "hidden" in feeds:
            logits, state = model(first, tuple(rest))
            return [logits, *state]
        return [(model.generator if "noise" in feeds else model)(first, *rest)]


@pytest.mark.parametrize("name", SMALL)
def test_onnx_runtime_agrees(name, tmp_path):
    model, header = save(tmp_path / "m.safetensors", name, *SMALL[name])
    summary = report("export", tmp_path / "m.safetensors", "-o", tmp_path / "m.onnx")
    assert all(sizes[0] == "batch" for sizes in (summary["inputs"] | summary["outputs"]).values())
    proto = onnx.load(tmp_path / "m.onnx")
    feeds = random_inputs(proto.graph)
    for got, wanted in zip(
        in_onnxruntime(proto, feeds).values(), expected(model, feeds), strict=True
    ):
        assert_close(got, wanted.numpy())
    facts = ModelFacts.read({entry.key: entry.value for entry in proto.metadata_props})
    assert (facts.classes, facts.vocabulary) == (header.classes, header.vocabulary)
    assert facts.preprocessing == (header.preprocessing if "input" in feeds else None)


@pytest.mark.skipif(not os.environ.get("ZOO_TEST_LARGE"), reason="slow: set ZOO_TEST_LARGE=1")
@pytest.mark.parametrize("name", sorted(set(MODELS) - set(SMALL)))
def test_large_families(name, tmp_path):
    side = 32 if name.startswith("cifar") else 107 if "inception" in name else 64
    model, _ = save(tmp_path / "m.safetensors", name, "classify", {}, side)
    report("export", tmp_path / "m.safetensors", "-o", tmp_path / "m.onnx")
    proto = onnx.load(tmp_path / "m.onnx")
    feeds = random_inputs(proto.graph)
    assert_close(in_onnxruntime(proto, feeds)["logits"], expected(model, feeds)[0].numpy())
