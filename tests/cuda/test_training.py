"""Training on the GPU, against the CPU."""

import shutil
import signal

import numpy as np
import pytest
from small_net import floats
from zoo_command import assert_same_run, metrics, report, run, succeed

from zoo import engine
from zoo.models.resnet import CifarResNet
from zoo.training.classify import ClassifyStep
from zoo.training.trainer import Trainer

pytestmark = pytest.mark.cuda

TRAIN = ("train", "resnet", "depth=8", "validate_every=4", "--data", "digits", "--max-steps", 8)
TRAIN += ("--batch-size", 8, "--lr", 0.02, "--precision", "fp32")


@pytest.mark.parametrize(
    ("precision", "eager", "tolerance"),
    [
        ("fp32", False, 1e-3),
        ("fp32", True, 1e-3),
        ("tf32", False, 2e-2),
        ("bf16", False, 5e-2),
        ("fp16", False, 2e-2),
    ],
)
def test_twenty_steps_give_the_cpu_s_losses(precision, eager, tolerance):
    def losses(device):
        engine.manual_seed(0)
        model = CifarResNet(depth=8).to(device)
        optimizer = engine.optim.SGD(model.parameters(), lr=0.005, momentum=0.9, weight_decay=5e-4)
        step = ClassifyStep(model, optimizer, precision, eager=eager)
        labels = engine.arange(8, device=device)
        batches = [engine.tensor(floats(8, 3, 8, 8, seed=s), device=device) for s in range(2)]
        return [step(batches[number % 2], labels).item() for number in range(20)]

    expected = losses("cpu")
    assert expected[-1] < 0.8 * expected[0]
    np.testing.assert_allclose(losses("cuda"), expected, rtol=tolerance)


def take_step_until_interrupted(trainer, batch, take_step=Trainer.take_step):
    take_step(trainer, batch)
    if trainer.step == 4:
        signal.raise_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each device: a whole run, and its twin that Ctrl-C stopped half-way."""
    folder = tmp_path_factory.mktemp("runs")
    for device in ("cpu", "cuda"):
        succeed(*TRAIN, "--device", device, "--out", folder / device)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "take_step", take_step_until_interrupted)
            run(*TRAIN, "--device", device, "--out", folder / f"{device}-half")
    return folder


def resumed(runs, tmp_path, first, then):
    folder = shutil.copytree(runs / f"{first}-half", tmp_path / "run")
    assert metrics(folder)[-1]["step"] < 8
    succeed("train", "--resume", folder, "--device", then)
    return folder


def test_a_resumed_run_is_exact(runs, tmp_path):
    assert_same_run(resumed(runs, tmp_path, "cuda", "cuda"), runs / "cuda")


@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_resumes_on_the_other_device(runs, tmp_path, first, then):
    found, expected = metrics(resumed(runs, tmp_path, first, then))[-1], metrics(runs / "cpu")[-1]
    for name in ("step", "train_loss", "val_loss"):
        assert found[name] == pytest.approx(expected[name], rel=2e-3)


def test_auto_takes_the_gpu(tmp_path):
    announced = succeed(*TRAIN, "--max-steps", 1, "--out", tmp_path / "run").err
    assert engine.cuda.get_device_name() in announced


def test_the_doctor_checks_the_gpu():
    facts = report("doctor")
    assert engine.cuda.get_device_name() in facts["gpus"][0]
    assert facts["checks"]["training on the GPU"] == "ok"
