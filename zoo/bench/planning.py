"""From the command's options to the list of jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeVar

from zoo.bench.catalogue import Case
from zoo.bench.job import Job
from zoo.bench.resolve import resolve
from zoo.bench.suite import Settings
from zoo.errors import ZooError

T = TypeVar("T")


@dataclass(frozen=True)
class Sweep:
    """Every combination of these runs. An empty one leaves the setting as the case has it."""

    inference: Sequence[bool] = ()
    batch_sizes: Sequence[int] = ()
    image_size: tuple[int, int] | None = None
    threads: Sequence[int] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def cases(self, listed: Sequence[Case]) -> list[Case]:
        """A listed case that has a mode of its own is left out if that is not wanted."""
        found: dict[str, Case] = {}
        modes, sizes = _or_none(self.inference), _or_none(self.batch_sizes)
        for mode, size, case in product(modes, sizes, listed):
            if None in (mode, case.inference) or mode == case.inference:
                case = replace(
                    case,
                    inference=case.inference if mode is None else mode,
                    batch_size=case.batch_size if case.has_own_batch else size or case.batch_size,
                    image_size=self.image_size or case.image_size,
                    overrides={**case.overrides, **self.overrides},
                )
                found.setdefault(repr(case).lower(), case)
        if not found:
            raise ZooError("--breadth times only training. For inference, use --all --inference.")
        return list(found.values())


def _or_none(values: Sequence[T]) -> Sequence[T | None]:
    return list(values) if values else [None]


def plan_jobs(
    listed: Sequence[Case], sweep: Sweep, settings: Settings, *, trusted: bool
) -> list[tuple[str, Job]]:
    """Each job with the name of its group, whose members have one geometric mean."""
    jobs = []
    for case in sweep.cases(listed):
        workload = resolve(case, trusted=trusted)
        group = ["Inference" if workload.inference else "Training"]
        group += ["eager"] * settings.eager
        if case.batch_size:
            group.append("chosen batches" if case.has_own_batch else f"batch {case.batch_size}")
        group += ["x".join(map(str, case.image_size))] if case.image_size else []
        for threads in _or_none(sweep.threads):
            count = [f"{threads} thread{'s' * (threads != 1)}"] * (len(sweep.threads) > 1)
            jobs.append((", ".join(group + count), settings.job(workload, threads)))
    if settings.against and not any(settings.peers(job) for _, job in jobs):
        raise ZooError(
            "No peer that was asked for can run this. ONNX Runtime needs --inference, in float32 "
            "on a CPU and without --eager. PyTorch cannot run an imported model."
        )
    return jobs
