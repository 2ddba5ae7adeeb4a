"""Scoring a saved model on held-out images."""

import math
from typing import Any

from zoo.datasets import DatasetInfo, Loader, open_dataset
from zoo.errors import ZooError
from zoo.inference import SavedModel
from zoo.models.own import explain_errors
from zoo.training.classify import ClassifyScorer
from zoo.training.precision import resolve_precision


def evaluate(
    saved: SavedModel,
    *,
    data: str | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    eager: bool = False,
    trust_code: bool = False,
) -> dict[str, Any]:
    """What is not given is as it was in training, so the scores repeat the run's."""
    header, recipe = saved.weights.header, saved.recipe
    code = saved.find_code(trusted=trust_code)
    dataset = open_dataset(data or recipe.data)
    _check_data(saved, dataset.info)
    precision = resolve_precision(precision or recipe.precision)
    score = ClassifyScorer(saved.build(code), precision, eager=eager)
    batches = Loader(dataset.test, batch_size or recipe.batch_size, header.mean, header.std)
    with explain_errors(code):
        scores = score(batches.epoch(0))
    if not math.isfinite(scores["loss"]):
        raise ZooError(
            f"{saved.path} gives NaN or infinite scores in {precision}. "
            "Try --precision fp32, or other weights."
        )
    return scores | {
        "samples": len(dataset.test),
        "data": dataset.name,
        "weights": str(saved.path),
        "step": header.step,
        "precision": precision,
    }


def _check_data(saved: SavedModel, data: DatasetInfo) -> None:
    header = saved.weights.header
    for what, wanted, found in (
        ("images of shape", header.image_shape, data.image_shape),
        ("the classes", header.classes, data.classes),
    ):
        if wanted != found:
            raise ZooError(
                f"{saved.path} was trained on {what} {list(wanted)}, but {data.name} has "
                f"{list(found)}. Choose --data of the kind that it was trained on."
            )
