"""Layers that combine blobs, or reduce one."""

import math
from functools import reduce

import numpy as np

from zoo.convert.caffe import schema
from zoo.convert.caffe.layers.pointwise import times
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.step import MANY, Blob, Step, rule
from zoo.convert.caffe.weights import Wanted
from zoo.convert.graph import Operand, Shape

_REDUCTIONS = {
    "SUM": "ReduceSum",
    "ASUM": "ReduceL1",
    "SUMSQ": "ReduceSumSquare",
    "MEAN": "ReduceMean",
}


@rule("Eltwise", bottoms=(2, MANY))
def eltwise(step: Step) -> Blob:
    settings, graph = step.settings("eltwise"), step.graph
    operation, shape = schema.choice(settings, "operation"), step.x.shape
    for other in step.bottoms[1:]:
        fault = f"needs bottoms of one shape, not {show(shape)} and {show(other.shape)}"
        shape = step.common(shape, other.shape, fault)
    values = [blob.value for blob in step.bottoms]
    require(len(settings.coeff) in (0, len(values)), "needs one coeff for each bottom, or none")
    require(operation != "PROD" or not settings.coeff, "has a coeff, which PROD does not take")
    require(
        operation == "PROD" or step.layer.tops[0] != step.layer.bottoms[0],
        "runs in place, where Caffe erases the first bottom before reading it. Rename its top",
    )
    if operation == "SUM" and settings.coeff:
        values = [times(step, *pair) for pair in zip(values, settings.coeff, strict=True)]
    operator = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[operation]
    return Blob(reduce(lambda total, value: graph.op(operator, total, value), values), shape)


@rule("Scale", bottoms=(1, 2))
def scale(step: Step) -> Blob:
    settings, graph = step.settings("scale"), step.graph
    axis, shape = _span(step, settings)
    wanted = [Wanted("weight", shape, settings.filler, value=1)] * (len(step.bottoms) == 1)
    wanted += [Wanted("bias", shape, settings.bias_filler)] * settings.bias_term
    weights = step.weights(*wanted) if wanted else []
    gain, *offset = [blob.value for blob in step.bottoms[1:]] + weights
    if step.x.scaled and len(step.bottoms) == 1 and (axis, len(shape)) == (1, 1):
        return step.like(step.x.scaled(gain, offset[0] if offset else None))
    value = graph.op("Mul", step.x.value, _aligned(step, gain, axis, shape))
    if offset:
        value = graph.op("Add", value, _aligned(step, offset[0], axis, shape))
    return step.like(value)


@rule("Bias", bottoms=(1, 2))
def bias(step: Step) -> Blob:
    settings = step.settings("bias")
    axis, shape = _span(step, settings)
    given = [blob.value for blob in step.bottoms[1:]]
    (offset,) = given or step.weights(Wanted("bias", shape, settings.filler))
    return step.like(step.graph.op("Add", step.x.value, _aligned(step, offset, axis, shape)))


def _span(step: Step, settings: Message) -> tuple[int, Shape]:
    """The first axis and the shape that a gain or an offset covers."""
    x, other = step.x, step.bottoms[1] if len(step.bottoms) == 2 else None
    if other and not other.rank:
        return 0, ()
    axis = step.axis(settings.axis)
    if other:
        fault = f"cannot align {show(other.shape)} with {show(x.shape)} at axis {axis}"
        return axis, step.common(x.shape[axis : axis + other.rank], other.shape, fault)
    count = x.rank - axis if settings.num_axes == -1 else settings.num_axes
    require(0 <= count <= x.rank - axis, f"has a num_axes that does not fit {show(x.shape)}")
    return axis, x.shape[axis : axis + count]


def _aligned(step: Step, operand: Operand, axis: int, shape: Shape) -> str:
    """Caffe aligns shapes from `axis` onwards, and ONNX from the end."""
    return step.graph.unsqueeze(operand, range(len(shape), step.x.rank - axis) if shape else ())


@rule("Axpy", bottoms=3)
def axpy(step: Step) -> Blob:
    graph, (a, x, y) = step.graph, step.bottoms
    shape = step.common(x.shape, y.shape, "needs a second and a third bottom of one shape")
    fault = f"needs one factor for each sample and channel, not {show(a.shape)}"
    require(2 <= a.rank <= x.rank, fault)
    step.common(a.shape, shape[:2] + (1,) * (a.rank - 2), fault)
    product = graph.op("Mul", x.value, graph.unsqueeze(a.value, range(a.rank, x.rank)))
    return Blob(graph.op("Add", product, y.value), shape)


@rule("Reduction")
def reduction(step: Step) -> Blob:
    settings = step.settings("reduction")
    axis, operator = step.axis(settings.axis), _REDUCTIONS[schema.choice(settings, "operation")]
    value = step.graph.reduce(operator, step.x.value, range(axis, step.x.rank), keep=False)
    return Blob(times(step, value, settings.coeff), step.x.shape[:axis])


@rule("ArgMax")
def argmax(step: Step) -> Blob:
    settings, x = step.settings("argmax"), step.x
    count = settings.top_k
    if settings.HasField("axis"):
        axis = step.axis(settings.axis)
        indices, values = _largest(step, x, axis, count)
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return Blob(values if settings.out_max_val else indices, shape)
    batch = x.shape[step.axis(0)]
    flat = step.reshaped(x, (batch, 1, math.prod(x.shape[1:])))
    parts = _largest(step, flat, 2, count)[: 1 + settings.out_max_val]
    joined = Blob(step.graph.op("Concat", *parts, axis=1), (batch, len(parts), count))
    return step.reshaped(joined, joined.shape + (1,) * (x.rank - 3))


def _largest(step: Step, blob: Blob, axis: int, count: int) -> tuple[str, str]:
    """Indices, as floats, and values. Ties go to the higher index, unlike in ONNX's TopK."""
    graph, size = step.graph, blob.shape[axis]
    require(1 <= count <= size, f"needs a top_k from 1 to {size}, not {count}")
    if count == 1:
        indices = graph.op("ArgMax", blob.value, axis=axis, select_last_index=1)
        values = graph.reduce("ReduceMax", blob.value, [axis], keep=True)
    else:
        backwards = graph.op("Slice", blob.value, [-1], [-(2**63)], [axis], [-1])
        values, from_end = graph.op_with_outputs(2, "TopK", backwards, [count], axis=axis)
        indices = graph.op("Sub", [size - 1], from_end)
    return graph.cast(indices, np.float32), values
