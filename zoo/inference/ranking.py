"""From a model's first output to what users see: the likeliest classes, or boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import Preprocessing

Entry = dict[str, Any]


def softmax(logits: NDArray[Any]) -> NDArray[np.float32]:
    powers: NDArray[np.float32] = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def _entry(index: int, probability: float, classes: Sequence[str]) -> Entry:
    label = classes[index] if index < len(classes) else str(index)
    return {"index": index, "label": label, "probability": probability}


def top_classes(probabilities: NDArray[Any], classes: Sequence[str], count: int) -> list[Entry]:
    order = np.argsort(-probabilities, kind="stable")[:count].tolist()
    return [_entry(index, float(probabilities[index]), classes) for index in order]


def boxes(
    detections: NDArray[Any],
    classes: Sequence[str],
    threshold: float,
    size: tuple[int, int],
    preprocessing: Preprocessing,
) -> list[Entry]:
    """One image's detections, surest first, each with [left, top, right, bottom] in its pixels.

    A row is an SSD's: image, class, score, and the corners as fractions of what the model saw.
    `size` is the image's height and width.
    """
    whole = np.array(size[::-1], np.float64)
    seen = whole
    if preprocessing.resize == "crop":
        taken = np.array(preprocessing.image_shape[:0:-1])
        seen = taken * (whole / taken).min()
    seen = seen * preprocessing.crop_fraction
    rows = detections.reshape(-1, 7)
    rows = rows[(rows[:, 1] >= 0) & (rows[:, 2] >= threshold)]
    found = []
    for row in rows[np.argsort(-rows[:, 2], kind="stable")]:
        corners = np.clip((whole - seen) / 2 + row[3:].reshape(2, 2) * seen, 0, whole)
        box = corners.round(1).ravel().tolist()
        found.append(_entry(int(row[1]), float(row[2]), classes) | {"box": box})
    return found
