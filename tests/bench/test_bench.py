import json
import signal
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from zoo import engine
from zoo.bench.process import start_worker
from zoo.bench.worker import TORCH_DEFAULT, TORCH_TUNED, ZOO, Job
from zoo.bench.workloads import WORKLOADS
from zoo.cli import app
from zoo.errors import ZooError

JOB = Job(ZOO, "resnet20", "fp32", batch_size=2, threads=1)
QUICK = [
    "resnet20",
    "--batch-size",
    "2",
    "--seconds",
    "0",
    "--precision",
    "fp32",
    "--device",
    "cpu",
]


def bench(*arguments):
    result = CliRunner().invoke(app, ["bench", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.parametrize(
    ("name", "parameters"),
    # Counted from the layers' shapes; VGG's convolutions have no bias.
    [
        ("resnet20", 272_474),
        ("resnet18-cifar", 11_173_962),
        ("vgg16-cifar", 14_724_042),
        ("alexnet", 61_100_840),
        ("resnet50", 25_557_032),
        ("char-rnn", 876_929),
        ("rbm", 393_284),
    ],
)
def test_workloads_are_the_usual_networks(name, parameters):
    with engine.nn.init.skipped():
        assert sum(p.numel() for p in WORKLOADS[name].build_model().parameters()) == parameters


def test_the_json_report():
    report = json.loads(bench(*QUICK, "--json"))
    (result,) = report["results"]
    assert report["machine"]["threads"] == result["threads"]
    assert [result[key] for key in ("workload", "precision", "batch_size", "workers")] == [
        "resnet20",
        "fp32",
        2,
        1,
    ]
    # ResNet-20 has 40.8 million multiply-adds an image, and a step is three such passes.
    flops_a_sample = 1e9 * result["gflops"] / result["samples_per_second"]
    assert flops_a_sample == pytest.approx(3 * 2 * 40.8e6, rel=0.05)


def test_peak_memory_is_the_workers_own():
    ballast = np.ones(300_000_000, np.uint8)
    with start_worker(JOB) as worker:
        worker.ask("steps", 0)
        assert 10e6 < worker.ask("peak_bytes") < ballast.nbytes


def test_the_worker_imports_only_what_a_step_needs():
    code = f"import sys; from zoo.bench.worker import *; Runner({JOB!r}); print(*sys.modules)"
    modules = set(python("-c", code).decode().split())
    assert "zoo.training.classify" in modules
    assert not modules & {"rich", "typer", "pydantic", "yaml", "torch", "matplotlib", "safetensors"}


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGKILL, "lack of memory"), (signal.SIGTERM, "Terminated")]
)
def test_a_worker_that_dies(number, message):
    with start_worker(JOB) as worker:
        worker.process.send_signal(number)
        worker.process.wait()
        with pytest.raises(ZooError, match=f"zoo process for resnet20 .*{message}"):
            worker.ask("steps", 0)


def test_a_worker_that_raises():
    failure = pytest.raises(ZooError, match="failed: KeyError: 'nothing'")
    with failure, start_worker(replace(JOB, workload="nothing")):
        pass


def test_a_worker_that_overruns_is_ended():
    with start_worker(JOB) as worker:
        with pytest.raises(TimeoutError):
            worker.ask("steps", 600, timeout=0.01)
        assert worker.process.returncode == -signal.SIGKILL


def test_a_mistyped_workload():
    with pytest.raises(ZooError, match="Did you mean 'resnet20'"):
        bench("resnet-20")


def test_a_missing_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ZooError, match="pip install torch"):
        bench("--against", "torch")


needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is optional")


@needs_torch
def test_against_pytorch():
    rows = [line.split() for line in bench(*QUICK, "--against", "torch").splitlines()]
    (zoo,) = (row for row in rows if row[:2] == ["resnet20", "zoo"])
    peaks = [float(row[-1].replace(",", "")) for row in rows if row[:1] == ["torch"]]
    assert len(peaks) == 2
    assert float(zoo[-1].rstrip("%")) == pytest.approx(100 * float(zoo[5]) / min(peaks), abs=1)


@needs_torch
@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("resnet20", TORCH_DEFAULT),
        ("resnet18-cifar", TORCH_TUNED),
        *((name, TORCH_TUNED) for name in list(WORKLOADS)[2:]),
    ],
)
def test_both_sides_give_the_same_losses_from_the_same_weights(tmp_path, name, peer):
    script, weights = Path(__file__).with_name("losses.py"), tmp_path / "weights.npz"
    ours, theirs = (np.array(json.loads(python(script, s, name, weights))) for s in (ZOO, peer))
    assert ours[0] == pytest.approx(theirs[0], rel=1e-4)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), rtol=0.03)
