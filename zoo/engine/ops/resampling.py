"""Resizing by interpolation: along each axis in turn, a weighted sum of a few neighbours."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zoo.engine import dtypes
from zoo.engine.ops import elementwise, pooling
from zoo.engine.ops.windows import Sizes, per_axis, rank_of

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

# The number of axes that each mode is for. The others take any.
_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}
_MODES = ("nearest", "nearest-exact", "area", *_RANKS)
_AREA = (pooling.adaptive_avg_pool1d, pooling.adaptive_avg_pool2d, pooling.adaptive_avg_pool3d)


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    rank, old = rank_of("interpolate", input), input.shape[2:]
    if mode not in _MODES:
        raise ValueError(f"interpolate: mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if _RANKS.get(mode, rank) != rank:
        raise ValueError(f"interpolate: {mode} needs {_RANKS[mode]} axes, not shape {input.shape}")
    if align_corners is not None and mode not in _RANKS:
        raise ValueError(f"interpolate: align_corners has no meaning in mode {mode}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    factors: Sequence[float] = ()
    if scale_factor is not None:
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * rank
        if len(factors) != rank:
            raise ValueError(f"interpolate: scale_factor {factors} for shape {input.shape}")
    scaled = [math.floor(n * factor) for n, factor in zip(old, factors, strict=False)]
    new = per_axis("interpolate", "size", scaled if size is None else size, rank)
    if mode == "area":
        return _AREA[rank - 1](input, new)
    if recompute_scale_factor or not factors:
        factors = [after / before for before, after in zip(old, new, strict=True)]
    if mode in _RANKS and not input.is_floating_point():
        raise TypeError(f"interpolate: {mode} needs a floating-point tensor, not {input.dtype}")

    result = input.float() if mode in _RANKS else input
    for axis in reversed(range(rank)):
        terms = []
        for places, weights in _taps(mode, old[axis], new[axis], factors[axis], align_corners):
            index = input.new_tensor(places.clip(0, old[axis] - 1), dtype=dtypes.int64)
            term = result.index_select(2 + axis, index)
            if weights is not None:
                term = term * result.new_tensor(weights.reshape(-1, *[1] * (rank - 1 - axis)))
            terms.append(term)
        result = functools.reduce(elementwise.add, terms)
    return result.to(input.dtype)


def _taps(
    mode: str, old: int, new: int, factor: float, align_corners: bool | None
) -> list[tuple[NDArray[Any], NDArray[Any] | None]]:
    """For each neighbour: its place for each new pixel, and its weight."""
    pixels = np.arange(new)
    if mode not in _RANKS:
        # In float32, as in PyTorch: the rounding decides the pixels that lie on a boundary.
        places = (pixels + 0.5 * (mode == "nearest-exact")).astype(np.float32)
        return [(np.floor(places * np.float32(1 / factor)), None)]
    centres = (
        pixels * (old - 1) / max(new - 1, 1) if align_corners else (pixels + 0.5) / factor - 0.5
    )
    below = np.floor(centres)
    if mode == "bicubic":
        return [(below + tap, _cubic(np.abs(below + tap - centres))) for tap in (-1, 0, 1, 2)]
    return [(below, below + 1 - centres), (below + 1, centres - below)]


def _cubic(distance: NDArray[Any], a: float = -0.75) -> NDArray[Any]:
    """Keys' cubic convolution kernel, up to a distance of 2."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far))
