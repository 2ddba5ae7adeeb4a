"""What was measured for one workload, and the ratios that follow from it."""

from dataclasses import dataclass, field
from statistics import median, median_low
from typing import Any

from zoo.bench.job import Job


@dataclass(frozen=True)
class Measurement:
    """One side's timed steps, in seconds and by round, and its peak memory if that was measured."""

    rounds: list[list[float]]
    peak_bytes: int | None = None

    @property
    def step_seconds(self) -> float:
        """Of two steps, the quicker: noise only ever adds time."""
        return median_low(step for steps in self.rounds for step in steps)

    @property
    def spread(self) -> float | None:
        """The range of the rounds' medians over the median step: how noisy the machine was."""
        medians = [median(steps) for steps in self.rounds]
        return (max(medians) - min(medians)) / self.step_seconds if medians[1:] else None


@dataclass(frozen=True)
class Result:
    """`dropped` says why each peer that has no measurement has none."""

    job: Job
    flops: float
    zoo: Measurement
    peers: dict[str, Measurement]
    dropped: dict[str, str] = field(default_factory=dict)

    @property
    def speed_ratio(self) -> float | None:
        """zoo's speed over the fastest peer's."""
        times = [peer.step_seconds for peer in self.peers.values()]
        return min(times) / self.zoo.step_seconds if times else None

    @property
    def memory_ratio(self) -> float | None:
        """zoo's peak over the leanest peer's, which need not be the fastest."""
        peaks = [peer.peak_bytes for peer in self.peers.values() if peer.peak_bytes]
        if not peaks or not self.zoo.peak_bytes or self.dropped:  # It might have been the leanest.
            return None
        return self.zoo.peak_bytes / min(peaks)

    def as_json(self) -> dict[str, Any]:
        report = settings_of(self.job) | self._figures(self.zoo)
        if self.peers or self.dropped:
            report["speed_ratio"] = self.speed_ratio
            report["memory_ratio"] = self.memory_ratio
            report["peers"] = {side: self._figures(peer) for side, peer in self.peers.items()}
            report["peers"] |= dict.fromkeys(self.dropped)
            report["dropped"] = self.dropped
        return report

    def _figures(self, side: Measurement) -> dict[str, Any]:
        return {
            "samples_per_second": self.job.batch_size / side.step_seconds,
            "gflops": self.flops / side.step_seconds / 1e9,
            **({"peak_mb": side.peak_bytes / 1e6} if side.peak_bytes else {}),
            "steps": sum(map(len, side.rounds)),
            "spread": side.spread,
        }


def settings_of(job: Job) -> dict[str, Any]:
    return {
        "workload": job.name,
        "mode": "inference" if job.workload.inference else "training",
        "eager": job.eager,
        "shape": list(job.workload.shape),
        "precision": job.precision,
        "batch_size": job.batch_size,
        "device": job.device,
        "workers": 1,
        "threads": job.threads,
    }
