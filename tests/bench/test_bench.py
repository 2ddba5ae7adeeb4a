import json
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.util import find_spec

import numpy as np
import pytest
from typer.testing import CliRunner

from zoo import engine
from zoo.bench import catalogue, process
from zoo.bench.catalogue import Case
from zoo.bench.job import ZOO, Job
from zoo.bench.planning import Sweep
from zoo.bench.process import SideFailed, Worker
from zoo.bench.resolve import resolve
from zoo.cli import app
from zoo.convert import to_onnx
from zoo.errors import ZooError
from zoo.models.catalogue import MODELS
from zoo.models.cnn import CNN

QUICK = ["--seconds", "0", "--precision", "fp32", "--device", "cpu"]


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is optional")


@pytest.fixture(scope="module")
def job():
    return Job(ZOO, resolve(Case("resnet20", batch_size=2)), "fp32", threads=1)


def bench(*arguments, status=0):
    result = CliRunner().invoke(
        app, ["bench", *QUICK, *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("name", "parameters", "shape", "batch_size"),
    # Counted from the layers' shapes; VGG's convolutions have no bias.
    [
        ("resnet20", 272_474, (3, 32, 32), 128),
        ("resnet18-cifar", 11_173_962, (3, 32, 32), 128),
        ("vgg16-cifar", 14_724_042, (3, 32, 32), 128),
        ("alexnet", 61_100_840, (3, 224, 224), 64),
        ("resnet50", 25_557_032, (3, 224, 224), 32),
        ("char-rnn", 876_929, (100,), 64),
        ("rbm", 393_284, (1, 28, 28), 100),
        ("ResNet-18", 11_689_512, (3, 224, 224), 32),  # A pretrained name, with no download.
        ("cifar-resnet", 272_474, (3, 32, 32), 128),
    ],
)
def test_workloads_are_the_usual_networks(name, parameters, shape, batch_size):
    workload = resolve(Case(name))
    with engine.nn.init.skipped():
        assert sum(p.numel() for p in workload.build_model().parameters()) == parameters
    assert (workload.shape, workload.batch_size) == (shape, batch_size)


def test_all_has_every_model_in_both_modes():
    cases = catalogue.every_model()
    kinds = {resolve(Case(name)).model for name in {case.name for case in cases}}
    assert kinds == {f"zoo.models.{place}" for place in MODELS.values()}
    settings = {(case.inference, case.batch_size) for case in cases}
    assert settings == {(False, 8), (True, 1), (True, 32)}
    narrowed = Sweep([True], [4]).cases(cases)
    assert len(narrowed) == len(cases) // 3
    assert {(case.inference, case.batch_size) for case in narrowed} == {(True, 4)}


def test_a_name_with_a_batch_size_keeps_it():
    cases = Sweep(batch_sizes=[4, 8]).cases([*map(Case.typed, ["rbm@256", "mlp"])])
    assert [(c.name, c.batch_size) for c in cases] == [("rbm", 256), ("mlp", 4), ("mlp", 8)]


def test_breadth_has_odd_widths_and_sizes():
    workloads = [resolve(case) for case in catalogue.breadth() if case.batch_size == 50]
    assert {w.shape[1:] for w in workloads if w.task != "language"} == {(75, 113)}
    assert "cnn widths=[24,100,100]" in [workload.name for workload in workloads]


def test_the_json_report():
    arguments = "resnet20", "--training", "--inference", "--batch-size", "2,3", "--no-memory"
    report = json.loads(bench(*arguments, "--json"))
    found = [(row["mode"], row["batch_size"], row["workers"]) for row in report["results"]]
    assert found == [(mode, size, 1) for mode in ("training", "inference") for size in (2, 3)]
    for row in report["results"]:
        assert (row["workload"], row["threads"]) == ("resnet20", report["machine"]["threads"])
        assert "peak_mb" not in row  # The process served them all.
        # ResNet-20 has 40.8 million multiply-adds an image, and a training step is three passes.
        flops = 2 * 40.8e6 * (3 if row["mode"] == "training" else 1)
        assert 1e9 * row["gflops"] / row["samples_per_second"] == pytest.approx(flops, rel=0.05)


def test_a_case_that_fails_is_reported_and_the_others_are_saved(tmp_path):
    out = tmp_path / "report.json"
    arguments = "alexnet", "mlp", "--inference", "--image-size", "9x7", "--no-memory"
    text = bench(*arguments, "--out", out, status=1)
    assert "alexnet (inference, 9x7) was skipped" in text
    report = json.loads(out.read_text())
    assert [row["shape"] for row in report["results"]] == [[1, 9, 7]]
    assert [row["workload"] for row in report["skipped"]] == ["alexnet"]


def test_a_users_model(tmp_path):
    (tmp_path / "net.py").write_text(
        "from zoo.engine import nn\n"
        "class Net(nn.Sequential):\n"
        "    def __init__(self, classes, width=3):\n"
        "        super().__init__(nn.Flatten(), nn.Linear(64, width), nn.Linear(width, classes))\n"
    )
    (recipe := tmp_path / "net.yaml").write_text("model: net.py:Net\ndata: digits\n")
    (row,) = json.loads(bench(recipe, "model.width=5", "--inference", "--json"))["results"]
    assert 1e9 * row["gflops"] / row["samples_per_second"] == pytest.approx(2 * (64 + 10) * 5)


def test_peak_memory_is_the_workers_own(job):
    ballast = np.ones(300_000_000, np.uint8)
    with Worker(job) as worker:
        worker.ask("steps", 0)
        assert 10e6 < worker.ask("peak_bytes") < ballast.nbytes


def test_the_worker_imports_only_what_a_step_needs(job):
    code = (
        f"import sys; from zoo.bench.worker import *; load({json.loads(json.dumps(asdict(job)))})"
    )
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "zoo.training.classify" in modules
    assert not modules & {"rich", "typer", "pydantic", "yaml", "torch", "matplotlib", "safetensors"}


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGKILL, "lack of memory"), (signal.SIGTERM, "Terminated")]
)
def test_a_worker_that_dies(job, number, message):
    with Worker(job) as worker:
        worker.process.send_signal(number)
        worker.process.wait()
        with pytest.raises(ZooError, match=f"zoo process for resnet20 .*{message}"):
            worker.ask("steps", 0)


def test_a_worker_that_raises(job):
    broken = replace(job, workload=replace(job.workload, arguments={"depth": 7}))
    with Worker(broken) as worker, pytest.raises(ZooError, match="failed: ValueError: depth must"):
        worker.wait()


def test_a_worker_that_overruns_is_ended(job):
    with Worker(job) as worker:
        with pytest.raises(SideFailed, match="too slow"):
            worker.ask("steps", 600, timeout=0.01)
        assert worker.process.returncode == -signal.SIGKILL


def test_a_worker_is_ended_before_the_machines_memory_runs_out(job, monkeypatch):
    monkeypatch.setattr(process, "machine_memory", lambda: (1, 100))
    with Worker(job) as worker, pytest.raises(SideFailed, match=r"out of memory.*--batch-size"):
        worker.ask("steps", 600)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet-20"], "Did you mean 'resnet20'"),
        (["cnn", "widht=3"], "widht"),
        (["--against", "pytorch"], "Did you mean 'torch'"),
        (["--batch-size", "8,x"], "--batch-size takes numbers"),
        (["--threads", "0"], "--threads takes numbers"),
        (["--image-size", "75by113"], "--image-size takes"),
        (["--breadth", "--inference"], "only training"),
        (["--all", "--workers", "2"], "Leave out --all"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(ZooError, match=message):
        bench(*arguments)


def test_a_missing_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ZooError, match="pip install torch"):
        bench("--against", "torch")


@needs("torch")
def test_against_pytorch():
    text = bench("resnet20", "--batch-size", "2", "--against", "torch")
    rows = [line.split() for line in text.splitlines()]
    (zoo,) = (row for row in rows if row[:2] == ["resnet20", "zoo"])
    peaks = [float(row[-1].replace(",", "")) for row in rows if row[:1] == ["torch"]]
    assert len(peaks) == 2
    assert float(zoo[-1].rstrip("%")) == pytest.approx(100 * float(zoo[5]) / min(peaks), abs=1)


@needs("torch")
def test_every_setting_of_pytorch_runs_inference():
    report = json.loads(bench("cnn", "--inference", "--against", "torch", "--json"))
    assert (len(report["results"][0]["peers"]), report["results"][0]["dropped"]) == (2, {})


@needs("onnxruntime")
def test_models_and_onnx_files_against_onnx_runtime(tmp_path):
    file = tmp_path / "Fixed.onnx"
    to_onnx(CNN(widths=(4,), hidden=8), np.zeros((1, 1, 28, 28), np.float32), file, free_axes={})
    arguments = "--inference", "--batch-size", "1,3", "--no-memory", "--against", "onnxruntime"
    results = json.loads(bench(file, "gan", *arguments, "--json"))["results"]
    assert [row["workload"] for row in results] == [str(file), "gan"] * 2
    assert all(row["peers"]["onnxruntime"]["steps"] for row in results)
    (trained,) = json.loads(bench(file, "--training", "--batch-size", "2", "--json"))["results"]
    assert (trained["mode"], trained["shape"]) == ("training", [1, 28, 28])
    with pytest.raises(ZooError, match="ONNX Runtime needs --inference"):
        bench("gan", "--against", "onnxruntime")
