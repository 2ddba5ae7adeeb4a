"""How throughput grows with the number of workers. Every rank of the job calls these functions."""

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median
from typing import Any

from zoo.bench import ranks
from zoo.bench.job import Job
from zoo.bench.projection import Link, bus_bytes, waiting_seconds
from zoo.bench.ranks import Round
from zoo.bench.report import Report, make_report
from zoo.bench.sides.own import ZooRunner
from zoo.bench.suite import Settings
from zoo.bench.workloads import Workload
from zoo.engine import distributed as dist
from zoo.engine.distributed.placement import allowed_cores
from zoo.errors import ZooError, did_you_mean

DDP = "torch DDP"
PROJECTED_STRATEGIES = ("allreduce", "half")
MESSAGE_BYTES = [4 * 16**power for power in range(7)]
LINK_BYTES = 4 << 20  # A usual bucket.
ROUNDS_A_PASS = 3

Say = Callable[[str], None]


@dataclass(frozen=True)
class Study:
    """`latency` (seconds) and `bandwidth` (bytes a second) replace the measured link's."""

    strategies: Sequence[str]
    project: int | None = None
    latency: float | None = None
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        for name in self.strategies:
            if name not in dist.STRATEGIES:
                hint = did_you_mean(name, dist.STRATEGIES)
                raise ZooError(f"There is no strategy called '{name}'. {hint}")
        if self.project and not set(self.strategies) & set(PROJECTED_STRATEGIES):
            raise ZooError("--project models only allreduce and half. Add one to --strategy.")

    @property
    def has_link(self) -> bool:
        return self.latency is not None and self.bandwidth is not None


def _sizes() -> list[int]:
    return ranks.doubling(dist.get_world_size())


def _among(size: int, work: Callable[[], Any]) -> Any:
    """What `work` gives on rank 0, when only the first `size` ranks do it. The rest sleep."""
    with dist.subset(ranks.machines_first(dist.get_machines())[:size]) as is_member:
        result = work() if is_member else None
        gc.collect()  # Or the models and plans of earlier cases would fill the memory.
    return dist.broadcast_object(result)


def _machine(settings: Settings) -> Report:
    machines = dist.get_machines()
    cores = dist.all_gather_object(allowed_cores())
    distinct = {(name, core) for name, own in zip(machines, cores, strict=True) for core in own}
    return settings.machine() | {"machines": len(set(machines)), "cores": len(distinct)}


def _timing(rounds: Sequence[Round]) -> tuple[float, Report]:
    """The median step, and how far to trust it."""
    times = [one.seconds for one in rounds]
    spread = (max(times) - min(times)) / median(times)
    return median(times), {"steps": sum(one.steps for one in rounds), "spread": spread}


def run_all_reduce(settings: Settings, say: Say) -> Report:
    size = dist.get_world_size()
    if size == 1:
        raise ZooError("An all-reduce needs two ranks or more. Add --workers 2, or use more GPUs.")
    results = []
    for nbytes in MESSAGE_BYTES:
        say(f"allreduce: {nbytes:,} bytes")
        seconds, quality = _timing(_all_reduce(nbytes, size, settings, len(MESSAGE_BYTES)))
        row = {"workload": "allreduce", "device": settings.device, "workers": size, "bytes": nbytes}
        bandwidth = bus_bytes(nbytes, size) / seconds / 1e9
        results.append(
            {**row, "latency_us": 1e6 * seconds, "bus_gb_per_second": bandwidth, **quality}
        )
    return make_report("allreduce", _machine(settings), results, seconds=settings.seconds)


def _all_reduce(nbytes: int, size: int, settings: Settings, shares: int) -> list[Round]:
    work = partial(ranks.time_all_reduce, nbytes, settings.device, settings.seconds / shares)
    return [Round(*one) for one in _among(size, work)]


def run_scaling(
    workloads: Sequence[Workload], settings: Settings, study: Study, say: Say
) -> Report:
    is_alone = dist.get_world_size() == 1
    if study.project and is_alone and not study.has_link:
        raise ZooError("With one rank there is no link to measure. Add --latency and --bandwidth.")
    for workload in workloads if settings.against else ():
        if workload.imported or workload.task in ("rbm", "gan", "autoencoder"):
            raise ZooError(
                f"DistributedDataParallel cannot run {workload.name}: it needs a PyTorch model "
                "with one forward and one backward pass. Leave --against out."
            )
    results, slow, parts = [], [], {}
    for job in map(settings.job, workloads):
        try:
            alone = _each_alone(job, settings.seconds, say) if not is_alone else []
            results += _measure(job, settings, study, alone, say)
        except FloatingPointError as error:
            raise ZooError(f"{job.name}: {error}. Try another --batch-size.") from error
        slow += [f"{job.name}: {note}" for note in ranks.stragglers(alone, dist.get_machines())]
    if study.project:
        parts["projection"] = _project(results, workloads, settings, study)
    return make_report(
        "scaling", _machine(settings), results, seconds=settings.seconds, slow=slow, **parts
    )


def _each_alone(job: Job, seconds: float, say: Say) -> list[list[float]]:
    """Each rank's step in each round, while all run at once and share nothing."""
    say(f"{job.name}: every rank alone")
    with dist.subset([]):
        rounds = ranks.time_rounds(ZooRunner(job).mean_step, seconds / 2, ROUNDS_A_PASS)
        gc.collect()
    return dist.all_gather_object([one.seconds for one in rounds])


def _pass(job: Job, side: str, seconds: float) -> tuple[list[Round], int]:
    """Some rounds of a strategy or of PyTorch, and this rank's peak memory."""
    if side != DDP:
        runner = ZooRunner(job, strategy=side)
        return ranks.time_rounds(runner.mean_step, seconds, ROUNDS_A_PASS), runner.peak_bytes()
    with ranks.torch_twin(job) as twin:
        rounds = ranks.time_rounds(partial(twin.ask, "mean_step"), seconds, ROUNDS_A_PASS)
        return rounds, twin.ask("peak_bytes")


def _measure(
    job: Job, settings: Settings, study: Study, alone: list[list[float]], say: Say
) -> list[Report]:
    sides = [*study.strategies, *[DDP] * bool(settings.against)]

    def case(side: str, size: int) -> tuple[str, int]:
        return (sides[0] if size == 1 and side != DDP else side), size  # One worker shares nothing.

    cases = list(dict.fromkeys(case(side, size) for size in _sizes() for side in sides))
    rounds: dict[tuple[str, int], list[Round]] = defaultdict(list)
    peaks: dict[tuple[str, int], int] = {}
    # There and back, so that a drifting clock favours no case.
    for side, size in [*cases, *reversed(cases)]:
        say(f"{job.name}: {size} x {side}")
        timed, peak = _among(size, partial(_pass, job, side, settings.seconds / 2))
        rounds[side, size] += [Round(*one) for one in timed]
        peaks.setdefault((side, size), peak)

    results = []
    for side in sides:
        single, _ = _timing(rounds[case(side, 1)])
        for size in _sizes():
            timed = rounds[case(side, size)]
            seconds, quality = _timing(timed)
            waiting = median(one.waiting / one.seconds for one in timed)
            if job.device == "cuda" and size > 1:  # The waiting is inside the graph.
                waiting = max(1 - median(map(median, alone)) / seconds, 0)
            row = _row(job, side, size, seconds, single) | quality
            row["peak_mb"] = peaks[case(side, size)] / 1e6
            if side != DDP:
                sent = round(fmean(one.bytes_sent for one in timed))
                row |= {"waiting": waiting, "bytes_sent": sent}
            if side != DDP and settings.against:
                row["speed_ratio"] = _timing(rounds[DDP, size])[0] / seconds
            results.append(row)
    return results


def _row(job: Job, strategy: str, workers: int, seconds: float, single: float) -> Report:
    return {
        "workload": job.name,
        "precision": job.precision,
        "batch_size": job.batch_size,
        "device": job.device,
        "threads": job.threads,
        "strategy": strategy,
        "workers": workers,
        "projected": False,
        "samples_per_second": workers * job.batch_size / seconds,
        "speedup": workers * single / seconds,
        "efficiency": single / seconds,
    }


def _project(
    results: list[Report], workloads: Sequence[Workload], settings: Settings, study: Study
) -> Report:
    """Add projected rows to `results`, and return the link and the method's errors."""
    assert study.project
    largest = dist.get_world_size()
    links = {size: _measure_link(size, settings) for size in {2, largest} if 1 < size <= largest}
    link = links.get(largest, Link(0, 0))
    link = Link(
        link.latency if study.latency is None else study.latency, study.bandwidth or link.bandwidth
    )
    sizes = [size for size in ranks.doubling(study.project) if size > largest]
    errors = []
    for job in map(settings.job, workloads):
        for strategy in (name for name in study.strategies if name in PROJECTED_STRATEGIES):
            timeline = [
                dist.BucketTime(*entry) for entry in _among(1, partial(_timeline, job, strategy))
            ]
            own = [r for r in results if (r["workload"], r["strategy"]) == (job.name, strategy)]
            single, last = _step_seconds(own[0]), _step_seconds(own[-1])
            busy = last * (1 - own[-1]["waiting"])
            if largest > 1:
                guess = single + waiting_seconds(timeline, links[2], 2)
                error = _step_seconds(own[1]) / guess - 1
                errors.append({"workload": job.name, "strategy": strategy, "error": error})
                last -= waiting_seconds(timeline, links[largest], largest)
            # What the largest run lost besides waiting for the link is lost at every larger size.
            computing = max(last, single)
            after = results.index(own[-1]) + 1
            for place, size in enumerate(sizes, after):
                seconds = computing + waiting_seconds(timeline, link, size)
                waiting = 1 - min(busy, computing) / seconds
                row = _row(job, strategy, size, seconds, single)
                results.insert(
                    place, row | {"projected": True, "waiting": waiting, "peak_mb": None}
                )
    return {
        "latency_us": 1e6 * link.latency,
        "gb_per_second": link.bandwidth / 1e9,
        "given": [name for name in ("latency", "bandwidth") if getattr(study, name) is not None],
        "errors_at_two_workers": errors,
    }


def _step_seconds(row: Report) -> float:
    return float(row["workers"] * row["batch_size"] / row["samples_per_second"])


def _measure_link(size: int, settings: Settings) -> Link:
    small, large = (_timing(_all_reduce(n, size, settings, 5))[0] for n in (4, LINK_BYTES))
    return Link.fit(small, LINK_BYTES, large, size)


def _timeline(job: Job, strategy: str) -> list[dist.BucketTime]:
    return dist.bucket_timeline(
        ZooRunner(job, strategy=strategy, even_alone=True).profile(repeats=2)
    )
