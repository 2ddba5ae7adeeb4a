"""`zoo train` on several ranks."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import needs_mpi, needs_proc, program, run, started
from zoo_command import assert_same_run, metrics, process_arguments, succeed

from zoo.engine.distributed.launcher import find_mpiexec

pytestmark = [needs_mpi, needs_proc]

ONE_THREAD = {"ZOO_THREADS": "1"}


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Seven steps an epoch: the last has 2 of the 1,442 images."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(program("net"), tmp_path)
    Path("net.yaml").write_text(
        "model: {name: 'net.py:Net'}\ndata: digits\nepochs: 2\nbatch_size: 240\n"
        "optimizer: {name: sgd, lr: 0.02, momentum: 0.9}\nprecision: fp32\n"
    )
    return "train", "net.yaml", "--device", "cpu"


def assert_alike(folder, reference):
    for found, expected in zip(metrics(folder), metrics(reference), strict=True):
        for name in ("step", "train_loss", "val_loss", "val_accuracy"):
            assert found[name] == pytest.approx(expected[name], rel=1e-4), name


def test_three_workers_give_one_workers_results(recipe):
    settings = (*recipe, "accumulate=2", "--eager", "distributed.sync_batch_norm=true")
    succeed(*settings, "--out", "one")
    job = run(process_arguments(*settings, "--workers", 3, "--json"))
    assert job.returncode == 0, job.err
    assert json.loads(job.out)["run"] == "runs/net-1"
    assert os.listdir("runs") == ["net-1"]  # noqa: PTH208
    assert job.err.count("Folder") == 1
    assert_alike("runs/net-1", "one")


def test_a_run_survives_ctrl_c_and_a_killed_rank(recipe):
    settings = (*recipe, "--eager", "distributed.strategy=topk", "checkpoint_every=4")
    command = process_arguments(*settings, "--workers", 2, "--resume", "auto")
    assert run([*command, "--out", "whole"], env=ONE_THREAD).returncode == 0

    with started(command, env=ONE_THREAD | {"ACCIDENT": "pause@3"}, start_new_session=True) as job:
        assert job.stdout.readline() == "paused\n"
        os.killpg(job.pid, signal.SIGINT)  # As a terminal sends it.
        job.finish()
    assert job.returncode == 130
    assert job.err.count("Stopped and saved at step 3 ") == 1 and "Traceback" not in job.err

    job = run(command, env=ONE_THREAD | {"ACCIDENT": "kill@7"})
    assert job.returncode != 0
    assert job.err.count("was killed") == 1 and "rank 1 (" in job.err

    shutil.copytree("runs/net-1", "alone")
    assert "after step 8" in succeed("train", "--resume", "alone", "--trust-code").err
    job = run([find_mpiexec(), "-n", 2, *command], env=ONE_THREAD)
    assert job.returncode == 0, job.err
    assert_same_run("runs/net-1", "whole")


def test_a_launcher_that_mpi_does_not_know_is_refused(recipe):
    job = run(process_arguments(*recipe), env={"SLURM_STEP_NUM_TASKS": "4"})
    assert job.returncode == 1
    assert "started 4 ranks (SLURM_STEP_NUM_TASKS), but MPI counts 1" in job.err
    assert "Traceback" not in job.err and not Path("runs").exists()


def test_a_run_across_two_network_namespaces(recipe, tmp_path):
    unshare = ["unshare", "--user", "--map-root-user", "--net", "--uts", "--mount"]
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    if not all(shutil.which(tool, path=path) for tool in ("unshare", "nsenter", "ip", "hostname")):
        pytest.skip("needs util-linux and iproute2")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    if Path(find_mpiexec()).parent != Path(sys.executable).parent:
        pytest.skip("needs the mpiexec of the mpich wheel")

    settings = (*recipe, "distributed.sync_batch_norm=true", "--max-steps", 6)
    script = program("net").with_name("two_machines.sh")
    command = [*unshare, "sh", script, tmp_path, find_mpiexec()]
    job = run([*command, *process_arguments(*settings, "--out", "two")], env={"PATH": path})
    if job.returncode == 77:
        pytest.skip("a veth device or a sysfs cannot be made here")
    assert job.returncode == 0, job.err
    succeed(*settings, "--out", "one")
    assert_alike("two", "one")
    on_wire = json.loads(Path("wire.json").read_text())[0]["stats64"]["tx"]["bytes"]
    assert on_wire > metrics("two")[-1]["bytes_sent"] > 6 * 4 * 64 * 256
