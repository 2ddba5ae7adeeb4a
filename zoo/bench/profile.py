"""Where a training step's time goes, by layer and by kernel."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from zoo import engine
from zoo.bench.subject import Subject
from zoo.bench.workloads import random_images
from zoo.models.own import ModelCode, explain_errors
from zoo.recipes.build import build_optimizer
from zoo.recipes.groups import freeze
from zoo.training.assemble import Blueprint, new_trainer
from zoo.training.classify import ClassifyStep
from zoo.training.imported import build_classifier, completed
from zoo.training.precision import DTYPES, resolve_precision

PHASES = ("forward", "backward", "update")
Row = dict[str, Any]


@dataclass(frozen=True)
class Breakdown:
    """A step's kernels, in the order that they ran, summed in several ways."""

    kernels: Sequence[engine.KernelTime]
    model: engine.nn.Module
    peak_flops: float | None  # A GPU's is not measured.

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
        return {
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
    code: ModelCode | None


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
    return _Step(step.run, (images, labels), model, code)


def _on_the_first_batch(subject: Subject, device: str, trusted: bool) -> _Step:
    """Other tasks' batches depend on their data. Of several phases, the last is the main one."""
    if subject.saved:
        subject.saved.find_code(trusted=trusted)
    trainer = new_trainer(subject.recipe, device, eager=False, trusted=trusted)
    stage = trainer.stages[-1]
    batch = next(iter(stage.phase.batches.epoch(0)))
    return _Step(stage.run, (stage.phase.batches.size(0), *batch), trainer.task.model, trainer.code)


def profile_step(subject: Subject, repeats: int, device: str, *, trusted: bool) -> Row:
    recipe = subject.recipe
    precision = resolve_precision(recipe.precision, device)
    prepare = _on_random_images if recipe.task.name == "classify" else _on_the_first_batch
    step = prepare(subject, device, trusted)
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        with explain_errors(step.code):
            step.run(*step.arguments)
        if device == "cuda":
            engine.cuda.synchronize()
        times.append(time.perf_counter() - start)
    seconds = median(times[1:])
    kernels = step.run.profile(*step.arguments, repeats=repeats)
    peak = engine.cpu.peak_flops(DTYPES[precision]) if device == "cpu" else None
    breakdown = Breakdown(kernels, step.model, peak)
    return {
        "precision": precision,
        "batch_size": recipe.batch_size,
        "step_ms": 1e3 * seconds,
        "samples_per_second": recipe.batch_size / seconds,
        "peak_gflops": peak and peak / 1e9,
        "total": breakdown.total(),
        "layers": breakdown.by_layer(),
        "kernels": breakdown.by_kernel(),
        "calls": breakdown.by_call(),
    }
