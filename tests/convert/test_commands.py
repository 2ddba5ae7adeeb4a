"""`zoo convert` and `zoo export`, as users run them."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from caffe_files import assert_close, blob, in_onnxruntime, layer, source, write_net
from PIL import Image
from zoo_command import fail, report, succeed

from zoo.convert import from_caffe
from zoo.datasets import prepare
from zoo.inference import open_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "caffe"
STRIPES = ("convert", "caffe", "stripes.prototxt", "stripes.caffemodel")
PIXELS = ("--mean", "128,128,128", "--scale", 0.01, "--labels", "labels.txt")


@pytest.fixture(autouse=True)
def in_a_copy_of_the_example(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("out", ["m.onnx", "m.safetensors"])
def test_the_example_converts_checks_and_predicts(out):
    text = succeed(*STRIPES, "-o", out, *PIXELS, "--check", "in.npy", "out.npy").out
    assert "data: batch x 3 x height x width" in text and "prob agrees" in text
    best = report("predict", out, "rising.png")[0]["top"][0]
    assert best["label"] == "rising"
    assert best["probability"] == pytest.approx(np.load("out.npy").max(), abs=1e-4)


def test_onnx_goes_to_a_zoo_model_and_back():
    succeed(*STRIPES, "-o", "a.onnx")
    options = (
        "--mean",
        128,
        "--std",
        100,
        "--labels",
        "labels.txt",
        "--check",
        "in.npy",
        "out.npy",
    )
    succeed("convert", "onnx", "a.onnx", "-o", "b.safetensors", *options)
    assert report("export", "b.safetensors", "-o", "c.onnx")["classes"] == 4
    assert report("predict", "c.onnx", "rising.png")[0]["top"][0]["label"] == "rising"
    results = in_onnxruntime(onnx.load("c.onnx"), {"data": np.load("in.npy")})
    assert_close(results["prob"], np.load("out.npy"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--check", "in.npy", "wrong.npy"], "The check failed"),
        (["--check", "in.npy", "nan.npy"], "The check failed"),
        (["--check", "in.npy", "in.npy"], "has shape (1, 4)"),
        (["--check", "labels.txt", "out.npy"], "holds no array"),
        (["--labels", "make.py"], "but 'prob' has 4"),
        (["--mean", "1,2"], "has 3 channels"),
        (["--mean", "labels.txt"], "not a mean image"),
        (["--scale", "0"], "positive"),
        (["--scale", "255"], "to divide, give 0.00392157"),
        (["--mean", "0.485,0.456,0.406"], "for pixels of 0 to 1"),
        (["--mean", "104", "--white", "1"], "does not suit pixels of 0 to 1"),
        (["--white", "0"], "positive"),
        (["--std", "1,2"], "one for each of 3"),
        (["--std", "2", "--scale", "0.5"], "one of the two"),
        (["--labels", "latin.txt"], "not UTF-8"),
        (["--labels", "wide.txt"], "UTF-16"),
        (["--labels", "blank.txt"], "names no classes"),
        (["--stage", "deploy"], "no rule names the stage"),
        (["-o", "missing/m.onnx"], "there is no folder missing"),
        (["--input-shape", "1,3,x,-4"], "not a shape"),
        (["--input-shape", "dta=1,3,8,8"], "Did you mean 'data'"),
        (["--input-shape", "1x1x8x8"], "needs a weight of 4 x 1 x 3 x 3"),
        (["-o", "m.pt"], "must end in .onnx or .safetensors"),
    ],
)
def test_a_refusal_leaves_the_output_alone(options, words):
    np.save("wrong.npy", np.load("out.npy") * 1.001)
    np.save("nan.npy", np.load("out.npy") * np.nan)
    Path("latin.txt").write_text("café\nb\nc\nd\n", "cp1252")
    Path("wide.txt").write_text("a\nb\nc\nd\n", "utf-16")
    Path("blank.txt").write_text("\n\n")
    Path("m.onnx").write_text("earlier")
    assert words in fail(*STRIPES, "-o", "m.onnx", *options)
    assert Path("m.onnx").read_text() == "earlier"


def test_an_onnx_option_changes_only_its_own_part_of_the_preprocessing():
    succeed(*STRIPES, "-o", "a.onnx", "--mean", "10,20,30", "--rgb")
    succeed("convert", "onnx", "a.onnx", "-o", "b.safetensors", "--std", 50)
    stored = open_model("b.safetensors").weights.header.preprocessing
    assert (stored.mean, stored.std, stored.order) == ((10, 20, 30), (50, 50, 50), "rgb")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--white 1 --mean 0.1,0.2,0.3 --std 0.5,0.25,2 --rgb", [0.2, 0.8, 0.15]),
        ("--white 255 --mean 3,2,1 --scale 0.01 --bgr", [1.5, 1, 0.5]),
    ],
)
def test_caffe_and_onnx_take_the_same_preprocessing_options(options, expected):
    succeed(*STRIPES, "-o", "plain.onnx")
    succeed(*STRIPES, "-o", "caffe.safetensors", *options.split())
    succeed("convert", "onnx", "plain.onnx", "-o", "onnx.safetensors", *options.split())
    for name in ("caffe.safetensors", "onnx.safetensors"):
        preprocessing = open_model(name).weights.header.preprocessing
        inputs = prepare([Image.new("RGB", (8, 8), (51, 102, 153))], preprocessing)
        assert inputs[0, :, 0, 0] == pytest.approx(expected, abs=1e-5)


def test_caffes_scale_is_refused_for_pixels_of_0_to_1():
    succeed(*STRIPES, "-o", "a.onnx", "--white", 1)
    assert "Add --white 255" in fail("predict", "a.onnx", "rising.png", "--scale", 0.0039)


def test_python_takes_arrays_and_saves_by_the_ending():
    options = {"mean": np.array([1.0, 2, 3]), "input_shapes": np.array([1, 3, 8, 9])}
    from_caffe(*STRIPES[2:], labels=range(4), **options).save("m.safetensors")
    header = open_model("m.safetensors").weights.header
    assert (header.preprocessing.mean, header.image_shape) == ((1, 2, 3), (3, 8, 9))


@pytest.mark.parametrize(
    "faulty",
    [
        layer("Power", settings="power_param { power: 1e38 }"),
        layer("Eltwise", "x x", settings="eltwise_param { coeff: [1, nan] }"),
        layer("Bias", settings="bias_param { filler { value: inf } }"),
    ],
)
def test_absurd_numbers_are_refused(faulty, tmp_path):
    paths = write_net(tmp_path, source("x", 1, 3) + faulty)
    assert "line 2: layer 'y'" in fail("convert", "caffe", *paths, "-o", "m.onnx")


def test_the_summary_names_unused_weights_and_untrained_nets(tmp_path):
    paths = write_net(
        tmp_path, source("x", 1, 3) + layer("Bias"), {"y": [[1, 2, 3]], "fc8": [[1, 2]]}
    )
    assert report("convert", "caffe", *paths, "-o", "m.onnx")["unused_weights"] == {"fc8": 2}
    assert "untrained" in succeed("convert", "caffe", paths[0], "-o", "m.onnx").out


def test_a_mean_image_is_cropped_with_the_photograph(tmp_path):
    random = np.random.default_rng(0)
    pixels, mean = random.integers(0, 256, (9, 9, 3), np.uint8), random.random((3, 9, 9)) * 255
    Image.fromarray(pixels).save("photo.png")
    Path("mean.binaryproto").write_bytes(blob(mean[None]))
    paths = write_net(tmp_path, source("x", 1, 3, 4, 4) + layer("Flatten"))
    succeed("convert", "caffe", *paths, "-o", "m.onnx", "--mean", "mean.binaryproto", "--scale", 2)
    preprocessing = open_model("m.onnx").weights.header.preprocessing
    wanted = (pixels[..., ::-1].transpose(2, 0, 1) - mean)[None, :, 2:6, 2:6] * 2
    assert_close(prepare(["photo.png"], preprocessing), wanted)


def test_a_stage_picks_layers_and_raw_outputs_keep_the_size_of_an_image(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    Image.fromarray(pixels).save("photo.png")
    net = source("x", 1, 3, 4, 4) + layer("ReLU", settings='include { stage: "val" }')
    paths = write_net(tmp_path, net + layer("AbsVal", settings='include { stage: "deploy" }'))
    succeed("convert", "caffe", *paths, "-o", "m.onnx", "--stage", "deploy", "--mean", "9,99,199")
    succeed("predict", "m.onnx", "photo.png", "--raw", "-o", "y.npy")
    assert_close(np.load("y.npy"), abs(pixels[..., ::-1] - [9, 99, 199]).transpose(2, 0, 1)[None])


def test_ssd_takes_its_names_from_a_label_map():
    Path("labels.txt").write_text(
        "\ufeff" + "".join(f'item {{ name: "c{n}" label: {n} }}\r\n' for n in (1, 0, 3, 2))
    )
    succeed(*STRIPES, "-o", "m.onnx", "--labels", "labels.txt")
    assert open_model("m.onnx").weights.header.classes == ("c0", "c1", "c2", "c3")
