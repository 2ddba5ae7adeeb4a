import json
import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from zoo_command import fail, metrics, report, succeed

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
# Written by the release of version 1: a run that was stopped at step 8 of 18, and the metrics of
# the same run without the stop.
VERSION_1_RUN = Path(__file__).with_name("version1")


def save_with_header(arrays, **changes):
    save_file(arrays, PATH, {"zoo": json.dumps(VERSION_1 | changes)})


def test_any_layout_and_type_survives():
    channels_last = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    arrays = {
        "strided": channels_last,
        "half": channels_last.astype(ml_dtypes.bfloat16),
        "scalar": np.array(5),
        "flags": np.array([True, False, True]),
        "backwards": np.arange(7, dtype=np.int32)[::-2],
        "empty": np.zeros((0, 3), np.float16),
    }
    write_weights(PATH, Weights(Header(**VERSION_1), arrays, {"moment": channels_last[:, ::2]}))
    weights = read_weights(PATH)
    assert weights.model.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(weights.model[name], array, strict=True)
    np.testing.assert_array_equal(weights.training["moment"], channels_last[:, ::2])


def test_a_vocabulary_and_a_graph_survive():
    header = Header(vocabulary=("\n", "é", "字"))
    write_weights(PATH, Weights(header, {"w": np.ones(2, np.float32)}, graph=b"\x00\xffgraph"))
    weights = read_weights(PATH)
    assert (weights.header, weights.graph, list(weights.model)) == (header, b"\0\xffgraph", ["w"])


@pytest.mark.usefixtures("no_curves")
def test_a_run_of_version_1_scores_and_resumes_as_it_did():
    shutil.copytree(VERSION_1_RUN, "run")
    lines = Path("run/uninterrupted.jsonl").read_text().splitlines()
    expected = [json.loads(line) for line in lines]
    scores = report("eval", "run", "--trust-code")
    assert scores["loss"] == pytest.approx(expected[0]["val_loss"], rel=1e-5)
    succeed("train", "--resume", "run", "--trust-code")
    for key in ("step", "train_loss", "val_loss"):
        found = [row[key] for row in metrics("run")]
        assert found == pytest.approx([row[key] for row in expected], rel=2e-3)
    assert report("compare", "run")["runs"][0]["final"]["step"] == 18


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


def test_class_names_cannot_steer_the_terminal():
    save_with_header({}, classes=["\x1b[2Jcat", "café"])
    assert read_weights(PATH).header.classes == ("\\x1b[2Jcat", "café")


def test_one_changed_bit_is_noticed(finished_run):
    content = (finished_run / "best.safetensors").read_bytes()
    for at in (content.index(b"classes") + 13, len(content) // 2, len(content) - 1):
        PATH.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert f"{PATH} is damaged: it has the wrong checksum" in fail("eval", PATH)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_truncated_weights(finished_run, kept):
    PATH.write_bytes((finished_run / "best.safetensors").read_bytes()[:kept])
    assert f"{PATH} is cut short" in fail("eval", PATH)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3, "classes": None}, "format version 3.*Upgrade zoo"),
        ({"std": [0]}, "damaged header .preprocessing.*std"),
        ({"mean": [0, 0]}, "a number for each of the 1 channels"),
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
    save_with_header(arrays, classes=list("012345678X"))
    assert "9" in fail("eval", PATH).replace(str(PATH), "")
    save_with_header(arrays | {"fc.bias": np.full(10, np.nan, np.float32)})
    assert "NaN or infinite scores" in fail("eval", PATH)
    assert "neither a weights file nor a run folder" in fail("eval", "nowhere")
