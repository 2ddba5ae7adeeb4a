"""The method's arithmetic and order, with scripted workers in the place of processes."""

from dataclasses import replace

import pytest
from rich.console import Console

from zoo import engine
from zoo.bench import process, suite
from zoo.bench.job import TORCH_COMPILED, TORCH_DEFAULT, TORCH_TUNED, ZOO, Job
from zoo.bench.process import SideFailed
from zoo.bench.results import Measurement
from zoo.bench.tables import print_bench
from zoo.bench.workloads import Workload

JOB = Job(ZOO, Workload("resnet18-cifar", "classify", "", batch_size=100), "bf16", threads=2)
PEERS = [TORCH_TUNED, TORCH_DEFAULT]
PEAKS = {ZOO: 300e6, TORCH_TUNED: 1000e6, TORCH_DEFAULT: 600e6, TORCH_COMPILED: 400e6}


@pytest.fixture
def run(monkeypatch):
    """Measure sides whose steps take the given times; each side's first step is a second longer."""
    machine = {"processor": "Chip [red]", "isa": "avx2", "threads": 2, "torch": "2.0"}
    monkeypatch.setattr(suite, "find_spec", bool)
    monkeypatch.setattr(suite.Settings, "machine", lambda _: machine)
    monkeypatch.setattr(engine.cpu, "has_bfloat16", lambda: False)

    def run(*times, names=(JOB.name,), device="cpu", memory=True):
        sides = [ZOO, TORCH_TUNED, TORCH_DEFAULT if device == "cpu" else TORCH_COMPILED]
        step_seconds, events = dict(zip(sides, times, strict=True)), []

        class Scripted:
            is_alive = True

            def __init__(self, job, _variables):
                events.append(("start", job.side, job.name))
                self.load(job)

            def __enter__(self):
                return self

            def __exit__(self, *_):
                pass

            end = __exit__

            def load(self, job):
                self.job, self.extra = job, [1]

            def tell(self, method, *_):
                events.append(("tell", self.job.side, self.job.name))

            def wait(self, timeout=None):
                events.append(("wait", self.job.side, self.job.name))
                return self.ask("steps", 0, timeout)

            def ask(self, method, seconds=None, timeout=None):
                side = self.job.side
                if method != "steps":
                    return {"flops": 50e9, "peak_bytes": PEAKS[side]}.get(method)
                step = step_seconds[side] + (self.extra.pop() if self.extra else 0)
                if (timeout and step > timeout) or self.job.name == "huge":
                    self.is_alive = False
                    raise SideFailed(self.job, "gave up", too_large=True)
                if seconds:
                    events.append(("round", side, self.job.name))
                return [step]

        monkeypatch.setattr(suite, "Worker", Scripted)
        workloads = [replace(JOB.workload, name=name) for name in names]
        jobs = [("Training", replace(JOB, workload=w, device=device)) for w in workloads]
        settings = suite.Settings(device, "bf16", 5, ["torch"], memory=memory)
        *_, report = suite.run_suite(jobs, settings, lambda _: None)
        return report, events

    return run


def turns(events):
    return [side for kind, side, _ in events if kind == "round"]


def table(report):
    console = Console(width=80)
    with console.capture() as capture:
        print_bench(console, report)
    return " ".join(capture.get().split())


def ratios(report):
    return report["results"][0]["speed_ratio"], report["results"][0]["memory_ratio"]


def test_rounds_alternate_and_leave_out_the_warm_up(run):
    report, events = run(0.5, 1.0, 1.1)
    there, (result,) = [ZOO, *PEERS], report["results"]
    assert turns(events) == [*there, *there[::-1], *there, *there[::-1], *there]
    assert (result["samples_per_second"], result["gflops"], result["peak_mb"]) == (200, 100, 300)
    assert (result["steps"], result["spread"]) == (5, 0)


@pytest.mark.parametrize("peers", [(1.0, 2.0), (2.0, 1.0)])
def test_ratios_are_against_the_faster_and_the_leaner_setting(run, peers):
    report, events = run(0.5, *peers)
    assert ratios(report) == (2, 0.5)
    assert "resnet18-cifar zoo 100 200 100 300 2.00x 50%" in table(report)
    assert "Chip [red]" in table(report)
    assert sorted(map(turns(events).count, PEERS)) == [1, 5]  # The slower cannot win.


def test_one_slow_step_does_not_move_the_median():
    measurement = Measurement([[1, 1, 9], [2, 2]])
    assert (measurement.step_seconds, measurement.spread) == (2, 0.5)


def test_slow_steps_leave_one_round_in_each_order(run):
    _, events = run(0.5, 25, 25)
    assert turns(events) == [ZOO, *PEERS, *PEERS[::-1], ZOO]


def test_a_stopped_peer_gives_no_ratio(run):
    report, events = run(0.5, 200, 200)
    assert turns(events) == [ZOO] * 5
    assert ratios(report) == (None, None)
    assert "torch tuned stopped" in table(report)
    assert "lacks torch tuned, which gave up" in table(report)
    assert "emulated on both sides" in table(report)
    assert ratios(run(0.5, 1, 200)[0]) == (2, None)


def test_without_memory_the_processes_serve_every_workload(run, monkeypatch):
    monkeypatch.setattr(suite, "machine_memory", lambda: (9, 10))
    report, events = run(2, 1, 1, names="abc", memory=False)
    assert [name for kind, _, name in events if kind == "start"] == ["a"] * 3
    assert ratios(report) == (0.5, None)
    assert "geometric mean 0.50x, slower in 3 of 3" in table(report)
    assert report["groups"] == [{"group": "Training", "geometric_mean": 0.5, "slower": 3}]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_workload_that_is_too_large_is_skipped(run, device):
    report, _ = run(0.5, 1, 1, names=["a", "huge", "c"], device=device, memory=False)
    assert [row["workload"] for row in report["results"]] == ["a", "c"]
    assert "huge (training) was skipped: zoo gave up" in table(report)


def test_on_a_gpu_all_peers_compile_at_once_before_any_round(run):
    report, events = run(0.5, 2, 1, names="ab", device="cuda")
    kinds = [kind for kind, _, _ in events]
    assert kinds == sorted(kinds, key=["start", "tell", "wait", "round"].index)
    assert [name for kind, _, name in events if kind == "wait"] == ["a", "b"]
    assert ratios(report) == (2, 0.75)
    report, _ = run(0.5, 2, 10_000, device="cuda")
    assert report["results"][0]["dropped"] == {TORCH_COMPILED: "gave up"}
    assert ratios(report) == (4, None)


def test_only_tuned_pytorch_keeps_its_heap(monkeypatch):
    def variables(side):
        return process.environment(replace(JOB, side=side, threads=3))

    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1")
    assert int(variables(TORCH_TUNED)["MALLOC_TRIM_THRESHOLD_"]) > 2**30
    assert "MALLOC_TRIM_THRESHOLD_" not in variables(TORCH_DEFAULT)
    assert variables(TORCH_DEFAULT)["OMP_NUM_THREADS"] == variables(ZOO)["ZOO_THREADS"] == "3"
