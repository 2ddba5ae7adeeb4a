"""Measuring workloads in one process each, beside PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec

from zoo import engine
from zoo.bench.machine import describe_machine
from zoo.bench.measure import measure
from zoo.bench.report import Report, make_report
from zoo.bench.worker import TORCH_COMPILED, TORCH_DEFAULT, TORCH_TUNED, ZOO, Job
from zoo.bench.workloads import Workload
from zoo.errors import ZooError
from zoo.training.precision import resolve_precision


@dataclass(frozen=True)
class Settings:
    device: str
    precision: str
    batch_size: int | None  # For each worker.
    seconds: float
    against_torch: bool

    def __post_init__(self) -> None:
        if self.against_torch and find_spec("torch") is None:
            raise ZooError(
                "--against torch needs PyTorch, which is not installed beside zoo. "
                "Install it with `pip install torch`, or leave the option out."
            )

    def machine(self) -> Report:
        peer = {"torch": version("torch")} if self.against_torch else {}
        return describe_machine(self.device) | peer

    def job(self, workload: Workload) -> Job:
        """zoo's side, with as many threads as this process's engine has."""
        precision = resolve_precision(self.precision, self.device)
        batch_size = self.batch_size or workload.batch_size
        return Job(ZOO, workload.name, precision, batch_size, engine.get_num_threads(), self.device)


def run_suite(
    workloads: Sequence[Workload], settings: Settings, say: Callable[[str], None]
) -> Report:
    machine, on_cpu = settings.machine(), settings.device == "cpu"
    # torch.compile gains nothing on a CPU, and PyTorch's defaults are never best on a GPU.
    peers = [TORCH_TUNED, TORCH_DEFAULT if on_cpu else TORCH_COMPILED] * settings.against_torch
    jobs = [settings.job(workload) for workload in workloads]
    emulated = on_cpu and jobs[0].precision == "bf16" and not engine.cpu.has_bfloat16()
    if emulated and peers:
        say("Without bfloat16 hardware PyTorch is very slow in it; a side may be stopped.")
    results = [
        measure(job, peers, settings.seconds, say).as_json() | {"emulated": emulated}
        for job in jobs
    ]
    return make_report("speed", machine, results, seconds=settings.seconds)
