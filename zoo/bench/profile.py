"""Where a step's time goes, by layer and by kernel."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from zoo import engine
from zoo.bench.balance import Balance, measure_balance, summed
from zoo.bench.catalogue import Case
from zoo.bench.job import ZOO, Job
from zoo.bench.resolve import resolve
from zoo.bench.sides.own import ZooRunner
from zoo.bench.subject import Subject, find_subject
from zoo.bench.workloads import random_images
from zoo.errors import ZooError
from zoo.own_code import OwnCode, explain_errors
from zoo.recipes.build import build_optimizer
from zoo.recipes.groups import freeze
from zoo.training.assemble import Blueprint, new_trainer, saved_task
from zoo.training.classify import ClassifyStep
from zoo.training.imported import build_classifier, completed
from zoo.training.precision import DTYPES, resolve_precision
from zoo.training.tasks import find_task
from zoo.training.trainer import Trainer

PHASES = ("forward", "backward", "update")
Row = dict[str, Any]


@dataclass(frozen=True)
class Breakdown:
    """A step's kernels, in the order that they ran, summed in several ways."""

    kernels: Sequence[engine.KernelTime]
    model: engine.nn.Module
    peak_flops: float | None  # A GPU's is not measured.
    balances: Mapping[int, Balance] | None = None  # By each kernel's `id`.

    def total(self) -> Row:
        return self._sum(self.kernels)

    def by_layer(self) -> list[Row]:
        """In the model's order, as a plan runs some kernels long before their layer's turn."""
        groups: dict[str, list[engine.KernelTime]] = {name: [] for name in self._names().values()}
        for name, kernel in zip(self._layer_names(), self.kernels, strict=True):
            groups.setdefault(name, []).append(kernel)
        return [{"layer": name} | self._sum(group) for name, group in groups.items() if group]

    def by_kernel(self) -> list[Row]:
        groups = defaultdict(list)
        for kernel in self.kernels:
            groups[kernel.kernel, kernel.phase].append(kernel)
        rows = [
            {"kernel": name, "phase": phase} | self._sum(group)
            for (name, phase), group in groups.items()
        ]
        return sorted(rows, key=lambda row: -row["ms"])

    def by_call(self) -> list[Row]:
        return [
            {"layer": name, "kernel": kernel.kernel, "phase": kernel.phase} | self._sum([kernel])
            for name, kernel in zip(self._layer_names(), self.kernels, strict=True)
        ]

    def _names(self) -> dict[int, str]:
        return {id(layer): name or "(model)" for name, layer in self.model.named_modules()}

    def _layer_names(self) -> list[str]:
        names = self._names()
        return [
            names.get(id(kernel.layer), "(optimizer)" if kernel.phase == "update" else "(loss)")
            for kernel in self.kernels
        ]

    def _sum(self, kernels: Sequence[engine.KernelTime]) -> Row:
        seconds = _seconds(kernels)
        per_second = 1 / seconds if seconds else 0.0
        executed = sum(kernel.executed_flops for kernel in kernels)
        balances = [self.balances[id(kernel)] for kernel in kernels] if self.balances else []
        return {
            **(summed(balances, engine.get_num_threads()) if balances else {}),
            "calls": len(kernels),
            "ms": 1e3 * seconds,
            **{f"{p}_ms": 1e3 * _seconds(k for k in kernels if k.phase == p) for p in PHASES},
            "share_of_step": seconds / _seconds(self.kernels),
            "gflops": sum(k.flops for k in kernels) * per_second / 1e9,
            # Winograd skips multiplications, so only the executed ones compare with the peak.
            "share_of_peak": self.peak_flops and executed * per_second / self.peak_flops,
            "gb_per_second": sum(k.bytes for k in kernels) * per_second / 1e9,
        }


def _seconds(kernels: Iterable[engine.KernelTime]) -> float:
    return sum(kernel.seconds for kernel in kernels)


class _Step(NamedTuple):
    run: Any  # Compiled.
    arguments: tuple[Any, ...]
    model: engine.nn.Module
    code: OwnCode | None
    batch_size: int


def _on_random_images(subject: Subject, device: str, trusted: bool) -> _Step:
    recipe = subject.recipe
    if subject.saved:
        saved = completed(subject.saved)
        code, inputs = saved.find_code(trusted=trusted), saved.weights.header.inputs
        model = saved.build(code) if saved.weights.graph is None else build_classifier(saved)
    else:
        blueprint = Blueprint(recipe, trusted=trusted)
        code, inputs = blueprint.code, blueprint.preview()
        model = blueprint.build(inputs)
    if recipe.freeze:
        freeze(model, recipe.freeze)
    step = ClassifyStep(
        model.to(device).train(),
        build_optimizer(recipe.optimizer, model, recipe.groups or ()),
        resolve_precision(recipe.precision, device),
        label_smoothing=recipe.label_smoothing,
        clip_norm=recipe.clip_norm,
    )
    assert inputs.preprocessing
    images = random_images(engine, recipe.batch_size, inputs.preprocessing.image_shape, device)
    labels = engine.randint(len(inputs.classes), (recipe.batch_size,), device=device)
    return _Step(step.run, (images, labels), model, code, recipe.batch_size)


def _on_the_first_batch(subject: Subject, device: str, trusted: bool) -> _Step:
    """Other tasks' batches depend on their data. Of several phases, the last is the main one."""
    recipe, saved = subject.recipe, subject.saved
    if saved:  # Whoever made the file chose its recipe, so its data's code needs consent too.
        code = saved.find_code(trusted=trusted)
        data = find_task(recipe).open_data(recipe, saved.weights.header, trusted=trusted)
        trainer = Trainer(saved_task(saved, recipe, data, code, device, False), code)
    else:
        trainer = new_trainer(recipe, device, eager=False, trusted=trusted)
    stage = trainer.stages[-1]
    arguments = (stage.phase.batches.size(0), *next(iter(stage.phase.batches.epoch(0))))
    return _Step(stage.run, arguments, trainer.task.model, trainer.code, recipe.batch_size)


def _prepare(case: Case, device: str, trusted: bool) -> tuple[_Step, str]:
    """The recipe's own step or, for inference and other image sizes, the benchmark's."""
    batch = {"batch_size": case.batch_size} if case.batch_size else {}
    is_recipes = not (case.inference or case.image_size)
    subject = find_subject(case.name, {**case.overrides, **batch}, weights=is_recipes)
    precision = resolve_precision(subject.recipe.precision, device)
    if is_recipes and subject.saved and subject.saved.weights.graph is not None:
        resolve(case)  # It says if only --inference can run.
    if is_recipes:
        prepare = (
            _on_random_images if subject.recipe.task.name == "classify" else _on_the_first_batch
        )
        return prepare(subject, device, trusted), precision
    workload = resolve(replace(case, inference=bool(case.inference)), trusted=trusted)
    runner = ZooRunner(Job(ZOO, workload, precision, engine.get_num_threads(), device))
    return _Step(
        runner.step, next(runner.batches), runner.model, None, workload.batch_size
    ), precision


@contextmanager
def _explaining(case: Case) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not case.image_size:
            raise
        raise ZooError(f"{case.name}: {error}. Try another --image-size.") from error


def profile_step(case: Case, repeats: int, device: str, *, balance: bool, trusted: bool) -> Row:
    """With `balance`, the times are one thread's, and each row says how they would divide."""
    step, precision = _prepare(case, device, trusted)
    if not hasattr(step.run, "profile"):
        raise ZooError(f"{case.name} runs op by op, so it has no plan to profile. Use `zoo bench`.")
    times, balances, peak = [], None, None
    with _explaining(case), explain_errors(step.code):
        if balance:
            kernels, found = measure_balance(step.run, step.arguments, repeats)
            balances = dict(zip(map(id, kernels), found, strict=True))
            seconds = _seconds(kernels)
        else:
            for _ in range(1 + repeats):
                start = time.perf_counter()
                step.run(*step.arguments)
                if device == "cuda":
                    engine.cuda.synchronize()
                times.append(time.perf_counter() - start)
            seconds = median(times[1:])
            kernels = step.run.profile(*step.arguments, repeats=repeats)
            peak = engine.cpu.peak_flops(DTYPES[precision]) if device == "cpu" else None
    breakdown = Breakdown(kernels, step.model, peak, balances)
    return {
        "mode": "inference" if case.inference else "training",
        "precision": precision,
        "batch_size": step.batch_size,
        "step_ms": 1e3 * seconds,
        "samples_per_second": step.batch_size / seconds,
        "peak_gflops": peak and peak / 1e9,
        "total": breakdown.total(),
        "layers": breakdown.by_layer(),
        "kernels": breakdown.by_kernel(),
        "calls": breakdown.by_call(),
    }
