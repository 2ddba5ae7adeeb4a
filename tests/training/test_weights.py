import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from zoo_command import fail, report

from zoo.datasets import open_dataset
from zoo.errors import ZooError
from zoo.weights import Header, Weights, read_weights, write_weights

# A version 1 header, as docs/formats.md describes it. Every release must read it.
VERSION_1 = {
    "format_version": 1,
    "recipe": {"model": {"name": "cifar-resnet", "depth": 8}, "data": "digits"},
    "classes": list("0123456789"),
    "image_shape": [1, 8, 8],
    "mean": [0.3],
    "std": [0.4],
    "step": 7,
}
PATH = Path("weights.safetensors")


def save_with_header(arrays, **changes):
    save_file(arrays, PATH, {"zoo": json.dumps(VERSION_1 | changes)})


def test_any_layout_and_type_survives():
    channels_last = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    arrays = {
        "strided": channels_last,
        "half": channels_last.astype(ml_dtypes.bfloat16),
        "scalar": np.array(5),
    }
    write_weights(PATH, Weights(Header(**VERSION_1), arrays, {"moment": channels_last[:, ::2]}))
    weights = read_weights(PATH)
    assert weights.model.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(weights.model[name], array, strict=True)
    np.testing.assert_array_equal(weights.training["moment"], channels_last[:, ::2])


def test_the_file_mode_follows_the_umask():
    previous = os.umask(0o022)
    try:
        write_weights(PATH, Weights(Header(**VERSION_1), {}, {}))
    finally:
        os.umask(previous)
    assert PATH.stat().st_mode & 0o777 == 0o644


def test_a_file_made_by_hand_scores_as_numpy_says(finished_run):
    arrays = load_file(finished_run / "best.safetensors")
    bias = np.linspace(-1, 2, 10, dtype=np.float32)
    save_with_header(arrays | {"fc.weight": 0 * arrays["fc.weight"], "fc.bias": bias})
    labels = open_dataset("digits").test.labels
    scores = report("eval", PATH, "--precision", "fp32")
    assert scores["accuracy"] == np.mean(labels == 9)
    assert scores["loss"] == pytest.approx(np.log(np.exp(bias).sum()) - bias[labels].mean(), 1e-5)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_truncated_weights(finished_run, kept):
    PATH.write_bytes((finished_run / "best.safetensors").read_bytes()[:kept])
    assert f"{PATH} is cut short" in fail("eval", PATH)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "classes": None}, "format version 2.*Upgrade zoo"),
        ({"std": [0]}, "damaged header .std"),
        ({"mean": [0, 0]}, "one number for each channel"),
        ({"recipe": json.loads("[" * 500 + "]" * 500)}, "damaged header"),
    ],
)
def test_bad_headers(changes, message):
    save_with_header({}, **changes)
    with pytest.raises(ZooError, match=message):
        read_weights(PATH)


def test_files_that_do_not_fit(finished_run):
    arrays = load_file(finished_run / "best.safetensors")
    save_file(arrays, PATH)
    assert "zoo did not write it" in fail("eval", PATH)
    save_with_header(arrays | {"fc.bias": np.zeros(3, np.float32)})
    assert "its fc.bias is float32 [3], not float32 [10]" in fail("eval", PATH)
    save_with_header(arrays, classes=list("9876543210"))
    assert "was trained on the classes" in fail("eval", PATH)
    save_with_header(arrays | {"fc.bias": np.full(10, np.nan, np.float32)})
    assert "NaN or infinite scores" in fail("eval", PATH)
    assert "neither a weights file nor a run folder" in fail("eval", "nowhere")
