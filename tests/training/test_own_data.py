"""From users' data through training to scores and predictions."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny_run import train, write_photos, write_recipe
from zoo_command import fail, report, succeed

import zoo
from zoo.datasets import open_dataset

pytestmark = pytest.mark.usefixtures("in_empty_folder", "no_curves")


def test_a_run_is_scored_on_its_own_held_out_images_after_the_folder_changes():
    write_recipe()
    write_photos("photos", {"red": 20, "green": 20})
    train("run", "--data", "photos")
    command = ("eval", "run", "--trust-code", "--data", "photos")
    before, training = report(*command), open_dataset("photos").train
    shutil.copytree("photos/red", "photos/red/more")
    shutil.copytree("photos/red", "photos/pink")
    Path(training.name(0)).unlink()
    assert report(*command) == before
    assert before["samples"] == 8


def test_a_copy_of_the_training_data_is_not_called_held_out():
    write_recipe()
    write_photos("photos", {"red": 20, "green": 20})
    Path(open_dataset("photos").train.name(0)).write_bytes(b"")
    train("run", "--data", "photos")
    assert report("eval", "run", "--trust-code")["skipped"] == 0
    succeed("data", "pack", "photos")
    result = succeed("eval", "run", "--trust-code", "--data", "photos-shards")
    assert "include training images" in result.err
    assert "39 images" in result.out


def test_a_mean_on_another_scale_needs_white():
    write_recipe()
    write_photos("photos", {"red": 5, "green": 5})
    train("run", "--data", "photos")
    command = ("predict", "run", "photos/red/0.png", "--trust-code", "--mean", "104,117,123")
    assert "--white 255" in fail(*command)
    succeed(*command, "--white", 255, "--std", 58)


def train_on_table(header, rows):
    np.savetxt("table.csv", rows, "%g", ",", header=header, comments="")
    succeed("train", "mnist/mlp", "--data", "table.csv", "--max-steps", 1, "--out", "run")
    return zoo.load("run")


def test_a_table_is_predicted_by_its_headings_and_not_scored_once_changed():
    rows = np.column_stack([np.arange(10) % 2, np.arange(10) / 4, -np.arange(10)])
    model = train_on_table("label,a,b", rows)
    expected = model.probabilities(rows[:, 1:])
    Path("new.csv").write_text("name;B;A\n" + "".join(f"x;{b};{a}\n" for _, a, b in rows))
    for name in ("table.csv", "new.csv"):
        np.testing.assert_array_equal(model.probabilities(name), expected)
    Path("new.csv").write_text("a,c\n1,2\n")
    assert "lacks the columns b" in fail("predict", "run", "new.csv")
    np.savetxt("table.csv", rows[1:], "%g", ",", header="label,a,b", comments="")
    assert "has changed since training" in fail("eval", "run")


def test_stacks_of_grey_images_are_taken_apart():
    images = np.random.default_rng(0).integers(0, 256, (10, 8, 8, 1), np.uint8)
    model = train_on_table("", np.column_stack([np.arange(10) % 2, images.reshape(10, -1)]))
    expected = model.probabilities(images)
    for stack in (images[:3, ..., 0], images[:3].reshape(3, -1), "table.csv"):
        np.testing.assert_allclose(model.probabilities(stack)[:3], expected[:3], rtol=1e-5)
