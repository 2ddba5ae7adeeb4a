"""However a run ends, resuming it gives the files of a run that was never interrupted."""

import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from zoo_command import SHORT_RUN, assert_same_run, fail, process_arguments, succeed

from zoo import engine
from zoo.datasets import Split, open_dataset
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import read_weights

pytestmark = pytest.mark.usefixtures("no_curves")

# Sends a real signal just before a chosen call, so that a test does not depend on timing.
SIGNAL_AT = """
import itertools, os, pkgutil
import zoo.training.loop
zoo.training.loop.CHECKPOINT_SECONDS = {checkpoint_seconds}
zoo.training.loop.CHECKPOINT_SHARE = 1e9
zoo.training.curves.draw_curves = lambda *arguments: None
owner, _, name = "{function}".rpartition(".")
owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
original = getattr(owner, name)
def signalling(*arguments):
    if next(calls) == {call}:
        for _ in range(2):
            os.kill(os.getpid(), {number})
    return original(*arguments)
setattr(owner, name, signalling)
"""
STEP = "zoo.training.trainer.Trainer.take_step"


def train_in_new_process(prelude):
    arguments = process_arguments(*SHORT_RUN, "--out", "run", prelude=prelude)
    return subprocess.run(arguments, capture_output=True, text=True)


def signal_at(function, call, number, checkpoint_seconds):
    return train_in_new_process(SIGNAL_AT.format_map(locals()))


def saved_step():
    return read_weights(Path("run/last.safetensors")).header.step


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 8), (signal.SIGTERM, 12)])
def test_a_signal_saves_and_exits(finished_run, number, step):
    stopped = signal_at(STEP, step, int(number), checkpoint_seconds=1000)
    assert stopped.returncode == 128 + number
    assert stopped.stderr.endswith("zoo train --resume run\n")
    assert saved_step() == step
    assert "Note:" not in succeed("train", "--resume", "run").err
    assert_same_run("run", finished_run)


@pytest.mark.parametrize(
    ("function", "call", "checkpoint_seconds", "step"),
    [
        pytest.param("zoo.training.run_folder.RunFolder.describe", 1, 0, 0, id="folder just made"),
        pytest.param(STEP, 15, 1000, 0, id="metrics but no checkpoint yet"),
        pytest.param("zoo.training.run_folder.RunFolder.save", 2, 0, 6, id="after best"),
        pytest.param("os.fsync", 9, 0, 6, id="checkpoint half written"),
    ],
)
def test_kill(finished_run, function, call, checkpoint_seconds, step):
    assert signal_at(function, call, 9, checkpoint_seconds).returncode == -9
    assert saved_step() == step
    succeed("train", "--resume", "run")
    assert_same_run("run", finished_run)


def test_a_full_disk(finished_run):
    # The first checkpoint has no momentum yet, so it alone fits under this limit.
    limit = (finished_run / "last.safetensors").stat().st_size * 3 // 4
    full = train_in_new_process(f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, [{limit}] * 2)")
    assert full.returncode == 1
    assert "Cannot write run/last.safetensors" in full.stderr
    assert "zoo train --resume run" in full.stderr
    assert "Traceback" not in full.stderr
    assert list(Path("run").glob(".*.partial")) == []
    succeed("train", "--resume", "run")
    assert_same_run("run", finished_run)


def test_stopped_twice_with_a_torn_row_and_moved(finished_run, stop_after):
    stop_after(1, *SHORT_RUN, "--out", "first")
    stop_after(7, "train", "--resume", "first")
    with Path("first/metrics.jsonl").open("a") as file:
        file.write('{"epoch": 2, "st')
    Path("first").rename("run")
    succeed("train", "--resume", "run")
    assert_same_run("run", finished_run)


def test_dropout_adam_and_loss_scale_resume_too(stop_after):
    succeed("new", "net")
    source = Path("net.py").read_text()
    Path("net.py").write_text(source.replace("nn.ReLU(),", "nn.ReLU(), nn.Dropout(0.2),"))
    command = ("train", "net.yaml", "width=8", "--max-steps", 8, "--precision", "fp16")
    succeed(*command, "--out", "whole")
    stop_after(3, *command, "--out", "run")
    assert "--trust-code" in fail("train", "--resume", "run")
    succeed("train", "--resume", "run", "--trust-code")
    assert_same_run("run", "whole")


def test_a_checkpoint_every_n_steps(monkeypatch):
    steps = []
    monkeypatch.setattr(RunFolder, "save", lambda _, weights: steps.append(weights.header.step))
    succeed(*SHORT_RUN, "checkpoint_every=4", "--max-steps", 10)
    assert steps == [4, 8, 10]


def test_on_another_machine_it_keeps_its_precision_and_says_what_differs(stop_after, monkeypatch):
    monkeypatch.setattr(engine.cpu, "has_bfloat16", lambda: False)
    stop_after(17, *SHORT_RUN, "--out", "run")
    threads, isa = engine.get_num_threads(), engine.cpu.isa()
    monkeypatch.setattr(engine.cpu, "has_bfloat16", lambda: True)
    other = {"device": "cpu", "workers": "1", "threads": "999", "instruction set": "other"}
    other["mode"] = "compiled"
    monkeypatch.setattr(Trainer, "environment", other)
    said = succeed("train", "--resume", "run").err
    assert "Engine   fp32" in said
    assert f"threads was {threads}, now 999; instruction set was {isa}, now other." in said


def test_a_finished_run_is_left_alone(finished_run):
    shutil.copytree(finished_run, "run")
    assert "already finished" in succeed("train", "--resume", "run").err
    assert_same_run("run", finished_run)


def test_what_cannot_resume(finished_run, monkeypatch):
    assert "no run to resume" in fail("train", "--resume", "run")
    shutil.copytree(finished_run, "run")
    assert "takes no others" in fail("train", "--resume", "run", "--epochs", 9)
    with RunFolder(Path("run")).locked():
        assert "Another zoo process" in fail("train", "--resume", "run")
    digits = open_dataset("digits")
    changed = replace(digits, train=Split(digits.train.images[1:], digits.train.labels[1:]))
    monkeypatch.setattr("zoo.training.tasks.images.open_dataset", lambda *_, **__: changed)
    assert "is not the data" in fail("train", "--resume", "run")
    assert_same_run("run", finished_run)
    shutil.copy("run/best.safetensors", "run/last.safetensors")
    assert "no training state" in fail("train", "--resume", "run")
