"""Where a training step's time goes, by layer and by kernel."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from zoo import engine
from zoo.bench.subject import Subject
from zoo.bench.workloads import random_images
from zoo.models.own import explain_errors
from zoo.recipes.build import build_optimizer
from zoo.training.classify import ClassifyStep
from zoo.training.precision import DTYPES, resolve_precision

PHASES = ("forward", "backward", "update")
Row = dict[str, Any]


@dataclass(frozen=True)
class Breakdown:
    """A step's kernels, in the order that they ran, summed in several ways."""

    kernels: Sequence[engine.KernelTime]
    model: engine.nn.Module
    peak_flops: float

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
        return {
            "calls": len(kernels),
            "ms": 1e3 * seconds,
            **{f"{p}_ms": 1e3 * _seconds(k for k in kernels if k.phase == p) for p in PHASES},
            "share_of_step": seconds / _seconds(self.kernels),
            "gflops": sum(k.flops for k in kernels) * per_second / 1e9,
            # Winograd skips multiplications, so only the executed ones compare with the peak.
            "share_of_peak": sum(k.executed_flops for k in kernels) * per_second / self.peak_flops,
            "gb_per_second": sum(k.bytes for k in kernels) * per_second / 1e9,
        }


def _seconds(kernels: Iterable[engine.KernelTime]) -> float:
    return sum(kernel.seconds for kernel in kernels)


def profile_step(subject: Subject, repeats: int) -> Row:
    """Profile the subject's training step on random images of its data's shape."""
    recipe, model = subject.recipe, subject.model
    precision = resolve_precision(recipe.precision)
    step = ClassifyStep(
        model,
        build_optimizer(recipe.optimizer, model),
        precision,
        label_smoothing=recipe.label_smoothing,
        clip_norm=recipe.clip_norm,
    )
    images = random_images(engine, recipe.batch_size, subject.image_shape)
    labels = engine.randint(0, subject.classes, (recipe.batch_size,))
    with explain_errors(subject.code):
        step(images, labels)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step(images, labels)
        times.append(time.perf_counter() - start)
    kernels = step.run.profile(images, labels, repeats=repeats)
    breakdown = Breakdown(kernels, model, engine.cpu.peak_flops(DTYPES[precision]))
    return {
        "precision": precision,
        "batch_size": recipe.batch_size,
        "step_ms": 1e3 * median(times),
        "samples_per_second": recipe.batch_size / median(times),
        "peak_gflops": breakdown.peak_flops / 1e9,
        "total": breakdown.total(),
        "layers": breakdown.by_layer(),
        "kernels": breakdown.by_kernel(),
        "calls": breakdown.by_call(),
    }
