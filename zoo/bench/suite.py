"""Running workloads, and the report of them."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from zoo import engine
from zoo.bench.machine import describe_machine
from zoo.bench.measure import measure
from zoo.bench.worker import TORCH_DEFAULT, TORCH_TUNED, ZOO, Job
from zoo.bench.workloads import WORKLOADS, find_workload
from zoo.errors import ZooError
from zoo.training.precision import resolve_precision


def run_suite(
    names: Sequence[str],
    *,
    against_torch: bool,
    precision: str,
    batch_size: int | None,
    seconds: float,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Measure the named workloads, or all, with as many threads as this process's engine has."""
    workloads = [find_workload(name) for name in names or WORKLOADS]
    machine, peers = describe_machine(), []
    if against_torch:
        if find_spec("torch") is None:
            raise ZooError(
                "--against torch needs PyTorch, which is not installed beside zoo. "
                "Install it with `pip install torch`, or leave the option out."
            )
        machine["torch"], peers = version("torch"), [TORCH_TUNED, TORCH_DEFAULT]
    precision = resolve_precision(precision)
    emulated = precision == "bf16" and not engine.cpu.has_bfloat16()
    if emulated and peers:
        say("Without bfloat16 hardware PyTorch is very slow in it; a side may be stopped.")
    results = []
    for workload in workloads:
        batch = batch_size or workload.batch_size
        job = Job(ZOO, workload.name, precision, batch, machine["threads"])
        results.append(measure(job, peers, seconds, say).as_json() | {"emulated": emulated})
    return {"machine": machine, "results": results}
