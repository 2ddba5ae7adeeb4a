"""Layers that are a matrix of weights: convolutions, InnerProduct and Embed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import MANY, Blob, Step, rule
from zoo.convert.caffe.weights import Wanted
from zoo.convert.graph import Operand, Shape

MAX_PATCH_WEIGHTS = 2**24


@dataclass(frozen=True)
class _Window:
    """A convolution's geometry. Axes before `axis` are the batch, and those after it spatial."""

    axis: int
    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @classmethod
    def of(cls, step: Step) -> "_Window":
        settings = step.settings("convolution")
        axis = step.axis(settings.axis)
        count = step.x.rank - axis - 1
        require(count, f"needs a bottom with axes after the channels, not {show(step.x.shape)}")
        window = cls(
            axis,
            _per_axis(settings, "kernel_size", count, default=0),
            _per_axis(settings, "stride", count, default=1),
            _per_axis(settings, "pad", count, default=0),
            _per_axis(settings, "dilation", count, default=1),
        )
        require(all(window.kernel), "needs a kernel_size, or both kernel_h and kernel_w")
        require(all(window.stride + window.dilation), "has a stride or dilation of 0 on some axis")
        return window

    def apply(self, step: Step, blob: Blob, operator: str, *weights: Operand, **more: Any) -> Blob:
        """`more` holds the operator's `group`, and the number of `channels` that it gives."""
        batch, (inputs, *sizes) = blob.shape[: self.axis], blob.shape[self.axis :]
        geometry = zip(sizes, self.kernel, self.stride, self.pad, self.dilation, strict=True)
        outputs = [
            (n + (2 * p - d * (k - 1) - 1 + s)) // s
            if operator == "Conv"
            else n * s + (d * (k - 1) + 1 - 2 * p - s)
            for n, k, s, p, d in geometry
        ]
        require(min(outputs) > 0, f"has a kernel that does not fit a bottom of {show(blob.shape)}")
        rows, channels = math.prod(batch), more.pop("channels")
        value = step.graph.op(
            operator,
            step.reshaped(blob, (rows, inputs, *sizes)).value,
            *(weight for weight in weights if weight is not None),
            kernel_shape=self.kernel,
            strides=self.stride,
            pads=self.pad * 2,
            dilations=self.dilation,
            **more,
        )
        result = Blob(value, (rows, channels, *outputs))
        return step.reshaped(result, (*batch, channels, *outputs))


def _per_axis(settings: Message, name: str, count: int, default: int) -> Shape:
    listed = tuple(getattr(settings, name))
    pair = [f"{name.removesuffix('_size')}_{axis}" for axis in "hw"]
    if name != "dilation" and any(map(settings.HasField, pair)):
        require(count == 2, f"sets {pair[0]} or {pair[1]}, but has {count} spatial axes")
        require(not listed, f"sets both {name} and {pair[0]} or {pair[1]}")
        return tuple(getattr(settings, field) for field in pair)
    require(len(listed) in (0, 1, count), f"has {len(listed)} values of {name} for {count} axes")
    return listed if len(listed) == count else (listed or (default,)) * count


@rule("Convolution", "Deconvolution", "DepthwiseConvolution", bottoms=(1, MANY), tops=(1, MANY))
def convolution(step: Step) -> list[Blob]:
    settings, window = step.settings("convolution"), _Window.of(step)
    require(len(step.layer.tops) == len(step.bottoms), "needs as many tops as bottoms")
    for other in step.bottoms[1:]:
        step.common(step.x.shape, other.shape, "needs bottoms of one shape")
    inputs, outputs, group = step.x.shape[window.axis], settings.num_output, settings.group
    require(outputs, "needs a num_output")
    require(
        group and inputs % group == 0 and outputs % group == 0,
        f"cannot divide {inputs} input and {outputs} output channels into {group} groups",
    )
    fan_in = inputs // group * math.prod(window.kernel)
    if step.layer.type == "Deconvolution":
        operator, shape = "ConvTranspose", (inputs, outputs // group)
        fan_in = max(1, fan_in // math.prod(window.stride))
    else:
        operator, shape = "Conv", (outputs, inputs // group)
    weights = step.weight_and_bias(settings, shape + window.kernel, fan_in)
    return [
        window.apply(step, blob, operator, *weights, group=group, channels=outputs)
        for blob in step.bottoms
    ]


@rule("Im2col")
def im2col(step: Step) -> Blob:
    """A depthwise convolution, each of whose kernels picks one position of the patch."""
    window = _Window.of(step)
    (inputs,), area = step.graph.fix(step.x.shape[window.axis]), math.prod(window.kernel)
    require(inputs * area**2 <= MAX_PATCH_WEIGHTS, "has too large a kernel")
    picks = np.tile(np.eye(area, dtype=np.float32), (inputs, 1)).reshape(-1, 1, *window.kernel)
    return window.apply(step, step.x, "Conv", picks, group=inputs, channels=inputs * area)


@rule("InnerProduct")
def inner_product(step: Step) -> Blob:
    settings = step.settings("inner_product")
    axis = step.axis(settings.axis)
    inputs, outputs = math.prod(step.x.shape[axis:]), settings.num_output
    require(outputs, "needs a num_output")
    shape = (inputs, outputs) if settings.transpose else (outputs, inputs)
    weight, bias = step.weight_and_bias(settings, shape, inputs)
    return product(step, step.x, axis, outputs, weight, bias, transposed=settings.transpose)


def product(
    step: Step,
    blob: Blob,
    axis: int,
    outputs: int,
    weight: Operand,
    bias: Operand = None,
    transposed: bool = False,
) -> Blob:
    """Multiply the axes from `axis` on, flattened, by a matrix."""
    is_matrix = (blob.rank, axis) == (2, 1)
    rows = blob.value if is_matrix else step.graph.op("Flatten", blob.value, axis=axis)
    operands = [rows, weight] if bias is None else [rows, weight, bias]
    value = step.graph.op("Gemm", *operands, transB=int(not transposed))
    batch = blob.shape[:axis]
    return step.reshaped(Blob(value, (math.prod(batch), outputs)), (*batch, outputs))


@rule("Embed")
def embed(step: Step) -> Blob:
    settings, graph = step.settings("embed"), step.graph
    require(settings.num_output and settings.input_dim, "needs a num_output and an input_dim")
    shape = (settings.input_dim, settings.num_output)
    table, bias = step.weight_and_bias(settings, shape, settings.num_output)
    rows = graph.op("Gather", table, graph.cast(step.x.value, np.int64))
    value = rows if bias is None else graph.op("Add", rows, bias)
    return Blob(value, (*step.x.shape, settings.num_output))


@rule("Parameter", bottoms=0)
def parameter(step: Step) -> Blob:
    shape = tuple(step.settings("parameter").shape.dim)
    require(len(shape) <= 32, "has more than 32 axes")
    (weight,) = step.weights(Wanted("weight", shape))
    return Blob(step.graph.value(weight), shape)
