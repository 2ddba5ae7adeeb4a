"""Pooling, with Caffe's rounding."""

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.graph import Shape, Size
from zoo.convert.graph.pooling import Pooling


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
    outputs, overhangs = [], []
    for size, k, s, p in zip(sizes, kernel, stride, pad, strict=True):
        overhang = s - 1 if rounds_up else 0
        if any(pad):  # Caffe then drops a last window that would start beyond the image.
            overhang = min(overhang, k - 1 - p)
        outputs.append((size + (2 * p + overhang - k + s)) // s)
        needed = max(0, (outputs[-1] - 1) * s + k - size - 2 * p)
        overhangs.append(overhang if isinstance(size, Size) else needed)
    shape = (*step.x.shape[:2], *outputs)
    require(min(shape) > 0, f"has a kernel that does not fit a bottom of {show(step.x.shape)}")
    pool = Pooling(kernel, stride, pad, pad, tuple(overhangs))
    require(
        can_be_empty or not pool.pads_by_a_kernel,
        "has a last window wholly outside its bottom, for which Caffe gives no number",
    )
    if method == "MAX":
        return [Blob(value, shape) for value in pool.largest(graph, x, 1 + has_mask)]
    if method == "AVE":
        return [Blob(pool.average(graph, x), shape)]
    require(not any(pad), "pads, which STOCHASTIC pooling cannot")
    require(not step.is_training, "has `phase: TRAIN`, in which STOCHASTIC pooling is random")
    total = graph.op("Add", pool.average(graph, x), np.finfo(np.float32).tiny)
    return [Blob(graph.op("Div", pool.average(graph, graph.op("Mul", x, x)), total), shape)]
