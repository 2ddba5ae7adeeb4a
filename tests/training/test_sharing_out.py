"""However a batch is cut up, among parts or workers, and wherever it runs, the run is the same."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_run import tensors, train, write_recipe
from zoo_command import assert_same_run, fail, metrics, process_arguments, report, run, succeed

from zoo import engine
from zoo.engine import Tensor
from zoo.training import trainer
from zoo.training.division import Division
from zoo.training.tasks import classify

pytestmark = pytest.mark.usefixtures("no_curves")

EVERYTHING = ("mixup=0.5", "cutmix=1", "ema=0.5", "balance=weights", "accumulate=2", "clip_norm=1")


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    write_recipe()


def losses(folder):
    return [[row["train_loss"], row["val_loss"]] for row in metrics(folder)]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 5))
def test_each_row_has_one_owner_and_each_worker_enough_to_run(size, parts, workers):
    owned = []
    for rank in range(workers):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("zoo.engine.distributed.group.get_rank", lambda rank=rank: rank)
            patch.setattr("zoo.engine.distributed.group.get_world_size", lambda: workers)
            pieces = Division(parts, fewest_rows=2).divide(size)
        for piece in pieces:
            assert len(piece.rows()) >= min(2, size)
            assert piece.rows().max() < size
            owned += piece.rows()[: piece.share.count].tolist()
    assert sorted(owned) == list(range(size))


def test_accumulation_gives_the_whole_batchs_step():
    train("whole", "model.norm=false")
    train("parts", "model.norm=false", "accumulate=7")
    np.testing.assert_allclose(losses("parts"), losses("whole"), rtol=1e-5)
    whole, parts = (tensors(folder)["conv.weight"] for folder in ("whole", "parts"))
    np.testing.assert_allclose(parts, whole, atol=1e-5)


def test_resume_auto_starts_continues_and_then_leaves_alone(stop_after):
    command = ("train", "tiny.yaml", *EVERYTHING, "--resume", "auto")
    train("whole", *EVERYTHING)
    stop_after(3, *command)
    assert report(*command, "--max-steps", 1)["run"] == "runs/tiny-2"
    assert "Resuming after step 3" in succeed(*command).err
    assert_same_run("runs/tiny-1", "whole")
    assert "already finished" in succeed(*command, "--out", "whole").err
    assert "ema is 0.5, not unset" in fail(*command[:2], *command[-2:], "--out", "whole")
    assert "takes no others" in fail("train", "--resume", "whole", "ema=0.1")


@pytest.mark.skipif(not find_spec("mpi4py"), reason="needs mpi4py")
def test_three_workers_finish_what_one_began(stop_after):
    """The last batch of an epoch has two rows, which leaves the third worker without any."""
    command = (*EVERYTHING, "sync_batch_norm=true", "--batch-size", 160)
    train("whole", *command)
    stop_after(3, "train", "tiny.yaml", *command, "--out", "run")
    arguments = process_arguments("train", "--resume", "run", "--trust-code", "--workers", 3)
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("workers was 1, now 3") == 1
    np.testing.assert_allclose(losses("run"), losses("whole"), rtol=1e-4)
    assert all(row["bytes_sent"] > 0 for row in metrics("run"))


def test_no_value_is_read_between_steps(monkeypatch):
    reads, take_step = [], trainer.Trainer.take_step
    for name in ("item", "numpy", "tolist"):
        read = getattr(Tensor, name)
        monkeypatch.setattr(Tensor, name, lambda t, read=read: reads.append("read") or read(t))
    monkeypatch.setattr(
        trainer.Trainer, "take_step", lambda *a: reads.append("step") or take_step(*a)
    )
    monkeypatch.setattr("zoo.training.loop.READ_SECONDS", 1e9)
    train("run", *EVERYTHING, "--epochs", 1, "--precision", "fp16")
    first = reads.index("step")
    assert reads[first : first + 4] == ["step"] * 4


def test_a_loss_that_was_never_read_still_stops_the_checkpoint(monkeypatch):
    """Only the loss is infinite: its gradients, and so the weights, stay finite."""
    loss = classify.classification_loss
    monkeypatch.setattr("zoo.training.loop.READ_SECONDS", 1e9)
    monkeypatch.setattr(
        classify, "classification_loss", lambda *a, **k: {"loss": loss(*a, **k)["loss"] + np.inf}
    )
    message = fail("train", "tiny.yaml", "checkpoint_every=2")
    assert "diverged by step 2: the loss is infinite" in message
    assert "from step 0," in message


def test_out_of_memory_names_a_batch_size_that_it_has_tried(monkeypatch):
    """The error is the GPU's, and so is the way it grows: a fixed part, and one for each row."""
    step = trainer.Stage._step

    def limited(stage, size, *batch):
        if (needed := 5000 + 10 * size // stage.task.division.parts) > 5700:
            raise engine.cuda.OutOfMemoryError(needed, 5700)
        step(stage, size, *batch)

    monkeypatch.setattr(trainer.Stage, "_step", limited)
    monkeypatch.setattr(engine.cuda, "synchronize", lambda: None)
    message = fail("train", "tiny.yaml", "--out", "run")
    assert "9,800 bytes are needed, 5,700 are free" in message
    assert "--batch-size 64 fits" in message
    assert "accumulate=8" in message
    assert report("train", "--resume", "run", "accumulate=8", "--trust-code")["finished"]


@pytest.mark.skipif(engine.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_nothing_falls_back():
    for command in (("--device", "cuda"), ("--gpus", 1)):
        result = run("train", "tiny.yaml", *command)
        assert result.status == 1
        assert re.search("CUDA|GPU|NVIDIA", result.err)
    assert not Path("runs").exists()
    assert "does not go with" in fail("train", "tiny.yaml", "--workers", 2, "--device", "cuda")


@pytest.mark.cuda
def test_a_run_moves_between_devices(stop_after):
    command = (*EVERYTHING, "--max-steps", 6, "--batch-size", 8, "freeze=conv")
    train("whole", *command, "--device", "cpu")
    stop_after(2, "train", "tiny.yaml", *command, "--device", "cpu", "--out", "run")
    stop_after(4, "train", "--resume", "run", "--trust-code", "--device", "cuda")
    said = succeed("train", "--resume", "run", "--trust-code", "--device", "cpu").err
    assert "device was cuda, now cpu" in said
    np.testing.assert_allclose(losses("run"), losses("whole"), rtol=1e-4)
    scores = report("eval", "run", "--trust-code", "--device", "cuda", "--precision", "tf32")
    assert scores["loss"] == pytest.approx(metrics("run")[-1]["val_loss"], rel=1e-2)
    assert (scores["precision"], engine.cuda.is_tf32_allowed()) == ("tf32", True)
    engine.cuda.allow_tf32(False)
