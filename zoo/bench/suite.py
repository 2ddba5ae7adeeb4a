"""Measuring a list of workloads beside their peers."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from zoo import engine
from zoo.bench.exporting import onnx_file
from zoo.bench.job import ONNX_RUNTIME, TORCH_COMPILED, TORCH_DEFAULT, TORCH_TUNED, ZOO, Job
from zoo.bench.machine import describe_machine
from zoo.bench.measure import Contest
from zoo.bench.process import SideFailed, Worker, machine_memory
from zoo.bench.report import Report, make_report
from zoo.bench.results import settings_of
from zoo.bench.summary import group_figures
from zoo.bench.workloads import Workload
from zoo.errors import ZooError
from zoo.training.precision import resolve_precision

Say = Callable[[str], None]
# What holds zoo, oneDNN, PyTorch's own kernels and MKL to AVX2.
AVX2 = {
    "ZOO_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# Processes that serve one workload after another keep their heaps, up to this share of memory.
MOST_KEPT_MEMORY = 0.4


@dataclass(frozen=True)
class Settings:
    """Without `memory`, the sides' processes serve one workload after another."""

    device: str
    precision: str
    seconds: float
    against: Sequence[str] = ()
    eager: bool = False
    memory: bool = True
    compile_seconds: float = 600

    def __post_init__(self) -> None:
        for package in self.against:
            if find_spec(package) is None:
                raise ZooError(
                    f"--against {package} needs that package, which is not installed beside zoo. "
                    f"Install it with `pip install {package}`, or leave the option out."
                )

    def machine(self) -> Report:
        return describe_machine(self.device) | {name: version(name) for name in self.against}

    def job(self, workload: Workload, threads: int | None = None) -> Job:
        """zoo's side, by default with as many threads as this process's engine has."""
        precision = resolve_precision(self.precision, self.device)
        threads = threads or engine.get_num_threads()
        return Job(ZOO, workload, precision, threads, self.device, self.eager)

    def peers(self, job: Job) -> list[str]:
        """Those asked for that can run the job."""
        on_cpu, sides = job.device == "cpu", []
        if "torch" in self.against and not job.workload.imported:
            sides.append(TORCH_TUNED)
            # torch.compile gains nothing on a CPU, and the defaults are never best on a GPU.
            sides += [TORCH_DEFAULT] * on_cpu
            sides += [TORCH_COMPILED] * (not on_cpu and not job.eager and self.compile_seconds > 0)
        is_like = on_cpu and job.precision == "fp32" and not job.eager
        if ONNX_RUNTIME in self.against and job.workload.inference and is_like:
            sides.append(ONNX_RUNTIME)
        return sides


def hold_to_avx2() -> None:
    """This process's engine, and every worker that it starts."""
    if "avx2" not in engine.cpu.available_isas():
        raise ZooError("--avx2 needs an x86-64 processor, and a zoo that was built with ISAS=all.")
    engine.cpu.set_isa("avx2")
    os.environ.update(AVX2)


def run_suite(jobs: Sequence[tuple[str, Job]], settings: Settings, say: Say) -> Iterator[Report]:
    """Each job comes with its group's name. Yields the report so far after each."""
    report = make_report("speed", settings.machine(), [], seconds=settings.seconds, skipped=[])
    on_cpu = settings.device == "cpu"
    emulated = on_cpu and jobs[0][1].precision == "bf16" and not engine.cpu.has_bfloat16()
    if emulated and "torch" in settings.against:
        say("Without bfloat16 hardware PyTorch is very slow in it; a side may be stopped.")
    with _Crew(settings) as crew:
        prepared = crew.in_turn if on_cpu else crew.together
        contests = prepared([job for _, job in jobs], say)
        for number, ((group, job), contest) in enumerate(zip(jobs, contests, strict=True), 1):
            try:
                if isinstance(contest, SideFailed):
                    raise contest
                row = contest.run(memory=settings.memory).as_json()
                report["results"].append(row | {"group": group, "emulated": emulated})
                ratio = f", {row['speed_ratio']:.2f}x" if row.get("speed_ratio") else ""
                outcome = f"{row['samples_per_second']:,.1f} samples/s{ratio}"
            except SideFailed as failure:
                if len(jobs) == 1:
                    raise
                why = {"group": group, "reason": failure.reason, "too_large": failure.too_large}
                report["skipped"].append(settings_of(job) | why)
                outcome = f"skipped, as zoo {failure.reason}"
            say(f"[{number}/{len(jobs)}] {job.name} ({group.lower()}): {outcome}")
            yield report | {"groups": group_figures(report)}


class _Crew(ExitStack):
    """The workers and temporary files of a run."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._folder = Path(self.enter_context(TemporaryDirectory(prefix="zoo-bench-")))
        self._idle: dict[str, Worker] = {}

    def in_turn(self, jobs: Sequence[Job], say: Say) -> Iterator[Contest | SideFailed]:
        """On a CPU: each contest warms up when its turn comes."""
        for job in jobs:
            if self._settings.memory:  # New processes take a while.
                say(f"{job.name}: warming up")
            contest = self._enter(job)
            workers = [contest.zoo, *contest.peers]
            try:
                contest.warm_up()
                yield contest
            except SideFailed as failure:
                yield failure
            self._release(workers)

    def together(self, jobs: Sequence[Job], say: Say) -> Iterator[Contest | SideFailed]:
        """On a GPU: all compile at once, which takes minutes, before any is timed."""
        compilers = max(2, 2 * engine.get_num_threads() // len(jobs))
        variables = {"TORCHINDUCTOR_COMPILE_THREADS": str(compilers)}
        contests = [self._enter(job, variables) for job in jobs]
        failures = {}
        for contest in contests:  # One at a time, since they choose kernels by timing them.
            say(f"{contest.zoo.job.name}: warming up")
            try:
                contest.warm_up()
            except SideFailed as failure:
                failures[contest] = failure
                self._end(contest)
        sound = [contest for contest in contests if contest not in failures]
        deadline = time.monotonic() + self._settings.compile_seconds
        for contest in sound:
            contest.start_compiling()
        for contest in sound:
            if TORCH_COMPILED in self._settings.peers(contest.zoo.job):
                say(f"{contest.zoo.job.name}: waiting for torch.compile")
            contest.finish_compiling(deadline)
        for contest in contests:
            yield failures.get(contest, contest)
            self._end(contest)

    def _enter(self, job: Job, variables: dict[str, str] | None = None) -> Contest:
        def start(own: Job) -> Worker:
            if worker := self._idle.pop(own.side, None):
                worker.load(own)
                return worker
            return self.enter_context(Worker(own, variables))

        sides, lock = self._settings.peers(job), str(self._folder / "lock")
        peers = [
            start(replace(job, side=side, file=lock)) for side in sides if side != ONNX_RUNTIME
        ]
        contest = Contest(start(job), peers, self._settings.seconds)
        if ONNX_RUNTIME in sides:
            try:
                file = str(onnx_file(job.workload, self._folder))
                contest.peers.append(start(replace(job, side=ONNX_RUNTIME, file=file)))
            except ZooError as error:
                contest.dropped[ONNX_RUNTIME] = f"got no file: {str(error).rstrip('.')}"
        return contest

    def _release(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            memory = machine_memory()
            has_room = not memory or memory[0] > (1 - MOST_KEPT_MEMORY) * memory[1]
            with suppress(SideFailed):
                if not self._settings.memory and worker.is_alive and has_room:
                    worker.wait()
                    self._idle[worker.job.side] = worker
                    continue
            worker.end()

    @staticmethod
    def _end(contest: Contest) -> None:
        for worker in (contest.zoo, *contest.peers):
            worker.end()
