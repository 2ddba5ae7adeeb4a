"""SIGKILL at random moments, and commands that race: 60 kills in training, 20 and 20 in data."""

import multiprocessing
import shutil
import signal
import time
from pathlib import Path
from random import Random

import pytest
from tiny_run import write_photos
from zoo_command import assert_same_run, contents, run, samples, succeed

from zoo.datasets import cache, catalogue, shards
from zoo.weights import read_weights

pytestmark = pytest.mark.stress

# A forked child starts at once, so every kill falls in the command's own work.
FORK = multiprocessing.get_context("fork")
DIGITS = ("--data", "digits", "--batch-size", 256, "--epochs", 4)
TRAININGS = {
    "resnet": ("resnet", "depth=8", "ema=0.9", *DIGITS),
    "dropout and adam": ("mlp", "model.widths=[32]", "--precision", "fp16", *DIGITS),
    "two optimizers": ("gan", "model.width=4", *DIGITS),
    "carried state": ("char-rnn", "model.hidden=16", "--data", "text.txt", "--max-steps", 24),
}


def start(*arguments):
    child = FORK.Process(target=succeed, args=arguments)
    child.start()
    return child


def seconds_of(*arguments):
    began = time.perf_counter()
    (child := start(*arguments)).join()
    assert child.exitcode == 0
    return time.perf_counter() - began


def kill_often(kills, command, *, check_killed, check_finished, reset):
    """Run the command again after each kill until it finishes, and then from the start."""
    random, seconds = Random(str(command)), seconds_of(*command)
    check_finished()
    reset()
    while kills:
        (child := start(*command)).join(random.uniform(0, seconds))
        child.kill()
        child.join()
        if child.exitcode == -signal.SIGKILL:
            kills -= 1
            is_finished = check_killed()
        else:
            assert child.exitcode == 0
            is_finished = True
        if is_finished or not kills:
            if not is_finished:
                succeed(*command)
            check_finished()
            reset()


def leftovers():
    """The bytes in the hidden folders of killed writers."""
    return sum(sum(map(len, contents(folder).values())) for folder in Path().rglob(".*.partial"))


@pytest.mark.parametrize("training", TRAININGS)
def test_training(training, monkeypatch):
    monkeypatch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)  # No writing.
    Path("text.txt").write_text("".join(Random(0).choices("abc \n", k=100_000)))
    command = ("train", *TRAININGS[training], "checkpoint_every=1", "validate_every=5")
    succeed(*command, "--out", "whole")

    def check_killed():
        for file in Path("run").glob("*.safetensors"):
            read_weights(file)
        assert Path("run").exists() == Path("run/last.safetensors").exists()

    def check_finished():
        assert_same_run("run", "whole")
        assert not leftovers()

    kill_often(
        15,
        (*command, "--out", "run", "--resume", "auto"),
        check_killed=check_killed,
        check_finished=check_finished,
        reset=lambda: shutil.rmtree("run"),
    )


def test_downloading(download):
    expected = samples(Path("source"))
    entry = catalogue.CATALOGUE[download.name]

    def check_finished():
        assert samples(download.name) == expected
        assert not leftovers()

    kill_often(
        10,
        ("data", "get", download.name),
        check_killed=lambda: entry.status() == "cached",
        check_finished=check_finished,
        reset=lambda: shutil.rmtree(cache.home()),
    )


def test_packing(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 10_000)
    write_photos("photos", {"red": 300, "green": 300})
    succeed("data", "pack", "photos", "-o", "whole")

    def check_finished():
        assert contents("packed") == contents("whole")
        assert not leftovers()

    kill_often(
        20,
        ("data", "pack", "photos", "-o", "packed"),
        check_killed=Path("packed").exists,
        check_finished=check_finished,
        reset=lambda: shutil.rmtree("packed"),
    )


def race(*arguments, count=3):
    gate, results = FORK.Barrier(count), FORK.SimpleQueue()

    def rival():
        gate.wait()
        results.put(run(*arguments))

    children = [FORK.Process(target=rival) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
    return [results.get() for _ in children]


@pytest.mark.parametrize("exists", [False, True])
def test_one_of_several_runs_gets_a_shared_out(exists, monkeypatch):
    monkeypatch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
    command = ("train", *TRAININGS["dropout and adam"])
    succeed(*command, "--out", "whole")
    for _ in range(5):
        if exists:
            Path("run").mkdir()
        losers = [result.err for result in race(*command, "--out", "run") if result.status]
        assert len(losers) == 2
        assert all("already holds a run" in err or "Another zoo" in err for err in losers)
        assert_same_run("run", "whole")
        shutil.rmtree("run")
    assert [result.status for result in race(*command)] == [0, 0, 0]
    for number in (1, 2, 3):
        assert_same_run(f"runs/mlp-{number}", "whole")


def test_several_first_uses_download_once(download):
    download.use("good")
    assert [result.status for result in race("data", "get", download.name)] == [0, 0, 0]
    assert download.requests == [("good", 0)]
    assert samples(download.name) == samples(Path("source"))
