"""The zoo's tasks resume exactly, and train alike on several workers and on a GPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from zoo_command import assert_same_run, metrics, succeed
from zoo_runs import SMALL, write_data

from zoo.engine.distributed.launcher import find_mpiexec
from zoo.training.trainer import Trainer
from zoo.weights import read_weights

pytestmark = pytest.mark.usefixtures("no_curves")

# Plain SGD, because Adam turns the rounding of a gradient near 0 into a whole step.
COMPARABLE = ("max_steps=6", "precision=fp32", "optimizer.name=sgd", "optimizer.lr=0.05")
# One job for all the commands: starting the ranks takes longer than the runs do.
TRAIN_ALL = """
import contextlib, sys
sys.path[:0] = {folders!r}
from zoo.training import curves, launch
from zoo_command import succeed
curves.draw_curves = lambda *arguments: None
with launch.job(2, None, "cpu", 600):
    launch.job = lambda *arguments: contextlib.nullcontext()
    for arguments in {commands!r}:
        succeed(*arguments)
"""


class PowerCut(BaseException):
    pass


@pytest.fixture(autouse=True)
def data(tmp_path):
    write_data(tmp_path)


def assert_alike(folder, reference, tolerance):
    ours, theirs = (read_weights(Path(f, "last.safetensors")).model for f in (folder, reference))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=tolerance, err_msg=name)
    assert metrics(folder)[-1]["train_loss"] == pytest.approx(
        metrics(reference)[-1]["train_loss"], 10 * tolerance
    )


@pytest.mark.parametrize("name", SMALL)
def test_resuming_is_exact(name, monkeypatch):
    command = ("train", *SMALL[name], "epochs=2", "checkpoint_every=7")
    succeed(*command, "--out", "whole")
    take_step, cuts = Trainer.take_step, [9, 23] if name == "autoencoder" else [9]

    def failing(trainer, batch):
        if cuts and trainer.step == cuts[0]:
            raise PowerCut(cuts.pop(0))
        take_step(trainer, batch)

    monkeypatch.setattr(Trainer, "take_step", failing)
    command = (*command, "--out", "run")
    while cuts:
        with pytest.raises(PowerCut):
            succeed(*command)
        command = ("train", "--resume", "run")
    succeed(*command)
    assert_same_run("run", "whole")


def test_two_workers_train_as_one_does():
    pytest.importorskip("mpi4py")
    common = (*COMPARABLE, "distributed.sync_batch_norm=true", "--device", "cpu")
    commands = [("train", *SMALL[name], *common, "--out", f"two-{name}") for name in SMALL]
    script = TRAIN_ALL.format(folders=sys.path, commands=commands)
    subprocess.run(
        [find_mpiexec(), "-n", "2", sys.executable, "-c", script], check=True, timeout=600
    )
    for name, arguments in SMALL.items():
        succeed("train", *arguments, *common, "--out", name)
        assert_alike(f"two-{name}", name, 1e-4)
        if name != "gan":  # Whose held-out noise is each worker's own.
            assert metrics(f"two-{name}")[-1]["val_loss"] == pytest.approx(
                metrics(name)[-1]["val_loss"], 1e-3
            )


@pytest.mark.cuda
@pytest.mark.parametrize("name", SMALL)
def test_a_gpu_trains_as_the_cpu_does(name):
    for device in ("cpu", "cuda"):
        succeed("train", *SMALL[name], *COMPARABLE, "--device", device, "--out", device)
    assert_alike("cuda", "cpu", 1e-3)
