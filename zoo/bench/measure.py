"""The benchmark's method: a process for each side, alternating rounds, the median step."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from zoo.bench.job import TORCH_COMPILED
from zoo.bench.process import SideFailed, Worker
from zoo.bench.results import Measurement, Result

ROUNDS, FEWEST_ROUNDS = 5, 2
WARM_UP_STEPS = 3
# A peer is stopped when one step takes this long, and also this many of zoo's steps. Without
# hardware for it, PyTorch's bfloat16 needs minutes a step.
PEER_LIMIT_SECONDS = 30.0
PEER_LIMIT_STEPS = 10
# A peer whose quickest step is this many times another's usual one cannot be the best.
OUT_OF_THE_RACE = 1.25


class Contest:
    """One workload's sides. A peer that fails is dropped; zoo's failure is raised."""

    def __init__(self, zoo: Worker, peers: Sequence[Worker], seconds: float) -> None:
        self.zoo, self.peers, self.seconds = zoo, list(peers), seconds
        self.dropped: dict[str, str] = {}

    @contextmanager
    def _dropping(self, worker: Worker) -> Iterator[None]:
        try:
            yield
        except SideFailed as failure:
            if worker is self.zoo:
                raise
            self.peers.remove(worker)
            self.dropped[worker.job.side] = failure.reason

    def _compiling(self) -> list[Worker]:
        return [peer for peer in self.peers if peer.job.side == TORCH_COMPILED]

    def warm_up(self) -> None:
        """Let each side, but for one that compiles, trace, choose kernels and grow its heap."""
        limit = max(PEER_LIMIT_SECONDS, PEER_LIMIT_STEPS * self._warm_up(self.zoo, None))
        for peer in [peer for peer in self.peers if peer not in self._compiling()]:
            with self._dropping(peer):
                self._warm_up(peer, limit if peer.job.device == "cpu" else 4 * limit)

    def _warm_up(self, worker: Worker, timeout: float | None) -> float:
        times: list[float] = []
        for _ in range(WARM_UP_STEPS):
            times += worker.ask("steps", 0, timeout=timeout)
            # On a GPU the first steps hold the tuning, and the later ones cost nothing.
            if worker.job.device == "cpu" and sum(times) >= max(self.seconds, 1):
                break
        worker.ask("end_warm_up")
        return times[-1]

    def start_compiling(self) -> None:
        for peer in self._compiling():
            for _ in range(WARM_UP_STEPS):
                peer.tell("steps", 0)
            peer.tell("end_warm_up")

    def finish_compiling(self, deadline: float) -> None:
        """`deadline` is on `time.monotonic`."""
        for peer in self._compiling():
            with self._dropping(peer):
                peer.wait(max(deadline - time.monotonic(), 0))

    def run(self, *, memory: bool) -> Result:
        rounds: dict[Worker, list[list[float]]] = {side: [] for side in (self.zoo, *self.peers)}
        running = list(rounds)
        for number in range(ROUNDS):
            # Every other round runs backwards, so that a drifting clock favours no side.
            for worker in running[:: -1 if number % 2 else 1]:
                with self._dropping(worker):
                    rounds[worker].append(worker.ask("steps", self.seconds / ROUNDS))
            running = [self.zoo, *self._contenders(rounds, running)]
            longest = max(sum(map(sum, rounds[worker])) for worker in running)
            if number + 1 >= FEWEST_ROUNDS and longest > 2 * self.seconds:
                break  # One side's steps are so slow that five rounds would take far too long.

        def measured(worker: Worker) -> Measurement:
            return Measurement(rounds[worker], worker.ask("peak_bytes") if memory else None)

        own, peers = measured(self.zoo), {peer.job.side: measured(peer) for peer in self.peers}
        return Result(self.zoo.job, self.zoo.ask("flops"), own, peers, self.dropped)

    def _contenders(
        self, rounds: dict[Worker, list[list[float]]], running: list[Worker]
    ) -> list[Worker]:
        """Leaving out a slow peer saves time only if its steps are longer than a round."""
        steps = {peer: sum(rounds[peer], []) for peer in self.peers if peer in running}  # noqa: RUF017
        best = min(map(median, steps.values()), default=0)
        limit = max(OUT_OF_THE_RACE * best, self.seconds / ROUNDS)
        return [peer for peer, times in steps.items() if min(times) <= limit]
