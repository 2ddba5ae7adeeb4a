"""Products, convolutions, pooling, normalisation and resizing."""

from typing import Any

import numpy as np

from zoo.convert.export.rules import Op, integers, require, rule
from zoo.convert.export.values import Value
from zoo.convert.graph import Operand, Shape, Weight
from zoo.convert.graph.pooling import Pooling
from zoo.engine import ops
from zoo.engine.nn import functional
from zoo.engine.ops import pooling
from zoo.engine.ops.windows import margins, per_axis


@rule(ops.linear)
def linear(to: Op, input: Value, weight: Value, bias: Value | None) -> str:
    if input.rank == 2:
        return to("Gemm", input, weight, bias, transB=1)
    product = to("MatMul", input, to("Transpose", weight, perm=[1, 0]))
    return product if bias is None else to("Add", product, bias)


@rule(ops.matmul)
def matmul(to: Op, input: Value, other: Value) -> str:
    return to("MatMul", input.as_type(to.result.dtype), other.as_type(to.result.dtype))


@rule(functional.embedding)
def embedding(to: Op, input: Value, weight: Value, padding_idx: int | None) -> str:
    return to("Gather", weight, input)


def _sides(to: Op, padding: Any, rank: int) -> tuple[Shape, Shape]:
    to.graph.fix(*integers(padding))
    before, after = zip(*margins(to.name, padding, rank, least=-(2**31)), strict=True)
    return before, after


def _each(to: Op, setting: Any, rank: int) -> Shape:
    to.graph.fix(*integers(setting))
    return per_axis(to.name, "setting", setting, rank)


@rule(
    ops.conv2d,
    ops.conv,
    ops.conv_transpose,
    applies=lambda input, weight, **_: input.ndim == weight.ndim,
)
def convolution(
    to: Op,
    input: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> str:
    rank = input.rank - 2
    before, after = _sides(to, padding, rank)
    value = to(
        "ConvTranspose" if to.name == "conv_transpose" else "Conv",
        input,
        weight,
        None if min(before + after) < 0 else bias,
        kernel_shape=weight.shape[2:],
        strides=_each(to, stride, rank),
        pads=[max(side, 0) for side in before + after],
        dilations=_each(to, dilation, rank),
        group=groups,
    )
    if min(before + after) >= 0:
        return value
    # A transposed convolution's output padding, which holds only the bias.
    value = to("Pad", value, [max(-side, 0) for side in (0, 0, *before, 0, 0, *after)])
    return to("Add", value, to.graph.unsqueeze(bias.name, range(1, rank + 1))) if bias else value


@rule(pooling._slide)
def pool(
    to: Op,
    kind: str,
    input: Value,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    count_padding: bool,
) -> str:
    rank = input.rank - 2
    kernel, gaps = _each(to, kernel_size, rank), _each(to, dilation, rank)
    strides = kernel if stride is None else _each(to, stride, rank)
    before, after = _sides(to, padding, rank)
    overhang = tuple(
        max(0, min(step - 1, gap * (taps - 1) - side)) if ceil_mode else 0
        for taps, gap, step, side in zip(kernel, gaps, strides, after, strict=True)
    )
    window = Pooling(kernel, strides, before, after, overhang)
    if kind == "max_pool":
        return window.largest(to.graph, input.name, dilation=gaps)[0]
    require(max(gaps) == 1, "opset 17 has no dilated average")
    return window.average(to.graph, input.name, count_padding)


@rule(ops.adaptive_avg_pool2d)  # All the adaptive pools share its code.
def adaptive_pool(to: Op, input: Value, output_size: Any) -> str:
    rank, is_max = int(to.name[-2]), "max" in to.name
    if to.shape[-rank:] == (1,) * rank and input.rank == rank + 2:
        return to("GlobalMaxPool" if is_max else "GlobalAveragePool", input)
    value = input.name
    for axis in range(input.rank - rank, input.rank):
        if input.shape[axis] is to.shape[axis]:
            continue
        size, count = to.graph.fix(input.shape[axis], to.shape[axis])
        if size == count:
            continue
        # Windows differ in length, so the shorter ones repeat their last element.
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        places = starts[:, None] + np.arange((ends - starts).max())
        windows = to("Gather", value, np.minimum(places, ends[:, None] - 1), axis=axis)
        if not is_max:
            shares = ((places < ends[:, None]) / (ends - starts)[:, None]).astype(np.float32)
            windows = to(
                "Mul", windows, shares.reshape(places.shape + (1,) * (input.rank - 1 - axis))
            )
        value = to.graph.reduce("ReduceMax" if is_max else "ReduceSum", windows, [axis + 1], False)
    return value


def _or_filled(value: Value | None, shape: Shape, number: float) -> Operand:
    return np.full(shape, number, np.float32) if value is None else value.name


@rule(ops.batch_norm)
def batch_norm(
    to: Op,
    input: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: object,
    eps: float,
    peers: object,
) -> str:
    channels = to.graph.fix(input.shape[1])
    for buffer in (running_mean, running_var):
        if buffer and buffer.title and isinstance(buffer.stored, np.ndarray):
            buffer.stored = Weight(buffer.title, buffer.stored)  # So that they can be trained on.
    statistics: list[Any] = [running_mean, running_var]
    if training:
        require(running_mean is None, "it updates its statistics in eval mode")
        axes = [0, *range(2, input.rank)]
        mean = to.graph.reduce("ReduceMean", input.name, axes, keep=True)
        centred = to("Sub", input, mean)
        variance = to.graph.reduce("ReduceMean", to("Mul", centred, centred), axes, keep=False)
        statistics = [to("Reshape", mean, channels), variance]
    gain, offset = _or_filled(weight, channels, 1), _or_filled(bias, channels, 0)
    return to("BatchNormalization", input, gain, offset, *statistics, epsilon=float(eps))


@rule(ops.layer_norm)
def layer_norm(
    to: Op,
    input: Value,
    normalized_shape: Any,
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> str:
    shape = tuple(integers(normalized_shape))
    gain = weight or to.graph.full(shape, 1)
    return to("LayerNormalization", input, gain, bias, axis=-len(shape), epsilon=float(eps))


@rule(ops.local_response_norm)
def local_response_norm(
    to: Op, input: Value, size: int, alpha: float, beta: float, k: float, before: int | None
) -> str:
    ahead = size // 2 if before is None else before
    if input.rank == 4 and size == 2 * ahead + 1 and alpha > 0 and beta > 0:
        return to("LRN", input, size=size, alpha=float(alpha), beta=float(beta), bias=float(k))
    squares = to("Reshape", to("Mul", input, input), [0, 1, input.shape[1], -1])
    window = Pooling((size, 1), (1, 1), (ahead, 0), (size - 1 - ahead, 0), (0, 0))
    mean = to("Reshape", window.average(to.graph, squares), input.shape)
    return to("Mul", input, to("Pow", to("Add", to("Mul", mean, alpha), k), -beta))


def _resizes_alike(input: Any, size: Any, scale_factor: Any, mode: str, **_: object) -> bool:
    """With other factors, rounding decides the size, or which pixel is the nearest."""
    if mode == "area" or not input.is_floating_point():
        return False
    if scale_factor is None:
        return not mode.startswith("nearest")
    return all(factor % 1 == 0 for factor in integers(scale_factor))


@rule(ops.interpolate, applies=_resizes_alike)
def interpolate(
    to: Op,
    input: Value,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> str:
    is_nearest = mode.startswith("nearest")
    settings = {
        "mode": "nearest" if is_nearest else "cubic" if mode == "bicubic" else "linear",
        "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel",
    }
    if is_nearest:  # With whole factors, both nearest modes repeat each pixel.
        settings |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return to("Resize", input, None, None, to.shape, **settings)
