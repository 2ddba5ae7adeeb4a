"""Views, copies, new tensors and indexing."""

from typing import Any

import numpy as np

from zoo.convert.export.rules import Op, ViewStep, integers, rule
from zoo.convert.export.values import Value, typed
from zoo.convert.graph.sizes import is_always_equal
from zoo.engine import ops
from zoo.engine.ops import copying, creation, indexing, views

_TO_THE_END = 2**63 - 1


def _unchanged(name: str) -> str:
    return name


@rule(views.detach)
def detach(to: Op, input: Value) -> ViewStep:
    return _unchanged


@rule(views.alias, applies=lambda input, view, **_: view == input._view)
def alias(to: Op, input: Value, **_: object) -> ViewStep:
    return _unchanged


@rule(views.reshape)
def reshape(to: Op, input: Value, shape: object) -> ViewStep:
    new = to.shape
    if is_always_equal(input.shape, new):
        return _unchanged
    return lambda name: to.graph.reshape(name, input.shape, new)


@rule(views.permute)
def permute(to: Op, input: Value, dims: Any) -> ViewStep:
    order = [axis % input.rank for axis in integers(dims)]
    return _unchanged if order == sorted(order) else lambda name: to("Transpose", name, perm=order)


@rule(views.expand)
def expand(to: Op, input: Value, sizes: object) -> ViewStep:
    new = to.shape
    if is_always_equal(input.shape, new):
        return _unchanged
    return lambda name: to("Expand", name, new)


@rule(views.sliced)
def sliced(to: Op, input: Value, dim: int, span: slice) -> ViewStep:
    if span == slice(None):
        return _unchanged
    stop = _TO_THE_END if span.stop is None else span.stop
    start = 0 if span.start is None else span.start
    return lambda name: to("Slice", name, [start], [stop], [dim], [span.step or 1])


@rule(copying._copy)
def copy(to: Op, input: Value, dtype: object, order: object) -> str:
    return input.as_type(to.result.dtype)


@rule(copying.copy_)
def overwrite(to: Op, input: Value, source: Value | float, op: str) -> str:
    value = typed(to.graph, source, input.dtype)
    fits = isinstance(source, Value) and is_always_equal(source.shape, input.shape)
    return value if fits else to("Expand", value, input.shape)


@rule(creation._new, creation.empty_like)
def empty(to: Op, **_: object) -> str:
    return to.graph.full(to.shape, 0, to.result.dtype)


@rule(ops.arange)
def arange(to: Op, start: float, end: float | None, step: float, options: object) -> str:
    # Counting first keeps the length exact, where a float32 Range could be one out.
    first = 0 if end is None else start
    working = np.int64 if isinstance(first + step, int) else np.float32
    value = to.graph.count_to(to.shape[0], working)
    if end is not None or step != 1:
        value = to("Mul", value, to.graph.scalar(step, working))
        value = to("Add", value, to.graph.scalar(first, working))
    return to.as_result(value, working)


@rule(ops.cat)
def cat(to: Op, tensors: tuple[Value, ...], dim: int) -> str:
    return to("Concat", *(value.as_type(to.result.dtype) for value in tensors), axis=dim)


@rule(ops.pad)
def pad(to: Op, input: Value, pad: Any, value: float) -> str:
    amounts = integers(pad)
    amounts += [0] * (2 * input.rank - len(amounts))
    return to("Pad", input, amounts[-2::-2] + amounts[::-2], to.graph.scalar(value, input.dtype))


@rule(ops.flip, applies=lambda input, dims: input.ndim and integers(dims))
def flip(to: Op, input: Value, dims: Any) -> str:
    axes = integers(dims)
    return to("Slice", input, [-1] * len(axes), [-_TO_THE_END] * len(axes), axes, [-1] * len(axes))


@rule(ops.index_select, applies=lambda input, dim, index: input.ndim and index.ndim == 1)
def index_select(to: Op, input: Value, dim: int, index: Value) -> str:
    return to("Gather", input, index, axis=dim)


@rule(ops.gather, applies=lambda input, **_: input.ndim)
def gather(to: Op, input: Value, dim: int, index: Value) -> str:
    return to("GatherElements", input, index, axis=dim)


@rule(indexing._scatter, applies=lambda input, **_: input.ndim)
def scatter(to: Op, op: str, input: Value, dim: int, index: Value, src: Value | float) -> str:
    values = typed(to.graph, src, input.dtype)
    if isinstance(src, Value):
        values = to("Slice", values, [0] * index.rank, index.shape)
    else:
        values = to("Expand", values, index.shape)
    combined = "add" if op == "scatter_add" else "none"
    return to("ScatterElements", input, index, values, axis=dim, reduction=combined)
