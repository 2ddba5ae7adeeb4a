import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file
from zoo_command import (
    SHORT_RUN,
    assert_same_run,
    fail,
    metrics,
    process_arguments,
    report,
    run,
    succeed,
)

from zoo import engine
from zoo.weights import read_weights

pytestmark = pytest.mark.usefixtures("no_curves")


def test_the_default_recipe_learns_digits():
    result = succeed("train", "resnet", "--data", "digits", "--epochs", 15)
    assert metrics("runs/resnet-1")[-1]["val_accuracy"] >= 0.97
    assert result.out.splitlines()[-1] == "Next: zoo eval runs/resnet-1"
    assert "\x1b" not in result.err


def test_the_run_folder(finished_run):
    assert {path.name for path in finished_run.glob("[!.]*")} >= {
        "recipe.yaml",
        "metrics.jsonl",
        "curves.png",
        "last.safetensors",
        "best.safetensors",
    }
    assert (finished_run / "curves.png").read_bytes().startswith(b"\x89PNG")
    rows = metrics(finished_run)
    assert [(row["epoch"], row["step"]) for row in rows] == [(1, 6), (2, 12), (3, 18)]
    assert {"train_loss", "val_loss", "samples_per_second", "seconds"} <= rows[0].keys()
    recipe = yaml.safe_load((finished_run / "recipe.yaml").read_text())
    assert recipe["augmentation"].items() >= {"shift": 1, "flip": False}.items()
    assert recipe["precision"] == ("bf16" if engine.cpu.has_bfloat16() else "fp32")


def test_eval_repeats_the_runs_scores(finished_run):
    rows = metrics(finished_run)
    last = report("eval", finished_run / "last.safetensors")
    assert (last["loss"], last["accuracy"]) == (rows[-1]["val_loss"], rows[-1]["val_accuracy"])
    best = max(row["val_accuracy"] for row in rows)
    assert f"Accuracy  {best:.2%}" in succeed("eval", finished_run).out
    uneven = report("eval", finished_run / "last.safetensors", "--batch-size", 177)
    assert uneven["loss"] == pytest.approx(last["loss"], rel=1e-2)


def test_a_runs_recipe_repeats_it_and_another_seed_does_not(finished_run):
    succeed("train", finished_run / "recipe.yaml", "--out", "again")
    assert_same_run("again", finished_run)
    other = report(*SHORT_RUN, "--seed", 1)
    assert other["finished"]
    assert other["train_loss"] != metrics(finished_run)[-1]["train_loss"]


def test_validation_every_n_steps_and_at_the_end():
    succeed(*SHORT_RUN, "validate_every=4", "--max-steps", 9, "--out", "run")
    assert [(row["epoch"], row["step"]) for row in metrics("run")] == [(1, 4), (2, 8), (2, 9)]


@pytest.mark.parametrize(
    "settings",
    [
        "optimizer=adagrad schedule=constant",
        "optimizer=rmsprop schedule=exponential lr=3e-3",
        "optimizer=adam schedule=step clip_norm=1",
        "--precision bf16",
        "--precision fp16",
        "--eager --device cpu",
    ],
)
def test_other_settings_learn(settings):
    succeed(*SHORT_RUN, *settings.split(), "--out", "run")
    rows = metrics("run")
    assert rows[-1]["train_loss"] < 0.95 * rows[0]["train_loss"]


def test_vgg_trains_on_small_images():
    result = report("train", "vgg", "depth=11", "--data=digits", "--max-steps=2", "--batch-size=8")
    assert result["step"] == 2


def test_init_starts_from_other_weights(finished_run):
    succeed(*SHORT_RUN, "--init", finished_run, "--lr", 1e-9, "--max-steps", 1, "--out", "run")
    first, second = (load_file(Path(out, "best.safetensors")) for out in (finished_run, "run"))
    np.testing.assert_allclose(second["conv1.weight"], first["conv1.weight"], atol=1e-6)
    assert "does not fit the model" in fail(*SHORT_RUN, "depth=14", "--init", finished_run)


def test_nothing_is_overwritten(finished_run):
    assert "already holds a run" in fail(*SHORT_RUN, "--out", finished_run)
    Path("runs/resnet-7").mkdir(parents=True)
    Path("runs/resnet-7/recipe.yaml").write_text("mine")
    assert "is not empty" in fail(*SHORT_RUN, "--out", "runs/resnet-7")
    assert "is a file" in fail(*SHORT_RUN, "--out", "runs/resnet-7/recipe.yaml")
    assert "Cannot write" in fail(*SHORT_RUN, "--out", "runs/resnet-7/recipe.yaml/below")
    assert report(*SHORT_RUN, "--max-steps", 1)["run"] == "runs/resnet-8"
    assert Path("runs/resnet-7/recipe.yaml").read_text() == "mine"


def test_an_empty_folder_is_used_in_place():
    succeed(*SHORT_RUN, "--max-steps", 1, "--out", ".")
    assert Path("last.safetensors").exists()


def test_one_of_two_runs_gets_a_shared_out(finished_run):
    arguments = process_arguments(*SHORT_RUN, "--out", "run")
    rivals = [subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    errors = "".join(rival.communicate()[1] for rival in rivals)
    assert sorted(rival.returncode for rival in rivals) == [0, 1]
    assert "Traceback" not in errors
    assert_same_run("run", finished_run)


@pytest.mark.parametrize("rate", [1e20, 1e38])
def test_a_diverged_run_keeps_its_last_finite_checkpoint(rate):
    message = fail(*SHORT_RUN, "checkpoint_every=1", "--lr", rate, "--out", "run")
    assert "Training diverged" in message
    weights = read_weights(Path("run/last.safetensors"))
    assert f"from step {weights.header.step}," in message
    assert all(np.isfinite(array).all() for array in (weights.model | weights.training).values())
    assert all(np.isfinite(list(row.values())).all() for row in metrics("run"))


def test_a_failed_download_trains_on_nothing_else():
    message = fail("train", "resnet")
    assert "zoo data import" in message
    assert "--data digits" in message
    assert list(Path().iterdir()) == []


def test_batch_norm_on_one_value():
    message = fail(*SHORT_RUN, "depth=18", "--batch-size", 1)
    assert "cannot train with a batch size of 1: batch_norm" in message


def test_a_mistyped_environment_variable(monkeypatch):
    monkeypatch.setenv("ZOO_ISA", "avx9")
    result = subprocess.run(process_arguments("doctor"), capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ZOO_ISA: 'avx9'")


def test_doctor(monkeypatch):
    facts = report("doctor")
    assert facts["ok"]
    assert facts["instruction_set"] == engine.cpu.isa()
    convolve = engine.nn.functional.conv2d
    monkeypatch.setattr(engine.nn.functional, "conv2d", lambda *a, **k: convolve(*a, **k) * 1.001)
    broken = run("doctor")
    assert broken.status == 1
    assert "convolution  FAILED: differs from NumPy by 1.0e-03" in broken.out


def test_version_and_help():
    assert succeed("--version").out.startswith("zoo ")
    for command in ("train", "eval", "list", "show", "new", "doctor", "data", "bench", "profile"):
        assert f"\n  {command} " in succeed("--help").out
    assert json.loads(subprocess.check_output(process_arguments("list", "--json")))
