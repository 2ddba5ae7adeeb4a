"""Scoring a saved model on held-out data."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo import engine
from zoo.datasets.messages import note
from zoo.errors import ZooError
from zoo.inference import SavedModel
from zoo.own_code import OwnCode, explain_errors
from zoo.recipes import override_recipe
from zoo.recipes.load import Override
from zoo.training.assemble import require_data, saved_task
from zoo.training.fitting import describe, smaller_batch
from zoo.training.imported import completed
from zoo.training.run_folder import RunFolder
from zoo.training.tasks import Task, find_task
from zoo.training.tasks.task import is_own_data

KEYS = ("task", "data", "batch_size", "accumulate", "precision", "seed")


@dataclass(frozen=True)
class Evaluation:
    """`lines` are labels and values, for people."""

    report: dict[str, Any]
    lines: list[tuple[str, str]]


def evaluate(
    saved: SavedModel,
    overrides: Sequence[Override] = (),
    *,
    picture: Path | None = None,
    device: str = "cpu",
    eager: bool = False,
    trust_code: bool = False,
) -> Evaluation:
    """What is not overridden is as it was in training, so the scores repeat the run's."""
    saved = completed(saved, to_score=True)
    header = saved.weights.header
    recipe = override_recipe(saved.recipe, overrides, str(saved.path))
    if changed := [k for k, v in saved.recipe if k not in KEYS and getattr(recipe, k) != v]:
        raise ZooError(f"Scoring has no use for {changed[0]}. It takes: {', '.join(KEYS)}.")
    require_data(recipe)
    code, typed = saved.find_code(trusted=trust_code), "data" in dict(overrides)
    data = find_task(recipe).open_to_score(recipe, header, trusted=trust_code or typed)
    changed_since = header.data_fingerprint not in (None, data.fingerprint)
    if changed_since and data.source == saved.recipe.data:
        note(f"Note: {data.name} has changed since training, so the scores may differ.")
    task = saved_task(saved, recipe, data, code, device, eager)
    if picture and not task.picture_name:
        raise ZooError(f"The task {recipe.task.name} has no picture to draw. Leave --plot out.")
    picture = picture or (None if typed else _run_picture(saved, task))
    scores = _report(task, picture, saved, code)
    skipped = len(getattr(getattr(data, "test", None), "skipped", ()))
    facts = {"data": data.name, "skipped": skipped, "weights": str(saved.path), "step": header.step}
    facts |= {"precision": task.runtime.precision} | ({"picture": str(picture)} if picture else {})
    unit = f"held-out {task.unit}" if is_own_data(data, header) else task.unit
    held_out = f", {scores['samples']:,} {unit}" if "samples" in scores else ""
    lines = [
        ("Weights", f"{saved.path}" + f", from step {header.step:,}" * bool(header.step)),
        ("Data", data.name + held_out),
        *([("Skipped", f"{skipped:,} that cannot be read")] if skipped else []),
        *([("Picture", str(picture))] if picture else []),
        *task.report_lines({name: scores[name] for name in scores if name != "samples"}),
    ]
    return Evaluation(scores | facts, lines)


def _report(
    task: Task, picture: Path | None, saved: SavedModel, code: OwnCode | None
) -> dict[str, Any]:
    try:
        with explain_errors(code), task.scoring():
            scores = task.report(picture)
    except engine.cuda.OutOfMemoryError as error:
        size = max(1, smaller_batch(task.held_out_batch_size, error))
        raise ZooError(f"{describe(error)}\n--batch-size {size} should fit.") from error
    if not all(math.isfinite(value) for value in scores.values() if isinstance(value, float)):
        raise ZooError(
            f"{saved.path} gives NaN or infinite scores in {task.runtime.precision}. "
            "Try --precision fp32, or other weights."
        )
    return scores


def _run_picture(saved: SavedModel, task: Task) -> Path | None:
    """A run's own scores are drawn in its folder, if that can be written."""
    folder = RunFolder(saved.path.parent)
    is_run = saved.path in (folder.best, folder.last) and folder.metrics.exists()
    if not (task.picture_name and is_run and os.access(folder.path, os.W_OK)):
        return None
    path = folder.path / task.picture_name
    return path if saved.path == folder.best else path.with_stem(f"{path.stem}-last")
