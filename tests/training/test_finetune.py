"""Starting from other weights, and the settings that go with that."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tiny_run import tensors, train, write_photos, write_recipe
from zoo_command import fail, metrics, report, succeed

from zoo import engine
from zoo.engine import nn
from zoo.recipes.groups import freeze, select
from zoo.training.classify import ClassifyStep, classification_loss
from zoo.training.mixing import Mixer
from zoo.training.run_folder import RunFolder
from zoo.weights import read_header

pytestmark = pytest.mark.usefixtures("no_curves")

SMALL = ("--data", "photos", "--batch-size", 8, "--precision", "fp32")


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    write_recipe()


def test_finetune_takes_the_model_of_init_with_a_new_head():
    write_photos("before", {"red": 10, "green": 10, "$blue$": 10})
    write_photos("photos", {"red": 30, "green": 5})
    train("first", "--data", "before", "--batch-size", 8)
    command = ("train", "finetune", "--init", "first", *SMALL, "freeze=..bn", "--lr", 0.05)
    assert "--trust-code" in fail(*command)
    said = succeed(*command, "--trust-code", "--out", "run").err
    assert "green: 4, red: 24" in said
    assert "balance=weights" in said
    assert metrics("run")[-1]["val_accuracy"] == 1
    before, after = tensors("first", "best"), tensors("run")
    assert after["fc.weight"].shape == (2, 12)
    held = {name for name in before if np.array_equal(before[name], after[name])}
    assert held == {name for name in before if name.startswith(("conv.", "bn."))}
    assert not any("conv" in name for name in after if name.startswith("training/"))
    first, second = (read_header(Path(run, "last.safetensors")) for run in ("first", "run"))
    assert second.preprocessing == first.preprocessing
    sizes = [np.sqrt(np.mean(before[name] ** 2)) for name in ("conv.weight", "mix.weight")]
    assert second.recipe["groups"][0]["lr_factor"] == pytest.approx(np.median(sizes), rel=0.05)
    assert "--data" in fail("train", "finetune")


def test_statistics_can_be_held_while_their_layer_trains():
    train("run", "freeze_statistics=true")
    found = tensors("run")
    assert (found["bn.running_var"] == 1).all()
    assert (found["bn.weight"] != 1).all()


def test_frozen_layers_cost_no_gradients():
    def backward_layers(frozen):
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
        freeze(model, frozen)
        step = ClassifyStep(model, engine.optim.SGD(model.parameters()))
        kernels = step.run.profile(engine.randn(4, 4), engine.tensor([0, 1, 0, 1]), repeats=1)
        return {kernel.layer for kernel in kernels if kernel.phase == "backward"} & set(model[:2])

    assert backward_layers([])
    assert not backward_layers(["body"])


@pytest.mark.parametrize(
    ("pattern", "layers"),
    [("head", "3"), ("body", "01"), ("1", "1"), ("..1", "01"), ("*.running_mean", "1")],
)
def test_layer_patterns(pattern, layers):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2))
    assert {name[0] for name in select(model, [pattern], "freeze")} == set(layers)


@pytest.mark.parametrize("channels_last", [False, True])
def test_an_onnx_classifier_is_fine_tuned_and_stands_alone(channels_last):
    random = np.random.default_rng(0)
    shapes = {"w": (6, 3, 3, 3), "head": (7, 6), "bias": (7,)}
    weights = {
        name: random.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()
    }
    nodes = [
        helper.make_node(
            "Transpose", ["x"], ["t"], perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
        ),
        helper.make_node("Conv", ["t", "w"], ["c"]),
        helper.make_node("GlobalAveragePool", ["c"], ["p"]),
        helper.make_node("Flatten", ["p"], ["f"]),
        helper.make_node("Gemm", ["f", "head", "bias"], ["s"], transB=1),
        helper.make_node("Softmax", ["s"], ["y"]),
    ]
    shape = ["n", 8, 8, 3] if channels_last else ["n", 3, 8, 8]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 7])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "net.onnx")
    write_photos("photos", {"red": 10, "green": 10})
    last = report("train", "finetune", "--init", "net.onnx", *SMALL, "freeze=body", "--lr", 0.1)
    assert last["val_accuracy"] == 1
    np.testing.assert_array_equal(tensors(last["run"])["w"], weights["w"])
    Path("net.onnx").unlink()
    assert report("eval", Path(last["run"], "last.safetensors"))["loss"] == last["val_loss"]


def test_the_average_follows_its_formula_and_is_what_is_scored(monkeypatch):
    seen, save = [], RunFolder.save

    def watching(folder, checkpoint):
        seen.append(checkpoint.training["unaveraged/bn.running_var"].astype(float))
        save(folder, checkpoint)

    monkeypatch.setattr(RunFolder, "save", watching)
    last = train("run", "ema=0.3", "checkpoint_every=1")
    mean = 0
    for step, value in enumerate(seen):
        decay = min(0.3, step / (step + 9))
        mean = decay * mean + (1 - decay) * value
    np.testing.assert_allclose(tensors("run")["bn.running_var"], mean, rtol=1e-5)
    assert report("eval", "run/last.safetensors", "--trust-code")["loss"] == last["val_loss"]
    monkeypatch.setattr(RunFolder, "save", save)
    assert train("plain")["train_loss"] == last["train_loss"]


@pytest.mark.parametrize(("mixup", "cutmix"), [(1.0, 0.0), (0.0, 1.0), (1.0, 1.0)])
def test_mixed_labels_are_the_shares_of_the_pixels(mixup, cutmix):
    labels = engine.arange(4)
    images = nn.functional.one_hot(labels, 4).float()[:, :, None, None].expand(4, 4, 6, 10)

    class Same(list):
        def epoch(self, epoch, start):
            return self[start:]

    settings = {"image_size": (6, 10), "classes": 4, "seed": 0, "device": "cpu"}
    batches = Same([(images, labels)] * 12)
    mixer = Mixer(lambda rows: batches, np.arange, mixup=mixup, cutmix=cutmix, **settings)
    kinds = set()
    for batch in mixer.epoch(0):
        mixed, targets = (tensor.numpy() for tensor in mixer.mix(*batch))
        np.testing.assert_allclose(mixed.mean((2, 3)), targets, atol=1e-6)
        np.testing.assert_allclose(targets.sum(1), 1, atol=1e-6)
        if 0 < targets[0, 3] < 1:
            kinds.add("cutmix" if set(np.unique(mixed)) == {0, 1} else "mixup")
    assert kinds == {name for name, on in (("mixup", mixup), ("cutmix", cutmix)) if on}


def test_balance_lifts_a_rare_class():
    """All the images are grey, so the best a model can do is to learn the classes' shares."""
    write_photos("photos/train", {"common": 36, "rare": 4})
    write_photos("photos/val", {"common": 10, "rare": 10})
    command = ("--data", "photos", "--batch-size", 40, "--epochs", 12, "model.norm=false")
    plain = train("plain", *command)["val_loss"]
    for balance in ("weights", "resample"):
        last = train(balance, *command, f"balance={balance}")
        assert last["val_loss"] < plain - 0.15
        assert "val_balanced_accuracy" in last


def test_class_weights_and_auxiliary_heads_enter_the_loss():
    logits = engine.tensor([[0.0, 0.0], [math.log(3), 0.0]])
    labels, weights = engine.tensor([0, 1]), engine.tensor([1.0, 3.0])

    def model(x):
        return x, x * 0

    model.auxiliary_weight = 0.5
    loss = classification_loss(model, logits, labels, class_weights=weights)["loss"].item()
    assert loss == pytest.approx((math.log(2) + 3 * math.log(4)) / 2 + 0.5 * 2 * math.log(2))


def test_early_stopping_is_final():
    still = ("--lr", 1e-12, "model.norm=false", "--epochs", 50, "patience=2")
    result = succeed("train", "tiny.yaml", *still, "--out", "run")
    assert "Stopped early" in result.out
    assert [row["epoch"] for row in metrics("run")] == [1, 2, 3]
    assert "already finished" in succeed("train", "--resume", "run", "--trust-code").err


def test_groups_have_their_own_rates_and_algorithms():
    groups = "groups=[{parameters: fc, lr_factor: 2}, {parameters: mix, name: adam, lr: 0.125}]"
    for run, settings in {"start": ["lr=1e-30"], "plain": [], "grouped": [groups]}.items():
        train(run, "--max-steps", 1, *settings)
    start = tensors("start")
    plain, grouped = (
        {name: tensors(run)[name] - start[name] for name in ("conv.weight", "mix.bias", "fc.bias")}
        for run in ("plain", "grouped")
    )
    np.testing.assert_allclose(grouped["conv.weight"], plain["conv.weight"], atol=1e-6)
    np.testing.assert_allclose(grouped["fc.bias"], 2 * plain["fc.bias"], atol=1e-6)
    np.testing.assert_allclose(grouped["mix.bias"], 0.125 * np.sign(plain["mix.bias"]), rtol=1e-2)


def test_tensorboard_gets_each_row():
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    train("run", "tensorboard=true")
    [file] = Path("run/tensorboard").iterdir()
    data, found = file.read_bytes(), []
    while data:  # A record is its length, a checksum, the event, and a checksum.
        length = int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12 : 12 + length]), data[16 + length :]
        found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "val_loss"]
    assert found == [(row["step"], pytest.approx(row["val_loss"])) for row in metrics("run")]
