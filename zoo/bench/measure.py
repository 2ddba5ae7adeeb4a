"""The benchmark's method: a process for each side, alternating rounds, the median step."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from zoo.bench.process import Worker, start_worker
from zoo.bench.worker import Job

ROUNDS = 5
WARM_UP_STEPS = 3
# A peer is stopped when one step takes this long, and also this many of zoo's steps. Without
# hardware for it, PyTorch's bfloat16 needs minutes a step.
PEER_LIMIT_SECONDS = 30.0
PEER_LIMIT_STEPS = 10


@dataclass(frozen=True)
class Measurement:
    """One side's timed steps, in seconds and by round, and its process's peak resident size."""

    rounds: list[list[float]]
    peak_bytes: int

    @property
    def step_seconds(self) -> float:
        return median(step for steps in self.rounds for step in steps)

    @property
    def spread(self) -> float | None:
        """The range of the rounds' medians over the median step: how noisy the machine was."""
        medians = [median(steps) for steps in self.rounds]
        return (max(medians) - min(medians)) / self.step_seconds if medians[1:] else None


@dataclass(frozen=True)
class Result:
    """A workload's measurements. A peer that was too slow to measure has None."""

    job: Job
    flops: float
    zoo: Measurement
    peers: dict[str, Measurement | None]

    @property
    def speed_ratio(self) -> float | None:
        """zoo's speed over the fastest peer's."""
        times = [peer.step_seconds for peer in self.peers.values() if peer]
        return min(times) / self.zoo.step_seconds if times else None

    @property
    def memory_ratio(self) -> float | None:
        """zoo's peak over the leanest peer's, which need not be the fastest."""
        peaks = [peer.peak_bytes for peer in self.peers.values() if peer]
        # A peer that was stopped might have been the leanest.
        complete = peaks and len(peaks) == len(self.peers)
        return self.zoo.peak_bytes / min(peaks) if complete else None

    def as_json(self) -> dict[str, Any]:
        job = self.job
        report = {
            "workload": job.workload,
            "precision": job.precision,
            "batch_size": job.batch_size,
            "device": job.device,
            "workers": 1,
            "threads": job.threads,
            **self._figures(self.zoo),
        }
        if self.peers:
            report["speed_ratio"] = self.speed_ratio
            report["memory_ratio"] = self.memory_ratio
            report["peers"] = {
                side: peer and self._figures(peer) for side, peer in self.peers.items()
            }
        return report

    def _figures(self, side: Measurement) -> dict[str, Any]:
        return {
            "samples_per_second": self.job.batch_size / side.step_seconds,
            "gflops": self.flops / side.step_seconds / 1e9,
            "peak_mb": side.peak_bytes / 1e6,
            "steps": sum(map(len, side.rounds)),
            "spread": side.spread,
        }


def measure(job: Job, peers: Sequence[str], seconds: float, say: Callable[[str], None]) -> Result:
    """Time zoo's `job`, and the same for each peer, for about `seconds` each."""
    with ExitStack() as stack:
        say(f"{job.workload}: warming up {job.side}")
        zoo = stack.enter_context(start_worker(job))
        step_seconds = _warm_up(zoo, seconds, timeout=None)
        limit = max(PEER_LIMIT_SECONDS, PEER_LIMIT_STEPS * step_seconds)
        rounds: dict[Worker, list[list[float]]] = {zoo: []}
        for side in peers:
            say(f"{job.workload}: warming up {side}")
            peer = stack.enter_context(start_worker(replace(job, side=side)))
            try:
                _warm_up(peer, seconds, timeout=limit if job.device == "cpu" else None)
                rounds[peer] = []
            except TimeoutError:
                say(f"{job.workload}: stopped {side}, whose step took over {limit:.0f} s")

        say(f"{job.workload}: timing")
        for number in range(ROUNDS):
            # Every other round runs backwards, so that a drifting clock favours no side.
            for worker in list(rounds)[:: -1 if number % 2 else 1]:
                rounds[worker].append(worker.ask("steps", seconds / ROUNDS))
            if any(sum(map(sum, times)) > 4 * seconds for times in rounds.values()):
                break  # One side's steps are so slow that five rounds would take far too long.

        sides = {w.job.side: Measurement(times, w.ask("peak_bytes")) for w, times in rounds.items()}
        return Result(job, zoo.ask("flops"), sides[job.side], {s: sides.get(s) for s in peers})


def _warm_up(worker: Worker, seconds: float, timeout: float | None) -> float:
    """Let the side trace, choose kernels and grow its heap. Returns the last step's time."""
    times: list[float] = []
    for _ in range(WARM_UP_STEPS):
        times += worker.ask("steps", 0, timeout=timeout)
        # On a GPU the first steps hold the compiling, and the later ones cost nothing.
        if worker.job.device == "cpu" and sum(times) >= max(2 * seconds, 5):
            break
    return times[-1]
