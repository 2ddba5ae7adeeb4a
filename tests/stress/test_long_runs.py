"""Memory over 10,000 steps, and whole trainings side by side in threads and forked children."""

import multiprocessing
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import pytest
import tiny_run
from confined import in_child
from zoo_command import succeed

from zoo import engine
from zoo.engine import nn
from zoo.training.trainer import Trainer

pytestmark = pytest.mark.stress

STEPS = 10_000
WARM = 2000
MOST_GROWTH = 2**20  # 130 bytes a step. The metrics' rows take a part of it.
TINY = ("tiny.yaml", "lr=0.01", "--batch-size", 8)
RUNS = {
    "compiled": (*TINY, "ema=0.9", "mixup=0.2"),
    "eager": (*TINY, "--eager"),
    "image files": (*TINY, "--data", "photos", "--batch-size", 2, "validate_every=100"),
    "text": ("char-rnn", "model.hidden=8", "window=8", "--batch-size", 2, "--data", "text.txt"),
}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("name", RUNS)
def test_memory_is_flat(name, monkeypatch):
    tiny_run.write_recipe()
    tiny_run.write_photos("photos", {"red": 20, "green": 20})
    Path("text.txt").write_text("".join(Random(0).choices("abc \n", k=5000)))
    sizes, take_step = {}, Trainer.take_step

    def measured(trainer, batch):
        if (step := trainer.step + 1) in (WARM, STEPS):
            sizes[step] = resident_bytes()
        return take_step(trainer, batch)

    def train():
        succeed("train", *RUNS[name], "checkpoint_every=500", "epochs=9999", "--max-steps", STEPS)
        return sizes

    monkeypatch.setattr(Trainer, "take_step", measured)
    monkeypatch.setattr("zoo.training.loop.PICTURE_SECONDS", float("inf"))
    sizes = in_child(train, cpu_seconds=200)
    print(f"{name}: {sizes[WARM]:,} bytes at step {WARM:,}, and {sizes[STEPS]:,} at {STEPS:,}")
    assert sizes[STEPS] - sizes[WARM] < MOST_GROWTH


def losses(seed, compiled, steps=150):
    """Its weights come from NumPy, since threads share the engine's generator."""
    random = np.random.default_rng(seed)
    layers = nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(800, 4)
    model = nn.Sequential(*layers)
    with engine.no_grad():
        for parameter in model.parameters():
            parameter.copy_(engine.from_numpy(random.random(parameter.shape, np.float32) / 50))
    optimizer = engine.optim.Adam(model.parameters())

    def step(images, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    step, rows = engine.compile(step) if compiled else step, 8 + 8 * seed
    batches = (
        (random.random((rows, 8, 12, 12), np.float32), random.integers(0, 4, rows))
        for _ in range(steps)
    )
    return [step(*map(engine.from_numpy, batch)).item() for batch in batches]


@pytest.fixture
def two_kernel_threads():
    before = engine.get_num_threads()
    engine.set_num_threads(2)
    yield
    engine.set_num_threads(before)


@pytest.mark.usefixtures("two_kernel_threads")
def test_trainings_in_threads_are_as_they_are_alone():
    jobs = range(4), (True, True, False, False)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(losses, *jobs))
    assert together == list(map(losses, *jobs))


@pytest.mark.usefixtures("two_kernel_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forking_while_other_threads_train():
    expected, stop = [losses(0, compiled, 2) for compiled in (True, False)], threading.Event()

    def keep_training(compiled):
        while not stop.is_set():
            losses(1, compiled, 10)
            engine.rand(100)

    def check():
        assert [losses(0, compiled, 2) for compiled in (True, False)] == expected

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_training, compiled) for compiled in (True, False)]
        try:
            for _ in range(50):
                child = multiprocessing.get_context("fork").Process(target=check)
                child.start()
                child.join(60)
                status = child.exitcode
                child.kill()
                assert status == 0
        finally:
            stop.set()
    for future in busy:
        future.result()
