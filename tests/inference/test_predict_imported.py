"""`zoo predict` on ONNX files: other preprocessing, several inputs and outputs, and boxes."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from zoo_command import fail, report, succeed

import zoo
from zoo.convert.metadata import ModelFacts
from zoo.convert.onnx_import import save_imported
from zoo.datasets import Preprocessing

COLOUR = np.array([200, 100, 50])
CAFFE = Preprocessing((3, 4, 4), (49, 98, 197), (1, 1, 1), "stretch", scale=255, order="bgr")
CHANNEL_MEANS = """(float[N, 3, 4, 4] data) => (float[N, 3, 1, 1] prob) {
    means = GlobalAveragePool(data)
    prob = Softmax<axis = 1>(means)
}"""


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (200, 100), tuple(COLOUR)).save("photo.png")


def save(graph, **facts):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> net {graph}')
    if facts:
        ModelFacts(**facts).write(model)
    onnx.save(model, "net.onnx")


def probabilities(*arguments):
    [prediction] = report("predict", *arguments)
    return [entry["probability"] for entry in sorted(prediction["top"], key=lambda e: e["index"])]


def softmax(values):
    return pytest.approx(np.exp(values) / np.exp(values).sum(), rel=1e-3)


def test_caffes_preprocessing_and_a_single_softmax():
    save(CHANNEL_MEANS, preprocessing=CAFFE, classes=("b", "g", "r"), output="probabilities")
    save_imported(Path("net.onnx"), Path("net.safetensors"))
    for model in ("net.onnx", "net.safetensors"):
        assert probabilities(model, "photo.png") == softmax([1, 2, 3])
    assert report("predict", "net.onnx", "photo.png")[0]["top"][0]["label"] == "r"


def test_a_foreign_file_gets_imagenets_preprocessing_unless_told():
    save(CHANNEL_MEANS)
    assert "zoo assumes" in succeed("predict", "net.onnx", "photo.png").err
    usual = (COLOUR / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    assert probabilities("net.onnx", "photo.png") == softmax(usual)
    options = ("--white", 255, "--bgr", "--mean", "49,98,197")
    assert probabilities("net.onnx", "photo.png", *options) == softmax([1, 2, 3])


def test_nothing_is_assumed_of_a_converted_file():
    save(CHANNEL_MEANS, output="probabilities")
    assert "does not say how to prepare" in fail("predict", "net.onnx", "photo.png")


def test_bytes_with_channels_last():
    save("""(uint8[1, 4, 4, 3] x) => (float[1, 3] y) {
        numbers = Cast<to = 1>(x)
        y = ReduceMean<axes = [1, 2], keepdims = 0>(numbers)
    }""")
    succeed("predict", "net.onnx", "photo.png", "--raw")
    np.testing.assert_allclose(np.load("outputs.npz")["y"], [COLOUR])


def test_a_fully_convolutional_net_keeps_each_images_size():
    graph = "(float[N, 3, H, W] data) => (float[N, 3, H, W] map) { map = Neg(data) }"
    save(graph, preprocessing=CAFFE, output="raw")
    Image.new("L", (5, 9)).save("small.png")
    assert "--raw" in fail("predict", "net.onnx", "photo.png")
    succeed("predict", "net.onnx", "photo.png", "small.png", "--raw")
    saved = np.load("outputs.npz")
    assert (saved["map/0"].shape, saved["map/1"].shape) == ((1, 3, 100, 200), (1, 3, 9, 5))
    np.testing.assert_allclose(saved["map/0"][0, :, 7, 7], [-1, -2, -3], atol=1e-4)
    assert saved["paths"].tolist() == ["photo.png", "small.png"]


def test_several_inputs_by_order_or_by_name():
    save("""(float[N, 2] a, float[N, 2] b) => (float[N, 2] file, float[N, 2] total) {
        file = Sub(a, b)
        total = Add(a, b)
    }""")
    np.save("a.npy", [[5.0, 7.0]])
    np.save("b.npy", [1, 2])
    np.savez("both.npz", b=[[1, 2]], a=[[5, 7]])
    for inputs in (["a.npy", "b.npy"], ["both.npz"]):
        succeed("predict", "net.onnx", *inputs, "--raw", "-o", "out.npz")
        saved = {name: array.tolist() for name, array in np.load("out.npz").items()}
        assert saved == {"file": [[4, 5]], "total": [[6, 9]]}
    assert zoo.load("net.onnx").raw({"b": np.ones(2), "a": np.zeros(2)})["file"].tolist() == [
        [-1, -1]
    ]
    assert "takes a, b, but got an array" in fail("predict", "net.onnx", "a.npy", "--raw")
    assert "Name a .npz" in fail("predict", "net.onnx", "both.npz", "--raw", "-o", "out.npy")
    assert "--raw" in fail("predict", "net.onnx", "photo.png")


def test_an_ssd_gives_boxes_in_the_images_pixels():
    rows = "0,1,.6,.1,.2,.5,1.5, 0,2,.9,0,0,.25,.5, 0,1,.2,0,0,1,1, 0,-1,1,0,0,0,0"
    graph = f"""(float[N, 3, 4, 4] data) => (float[1, 1, D, 7] detection_out) {{
        detection_out = Constant<value = float[1, 1, 4, 7] {{{rows.replace(",.", ",0.")}}}>()
    }}"""
    save(graph, preprocessing=CAFFE, classes=("background", "cat", "dog"), output="detections")
    [found] = report("predict", "net.onnx", "photo.png", "-o", "boxes.csv")
    assert [(box["label"], box["box"]) for box in found["boxes"]] == [
        ("dog", [0, 0, 50, 50]),
        ("cat", [20, 20, 100, 100]),
    ]
    assert (
        Path("boxes.csv").read_text().split()[2] == "photo.png,cat,0.600000,1,20.0,20.0,100.0,100.0"
    )
    assert "cat  (20, 20) to (100, 100)" in succeed("predict", "net.onnx", "photo.png").out
    assert "nothing" in succeed("predict", "net.onnx", "photo.png", "--threshold", 0.95).out
