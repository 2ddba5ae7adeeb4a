"""Convolution and pooling, in one to three dimensions."""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.operators.reductions import average
from zoo.convert.onnx_import.registry import Ints, operator
from zoo.convert.onnx_import.values import to_tensor
from zoo.engine import Tensor
from zoo.engine.nn import functional

AutoPad = Literal["NOTSET", "", "SAME_UPPER", "SAME_LOWER", "VALID"]
Margins = list[tuple[int, int]]


class _Windows(NamedTuple):
    kernel: Ints
    strides: Ints
    margins: Margins
    dilations: Ints

    @property
    def spans(self) -> Ints:
        return [gap * (k - 1) + 1 for k, gap in zip(self.kernel, self.dilations, strict=True)]


def _halved(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    small, large = total // 2, total - total // 2
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)


def _windows(
    x: Tensor,
    kernel: Ints,
    strides: Ints | None,
    pads: Ints | None,
    dilations: Ints | None,
    auto_pad: AutoPad,
) -> _Windows:
    rank = x.ndim - 2
    pads = pads if pads and auto_pad != "VALID" else [0] * 2 * rank
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    if rank < 1 or not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise ValueError(f"its kernel, strides, dilations or pads do not suit shape {x.shape}")
    windows = _Windows(kernel, strides, list(zip(pads, pads[rank:], strict=False)), dilations)
    if not auto_pad.startswith("SAME"):
        return windows
    axes = zip(x.shape[2:], strides, windows.spans, strict=True)
    totals = [max((-(-size // step) - 1) * step + span - size, 0) for size, step, span in axes]
    return windows._replace(margins=[_halved(total, auto_pad) for total in totals])


def _kernel_of(weight: Tensor, declared: Ints | None) -> Ints:
    if declared and tuple(declared) != weight.shape[2:]:
        raise ValueError(f"kernel_shape {declared} is not that of its weight {weight.shape}")
    return list(weight.shape[2:])


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    windows = _windows(x, _kernel_of(weight, kernel_shape), strides, pads, dilations, auto_pad)
    return engine.conv(x, weight, bias, windows.strides, windows.margins, windows.dilations, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    windows = _windows(x, _kernel_of(weight, kernel_shape), strides, pads, dilations, auto_pad)
    crops = []
    for axis, (size, step, span) in enumerate(
        zip(x.shape[2:], windows.strides, windows.spans, strict=True)
    ):
        extra = output_padding[axis] if output_padding else 0
        before, after = windows.margins[axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis + 2 - x.ndim] if output_shape else size * step
            total = (size - 1) * step + span + extra - wanted
            before, after = _halved(total, auto_pad) if total > 0 else (0, total)
        crops.append((before, after - extra))
    return engine.conv_transpose(x, weight, bias, windows.strides, crops, windows.dilations, group)


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Ints | None = None,
    outputs: int,
) -> Tensor | tuple[Tensor, ...]:
    windows = _windows(x, kernel_shape, strides, pads, dilations, auto_pad)
    real = x.float() if x.dtype is engine.uint8 else x
    y = engine.max_pool(real, *windows, bool(ceil_mode)).to(x.dtype)
    return y if outputs == 1 else (y, _winners(x.detach(), y.detach(), windows, storage_order))


def _winners(x: Tensor, y: Tensor, windows: _Windows, storage_order: int) -> Tensor:
    """Where each window's first largest value lies in the whole of `x`, flattened."""
    sizes, area = x.shape[2:], math.prod(x.shape[2:])
    numbers = np.arange(area).reshape(sizes, order="F" if storage_order else "C")
    winners = engine.zeros_like(y, dtype=engine.int64)
    for tap in reversed(list(itertools.product(*map(range, windows.kernel)))):
        # A tap in the padding moves to the window's nearest one inside, which is harmless.
        places = []
        for size, count, k, step, (before, _), gap in zip(
            sizes, y.shape[2:], tap, *windows[1:], strict=True
        ):
            starts = np.arange(count) * step - before
            places.append(starts + gap * np.clip(k, -(starts // gap), (size - 1 - starts) // gap))
        seen = x[(slice(None), slice(None), *(to_tensor(p, x.device) for p in np.ix_(*places)))]
        winners = engine.where(seen == y, to_tensor(numbers[np.ix_(*places)], x.device), winners)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(sizes))
    return winners + to_tensor(planes * area, x.device)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, pads, None, "NOTSET")
    axes = zip(x.shape[2:], kernel_shape, windows.strides, windows.margins, strict=True)
    shape = [*x.shape[:2], *((n - 1) * step + k - sum(margin) for n, k, step, margin in axes)]
    shape = output_shape or shape
    return x.new_zeros(math.prod(shape)).scatter(0, indices.flatten(), x.flatten()).reshape(shape)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, pads, dilations, auto_pad)
    axes = zip(x.shape[2:], windows.margins, windows.spans, windows.strides, strict=True)
    overhangs = ceil_mode and any((n + sum(pad) - span) % step for n, pad, span, step in axes)
    if overhangs and count_include_pad and max(windows.dilations) > 1:
        # ONNX's suite counts the part of a window beyond the padding, and ONNX Runtime does not.
        raise ValueError("ceil_mode with both count_include_pad and dilations is not supported")
    return engine.avg_pool(x, *windows, bool(ceil_mode), bool(count_include_pad))


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Literal[0] = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, pads, dilations, auto_pad)
    means = engine.avg_pool(x.float().abs() ** p, *windows, False, True)
    return ((means * math.prod(kernel_shape)) ** (1 / p)).to(x.dtype)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return average(x, list(range(2, x.ndim))) if x.ndim > 2 else x


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    if x.ndim == 4:
        return functional.adaptive_max_pool2d(x, 1)
    return x.amax(list(range(2, x.ndim)), True) if x.ndim > 2 else x


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return x.norm(p, list(range(2, x.ndim)), True) if x.ndim > 2 else x.abs()
