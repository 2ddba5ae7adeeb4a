"""Resize and Upsample. Along each axis, a result is a weighted sum of a few slices."""

import math
from typing import Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.registry import Ints, operator
from zoo.convert.onnx_import.values import axis_of, is_real, to_tensor
from zoo.engine import Tensor

Mode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Mapping = Literal[
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]

_ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(mapping: Mapping, size: int, count: int, scale: float, region: Array) -> Array:
    """Where each of `count` results lies among `size` inputs.

    In float32, as ONNX Runtime has it: the rounding decides which neighbour is nearest.
    """
    x, factor = np.arange(count, dtype=np.float32), np.float32(scale)
    if mapping == "align_corners":
        return x * (size - 1) / max(count - 1, 1)
    if mapping == "asymmetric":
        return x / factor
    if mapping == "tf_half_pixel_for_nn":
        return (x + 0.5) / factor
    if mapping == "tf_crop_and_resize":
        start, end = region.astype(np.float32)
        if count == 1:
            return x + (start + end) * (size - 1) / 2  # type: ignore[no-any-return]
        return start * (size - 1) + x * (end - start) * (size - 1) / (count - 1)  # type: ignore[no-any-return]
    if mapping == "pytorch_half_pixel" and count == 1:
        return x
    shift = size / 2 * (1 - count / (scale * size)) if mapping == "half_pixel_symmetric" else 0
    return shift + (x + 0.5) / factor - 0.5


def _taps(sources: Array, cubic_a: float | None, stretch: float) -> tuple[Array, Array]:
    """The positions that each result sums, and their weights: (taps, results) each."""
    reach = math.ceil((1 if cubic_a is None else 2) / stretch)
    places = np.floor(sources).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    d = np.abs(places - sources) * stretch
    if cubic_a is None:
        return places, np.maximum(1 - d, 0)
    near, far = ((cubic_a + 2) * d - cubic_a - 3) * d * d + 1, cubic_a * (((d - 5) * d + 8) * d - 4)
    return places, np.select([d <= 1, d < 2], [near, far])


def _picked(x: Tensor, axis: int, places: Array) -> Tensor:
    inside = places.astype(np.int64).clip(0, x.shape[axis] - 1)
    return x.index_select(axis, to_tensor(inside, x.device))


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Mapping = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    dims = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    old = np.array([x.shape[dim] for dim in dims])
    if len(sizes or ([] if scales is None else scales)) != len(dims):
        raise ValueError(f"it needs a scale or a size for each axis of shape {x.shape}")
    if sizes:
        factors = np.where(old, sizes, 1) / np.maximum(old, 1)
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = (
                factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
            )
            sizes = (factors * old + 0.5).astype(int).tolist()
    else:
        factors = np.asarray(scales, np.float32)
        sizes = (factors * old.astype(np.float32)).astype(int).tolist()
    if not (factors > 0).all() or min(sizes) < 0:
        raise ValueError(f"the scales {factors.tolist()} are not all positive")
    if not is_real(x) and mode != "nearest":
        raise TypeError(f"mode {mode!r} is not supported for {x.dtype}")
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = np.reshape(roi, (2, len(dims))).T if crops else np.tile([0, 1], (len(dims), 1))  # type: ignore[arg-type]

    y, is_outside = x, np.zeros((), bool)
    for dim, size, count, scale, region in zip(
        dims, old.tolist(), sizes, factors.tolist(), regions, strict=True
    ):
        if scale == 1 and count == size and region.tolist() == [0, 1]:
            continue
        column = [-1, *[1] * (x.ndim - 1 - dim)]
        sources = _sources(coordinate_transformation_mode, size, count, scale, region)
        if crops:
            is_outside = is_outside | ((sources < 0) | (sources > size - 1)).reshape(column)
        if mode == "nearest":
            y = _picked(y, dim, _ROUNDINGS[nearest_mode](sources))  # type: ignore[operator]
            continue
        stretch = min(scale, 1) if antialias else 1
        places, weights = _taps(sources, cubic_coeff_a if mode == "cubic" else None, stretch)
        if exclude_outside:
            weights = np.where((places >= 0) & (places < size), weights, 0)
        weights = (weights / weights.sum(0).clip(1e-30)).astype(np.float32)
        terms = (
            _picked(y, dim, row) * to_tensor(weight.reshape(column), x.device)
            for row, weight in zip(places, weights, strict=True)
        )
        y = sum(terms, next(terms))
    if is_outside.any():
        y = engine.where(to_tensor(is_outside, x.device), extrapolation_value, y)
    return y.to(x.dtype)


@operator("Upsample")
@operator("Resize", since=10)
def upsample(
    x: Tensor, scales: Array, *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Tensor:
    factors = np.asarray(scales, np.float32)
    # Nearest rounds down where it enlarges and up where it shrinks, as in ONNX Runtime.
    for rounding, chosen in (("ceil", factors < 1), ("floor", factors >= 1)):
        x = resize(
            x,
            scales=np.where(chosen, factors, 1),
            coordinate_transformation_mode="asymmetric",
            mode="nearest" if mode == "nearest" else "linear",
            nearest_mode=rounding,  # type: ignore[arg-type]
        )
    return x
