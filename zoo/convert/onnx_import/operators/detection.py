"""What detectors do with their boxes."""

import math
from typing import Literal

import numpy as np

from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.registry import operator


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float = -math.inf,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Array:
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    areas = (highs - lows).prod(-1)
    kept = []
    for image, category in np.ndindex(scores.shape[:2]):
        low, high, area, score = lows[image], highs[image], areas[image], scores[image, category]
        left = np.flatnonzero(score > score_threshold)
        left = left[np.argsort(-score[left], stable=True)]
        for _ in range(most):
            if not left.size:
                break
            best, left = left[0], left[1:]
            kept.append((image, category, best))
            sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
            shared = sides.clip(0).prod(-1)
            with np.errstate(invalid="ignore"):  # Two empty boxes do not overlap.
                left = left[~(shared / (area[left] + area[best] - shared) > iou_threshold)]
    return np.array(kept, np.int64).reshape(-1, 3)
