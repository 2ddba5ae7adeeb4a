"""Pooling, with Caffe's rounding."""

from typing import NamedTuple

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.graph import Shape, Size

_FLOAT = np.finfo(np.float32)


class _Axis(NamedTuple):
    """Pooling along one axis, as ONNX's default rounding (down) would have it.

    Runtimes disagree about `ceil_mode` at the edge, so it is never used. Rounding up is the same
    as rounding down with `overhang` more padding at the end, whatever the size.
    """

    kernel: int
    stride: int
    pad: int
    overhang: int
    output: int

    @classmethod
    def of(
        cls, size: int, kernel: int, stride: int, pad: int, *, rounds_up: bool, is_padded: bool
    ) -> "_Axis":
        overhang = stride - 1 if rounds_up else 0
        if is_padded:  # Caffe then drops a last window that would start beyond the image.
            overhang = min(overhang, kernel - 1 - pad)
        output = (size + (2 * pad + overhang - kernel + stride)) // stride
        if not isinstance(size, Size):
            overhang = max(0, (output - 1) * stride + kernel - size - 2 * pad)
        return cls(kernel, stride, pad, overhang, output)


@rule("Pooling", tops=(1, 2))
def pooling(step: Step) -> list[Blob]:
    settings = step.settings("pooling")
    batch, channels, *sizes = step.image()
    method, has_mask = schema.choice(settings, "pool"), len(step.layer.tops) == 2
    require(method == "MAX" or not has_mask, "has a second top, which only MAX pooling can have")
    stride, pad = _pair(settings, "stride", "stride"), _pair(settings, "pad", "pad")
    kernel = _pair(settings, "kernel_size", "kernel")
    if settings.global_pooling:
        is_plain = (kernel, stride, pad) == ((0, 0), (1, 1), (0, 0))
        require(is_plain, "has global_pooling, which allows no kernel size, stride or pad")
        if method != "STOCHASTIC" and not has_mask:
            return [_global(step, method)]
        kernel = step.graph.fix(*sizes)
    require(all(kernel) and all(stride), "needs a kernel_size and a stride of at least 1")
    rounds_up = settings.ceil_mode and schema.choice(settings, "round_mode") == "CEIL"
    top, *mask = _pool(step, method, kernel, stride, pad, rounds_up, has_mask)
    if not has_mask:
        return [top]
    # ONNX counts positions through the whole batch, and Caffe within each plane.
    within = step.graph.op("Mod", mask[0].value, [sizes[0] * sizes[1]])
    return [top, Blob(step.graph.cast(within, np.float32), (batch, channels, *top.shape[2:]))]


@rule("SPP")
def spatial_pyramid(step: Step) -> Blob:
    settings = step.settings("spp")
    batch, _, *sizes = step.image()
    method, height = schema.choice(settings, "pool"), settings.pyramid_height
    require(1 <= height <= 16, f"needs a pyramid_height from 1 to 16, not {height}")
    if height == 1 and method != "STOCHASTIC":
        return _global(step, method)
    levels = []
    for bins in (2**level for level in range(height)):
        kernel = tuple(-(-size // bins) for size in step.graph.fix(*sizes))
        pad = tuple((k * bins - int(size) + 1) // 2 for k, size in zip(kernel, sizes, strict=True))
        levels += _pool(step, method, kernel, kernel, pad, rounds_up=True, has_mask=False)
    if height == 1:
        return levels[0]
    flat = [step.graph.op("Flatten", level.value) for level in levels]
    width = sum(level.shape[1] * level.shape[2] * level.shape[3] for level in levels)
    return Blob(step.graph.op("Concat", *flat, axis=1), (batch, width))


def _pair(settings: Message, name: str, stem: str) -> Shape:
    present = [settings.HasField(f"{stem}_{axis}") for axis in "hw"]
    if not any(present):
        return (getattr(settings, name),) * 2
    require(not settings.HasField(name), f"sets both {name} and {stem}_h or {stem}_w")
    require(all(present), f"needs both {stem}_h and {stem}_w, or neither")
    return getattr(settings, f"{stem}_h"), getattr(settings, f"{stem}_w")


def _global(step: Step, method: str) -> Blob:
    operator = "GlobalMaxPool" if method == "MAX" else "GlobalAveragePool"
    return Blob(step.graph.op(operator, step.x.value), (*step.x.shape[:2], 1, 1))


def _pool(
    step: Step,
    method: str,
    kernel: Shape,
    stride: Shape,
    pad: Shape,
    rounds_up: bool,
    has_mask: bool,
) -> list[Blob]:
    graph, x, sizes = step.graph, step.x.value, step.x.shape[2:]
    require(all(p < k for p, k in zip(pad, kernel, strict=True)), "pads by a kernel or more")
    can_be_empty = method == "MAX" and not has_mask
    skips = any(s > k for s, k in zip(stride, kernel, strict=True))
    if rounds_up and skips and not any(pad) and not can_be_empty:
        sizes = graph.fix(*sizes)  # At some sizes the last window would be empty.
    axes = [
        _Axis.of(*values, rounds_up=rounds_up, is_padded=any(pad))
        for values in zip(sizes, kernel, stride, pad, strict=True)
    ]
    shape = (*step.x.shape[:2], *(axis.output for axis in axes))
    require(min(shape) > 0, f"has a kernel that does not fit a bottom of {show(step.x.shape)}")
    overhang = tuple(axis.overhang for axis in axes)
    ends = tuple(axis.pad + axis.overhang for axis in axes)
    window = {"kernel_shape": kernel, "strides": stride}
    if any(end >= k for end, k in zip(ends, kernel, strict=True)):
        require(can_be_empty, "has a last window wholly outside its bottom, where Caffe gives NaN")
        x, ends = graph.op("Pad", x, [0] * 6 + [*ends], float(_FLOAT.min)), (0, 0)
    if method == "MAX":
        values = graph.op_with_outputs(1 + has_mask, "MaxPool", x, pads=pad + ends, **window)
        return [Blob(value, shape) for value in values]

    def average(value: str) -> str:
        """Caffe's divisor counts the padding, but not the overhang."""
        if not any(overhang):
            return graph.op("AveragePool", value, pads=pad * 2, count_include_pad=1, **window)
        padded = graph.op("Pad", value, [0, 0, *pad] * 2) if any(pad) else value
        return graph.op("AveragePool", padded, pads=(0, 0, *overhang), **window)

    if method == "AVE":
        return [Blob(average(x), shape)]
    require(not any(pad), "pads, which STOCHASTIC pooling cannot")
    require(not step.is_training, "has `phase: TRAIN`, in which STOCHASTIC pooling is random")
    total = graph.op("Add", average(x), float(_FLOAT.tiny))
    return [Blob(graph.op("Div", average(graph.op("Mul", x, x)), total), shape)]
