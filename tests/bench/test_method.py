"""The method's arithmetic and order, with scripted workers in the place of processes."""

from contextlib import contextmanager

import pytest
from rich.console import Console

from zoo.bench import measure, process
from zoo.bench.tables import print_bench
from zoo.bench.worker import TORCH_DEFAULT, TORCH_TUNED, ZOO, Job

JOB = Job(ZOO, "resnet18-cifar", "bf16", batch_size=100, threads=2)
PEERS = [TORCH_TUNED, TORCH_DEFAULT]
PEAKS = {ZOO: 300e6, TORCH_TUNED: 1000e6, TORCH_DEFAULT: 600e6}


@pytest.fixture
def run(monkeypatch):
    """Measure sides whose steps take the given times; each side's first step is a second longer."""

    def run(*times):
        step_seconds, turns = dict(zip([ZOO, *PEERS], times, strict=True)), []

        class Scripted:
            def __init__(self, job):
                self.job, self.extra = job, [1]

            def ask(self, method, seconds=None, timeout=None):
                side = self.job.side
                if method != "steps":
                    return {"flops": 50e9, "peak_bytes": PEAKS[side]}[method]
                step = step_seconds[side] + (self.extra.pop() if self.extra else 0)
                if timeout and step > timeout:
                    raise TimeoutError
                if seconds:
                    turns.append(side)
                return [step]

        monkeypatch.setattr(measure, "start_worker", contextmanager(lambda j: iter([Scripted(j)])))
        return measure.measure(JOB, PEERS, 5, lambda _: None).as_json(), turns

    return run


def table(result):
    console = Console(width=80)
    machine = {"processor": "Chip [red]", "isa": "avx2", "threads": 2, "torch": "2.0"}
    with console.capture() as capture:
        print_bench(console, {"machine": machine, "results": [result | {"emulated": True}]})
    return " ".join(capture.get().split())


def test_rounds_alternate_and_leave_out_the_warm_up(run):
    result, turns = run(0.5, 1.0, 2.0)
    there = [ZOO, *PEERS]
    assert turns == [*there, *there[::-1], *there, *there[::-1], *there]
    assert (result["samples_per_second"], result["gflops"], result["peak_mb"]) == (200, 100, 300)
    assert (result["steps"], result["spread"]) == (5, 0)


@pytest.mark.parametrize("peers", [(1.0, 2.0), (2.0, 1.0)])
def test_ratios_are_against_the_faster_and_the_leaner_setting(run, peers):
    result, _ = run(0.5, *peers)
    assert (result["speed_ratio"], result["memory_ratio"]) == (2, 0.5)
    assert "resnet18-cifar zoo 100 200 100 300 2.00x 50%" in table(result)
    assert "Chip [red]" in table(result)


def test_one_slow_step_does_not_move_the_median():
    measurement = measure.Measurement([[1, 1, 9], [2, 2]], peak_bytes=0)
    assert (measurement.step_seconds, measurement.spread) == (2, 0.5)


def test_slow_steps_shorten_the_rounds(run):
    result, turns = run(0.5, 25, 25)
    assert turns == [ZOO, *PEERS]
    assert "only one round" in table(result)


def test_a_stopped_peer_gives_no_ratio(run):
    result, turns = run(0.5, 200, 200)
    assert turns == [ZOO] * 5
    assert (result["speed_ratio"], result["memory_ratio"]) == (None, None)
    assert "torch tuned stopped" in table(result)
    assert "emulated on both sides" in table(result)
    result, _ = run(0.5, 1, 200)
    assert (result["speed_ratio"], result["memory_ratio"]) == (2, None)


def test_only_tuned_pytorch_keeps_its_heap(monkeypatch):
    def variables(side):
        return process.environment(Job(side, "resnet20", "fp32", 2, threads=3))

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1")
    assert int(variables(TORCH_TUNED)["MALLOC_TRIM_THRESHOLD_"]) > 2**30
    assert "MALLOC_TRIM_THRESHOLD_" not in variables(TORCH_DEFAULT)
    assert variables(TORCH_DEFAULT)["OMP_NUM_THREADS"] == variables(ZOO)["ZOO_THREADS"] == "3"
