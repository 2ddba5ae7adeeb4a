import subprocess
import sys

import pytest
from zoo_command import fail, report, succeed

from zoo.models.resnet import CifarResNet


# torchvision's ResNet-18 has 11,689,512: here the stem is 3x3, not 7x7, and the classes are 10.
# VGG-16's convolutions have 14,714,688, of which 4,224 are biases; batch-norm has twice as many.
@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        (["resnet"], 272_474),
        (["resnet", "model.depth=56"], 855_770),
        (["resnet", "model.depth=18"], 11_689_512 - 64 * 3 * (49 - 9) - 513 * 990),
        (["vgg"], 14_714_688 + 4_224 + 513 * 10),
    ],
)
def test_parameter_counts(arguments, parameters):
    shown = report("show", *arguments)
    assert shown["parameters"] == parameters
    assert sum(layer["parameters"] for layer in shown["layers"]) == parameters


def test_shapes_come_from_the_data():
    layers = report("show", "vgg", "depth=11", "--data", "digits")["layers"]
    assert layers[0] == {
        "name": "features.0",
        "type": "Conv2d",
        "output_shape": [64, 8, 8],
        "parameters": 64 * 9,
    }
    pooled = [layer["output_shape"] for layer in layers if layer["type"] == "MaxPool2d"]
    assert pooled == [[64, 4, 4], [128, 2, 2], [256, 1, 1]]


def test_show_prints_settings_and_layers():
    text = succeed("show", "resnet").out
    assert "lr: 0.2" in text
    assert ["layer3.2.conv2", "Conv2d", "64x8x8", "36,864"] in map(str.split, text.splitlines())


def test_names_are_torchvisions():
    names = CifarResNet().state_dict().keys()
    assert {"conv1.weight", "layer2.0.downsample.1.running_var", "layer3.2.bn2.bias"} <= names
    assert "layer1.0.downsample.0.weight" not in names


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("zoo.cli", "numpy pydantic matplotlib rich"),
        ("zoo.training.classify, zoo.models.catalogue", "pydantic matplotlib rich"),
        ("zoo.training.runs", "matplotlib ml_dtypes"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(modules, heavy):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(heavy.split()).isdisjoint(loaded)


@pytest.mark.parametrize(
    ("recipe", "option"),
    [
        ("char-rnn", "layers=101"),
        ("rbm", "hidden=65537"),
        ("mnist/mlp", f"widths={[1] * 101}"),
        ("mnist/autoencoder", f"widths={[1] * 101}"),
        ("mnist/autoencoder", "widths=[]"),
    ],
)
def test_sizes_have_limits(recipe, option):
    assert f"model.{option.partition('=')[0]}" in fail("show", recipe, f"model.{option}")
