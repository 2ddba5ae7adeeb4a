"""`zoo predict` and `zoo.load`, on a model whose answers can be worked out by hand."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from zoo_command import fail, report, succeed

import zoo
from zoo import engine
from zoo.datasets import Preprocessing, UnreadableImage
from zoo.models.resnet import CifarResNet
from zoo.weights import Header, Weights, to_arrays, write_weights

CLASSES = ("cat", "=dog", "bird \x1b[31m", "fish", "frog", "horse")
LABELS = [name.replace("\x1b", r"\x1b") for name in CLASSES]
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 8, 8, 3), np.uint8)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Writes model.safetensors and photos/0.png to 6.png, and gives the logits for them."""
    monkeypatch.chdir(tmp_path)
    engine.manual_seed(0)
    model = CifarResNet(classes=len(CLASSES), depth=8).eval()
    header = Header(
        recipe={"model": {"name": "cifar-resnet", "depth": 8}},
        classes=CLASSES,
        preprocessing=Preprocessing((3, 8, 8), (0.5, 0.4, 0.3), (0.1, 0.2, 0.3)),
    )
    write_weights(Path("model.safetensors"), Weights(header, to_arrays(model.state_dict())))
    Path("photos").mkdir()
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(f"photos/{index}.png")
    images = ((PIXELS / 255 - (0.5, 0.4, 0.3)) / (0.1, 0.2, 0.3)).transpose(0, 3, 1, 2)
    np.save("prepared.npy", images)
    with engine.no_grad():
        return model(engine.from_numpy(images.astype(np.float32))).numpy().astype(np.float64)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def test_the_top_five_of_each_image_in_any_batches(expected):
    result = succeed("predict", "model.safetensors", "photos", "--batch-size", 3, "--json")
    assert "100%" in result.err
    predictions = json.loads(result.out)
    assert [one["path"] for one in predictions] == [f"photos/{index}.png" for index in range(7)]
    for prediction, row in zip(predictions, softmax(expected), strict=True):
        assert prediction["top"] == [
            {"index": i, "label": LABELS[i], "probability": pytest.approx(row[i], rel=1e-4)}
            for i in np.argsort(-row)[:5]
        ]


def test_what_it_prints(expected):
    result = succeed("predict", "model.safetensors", "photos/0.png", "--top", 99)
    lines, row = result.out.splitlines(), softmax(expected)[0]
    assert (lines[0], len(lines), result.err) == ("photos/0.png", 7, "")
    assert lines[1].split()[0] == f"{row.max():.2%}"
    assert "\x1b" not in result.out


def test_python_gives_the_same_for_paths_images_and_arrays(expected):
    model = zoo.load("model.safetensors")
    assert model.predict("photos") == report("predict", "model.safetensors", "photos")
    mixed = [Path("photos/0.png"), Image.open("photos/1.png"), PIXELS[2], PIXELS[3] / 255]
    np.save("stack.npy", PIXELS[4:6])
    inputs = [*mixed, "stack.npy", PIXELS[6:]]
    np.testing.assert_allclose(model.probabilities(inputs), softmax(expected), rtol=1e-4)
    paths = ["photos/0.png", None, None, None, "stack.npy[0]", "stack.npy[1]", None]
    assert [prediction["path"] for prediction in model.predict(inputs)] == paths
    assert len(model.predict(Image.open("photos/1.png"))) == 1
    assert model.predict([]) == []


def test_sixteen_bits_are_close(expected):
    succeed("predict", "model.safetensors", "photos", "--raw", "--precision", "bf16")
    error = np.abs(np.load("outputs.npz")["logits"] - expected).max() / np.abs(expected).max()
    assert 1e-5 < error < 3e-2


def test_swapped_arguments(expected):
    assert "Name the model first" in fail("predict", "photos/0.png", "model.safetensors")


def test_csv_and_json_files(expected):
    Path("photos/0.png").rename("+é, 1.png")
    arguments = ("predict", "model.safetensors", "+é, 1.png", "photos", "--top", 6)
    succeed(*arguments, "-o", "out.CSV")
    predictions = report(*arguments, "--out", "out.json")
    assert json.loads(Path("out.json").read_text()) == predictions
    with Path("out.CSV").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["path"] == "'+é, 1.png"
    assert "'=dog" in rows[0].values()
    assert [int(row["index"]) for row in rows] == expected.argmax(1).tolist()
    assert [int(row["index_6"]) for row in rows] == expected.argmin(1).tolist()


def test_features_are_the_last_layers_input(expected):
    succeed("predict", "model.safetensors", "photos", "--features", "f.npz", "--batch-size", 4)
    saved, model = np.load("f.npz"), zoo.load("model.safetensors")
    weight, bias = (tensor.detach().cpu().numpy() for tensor in model.module.fc.parameters())
    np.testing.assert_allclose(saved["features"] @ weight.T + bias, expected, atol=1e-4)
    assert saved["paths"][6] == "photos/6.png"
    np.testing.assert_allclose(model.features(PIXELS), saved["features"], atol=1e-4)


def test_batches_of_one_shape_share_a_plan(expected):
    model, traces = zoo.load("model.safetensors"), []
    model.module.register_forward_hook(lambda *_: traces.append(1))
    model.batch_size = 1
    assert len(np.unique(model.features(PIXELS), axis=0)) == 7
    np.testing.assert_allclose(model.probabilities(PIXELS), softmax(expected), rtol=1e-4)
    assert len(traces) == 2


def test_raw_outputs_of_images_and_arrays(expected):
    summary = report("predict", "model.safetensors", "photos", "--raw")
    assert summary["outputs"] == {"logits": {"shape": [7, 6], "dtype": "float32"}}
    np.testing.assert_allclose(np.load("outputs.npz")["logits"], expected, atol=1e-4)
    assert "there already" in fail("predict", "model.safetensors", "photos", "--raw")
    succeed("predict", "model.safetensors", "prepared.npy", "--raw", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-4)


def test_unreadable_images_are_named_skipped_and_counted(expected):
    Path("photos/3.png").write_bytes(b"not a picture")
    result = succeed("predict", "model.safetensors", "photos", "--json")
    assert "photos/3.png" in result.err
    assert "Skipped 1 of 7" in result.err
    best = {one["path"]: one["top"][0]["probability"] for one in json.loads(result.out)}
    assert best["photos/4.png"] == pytest.approx(softmax(expected)[4].max(), rel=1e-4)
    assert "Cannot read photos/3.png" in fail("predict", "model.safetensors", "photos/3.png")
    with pytest.raises(UnreadableImage):
        zoo.load("model.safetensors").predict("photos")
    for index in range(6):
        Path(f"photos/{index}.png").write_bytes(b"")
    assert "Too many" in fail("predict", "model.safetensors", "photos")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos/9.png"], "no file or folder 'photos/9.png'"),
        (["empty"], "holds no images"),
        (["photos", "-o", "out.txt"], ".csv or .json"),
        (["photos", "-o", "missing/out.csv"], "Cannot write"),
        (["prepared.npy", "--raw", "-o", "prepared.npy"], "is an input"),
        (["photos", "--mean", "grey"], "takes numbers"),
        (["photos", "--std", "1,2"], "each of the 3 channels"),
        (["photos", "--labels", "two.txt"], "6 classes, but there are 2 names"),
        (["prepared.npy"], "prepared.npy[0]: pixels are"),
        (["flat.npy", "--raw"], "cannot run on float32 [5]"),
    ],
)
def test_mistakes(expected, arguments, message):
    Path("empty").mkdir()
    Path("two.txt").write_text("one\ntwo\n")
    np.save("flat.npy", np.ones(5))
    assert message in fail("predict", "model.safetensors", *arguments)
    assert not Path("outputs.npz").exists()


@pytest.mark.cuda
def test_a_gpu_gives_the_same(expected):
    model = zoo.load("model.safetensors", device="cuda")
    assert model.module.fc.weight.device == "cuda"
    np.testing.assert_allclose(model.probabilities("photos"), softmax(expected), rtol=1e-3)
    on_cpu = zoo.load("model.safetensors", device="cpu").features(PIXELS)
    np.testing.assert_allclose(model.features(PIXELS), on_cpu, rtol=1e-3, atol=1e-4)
