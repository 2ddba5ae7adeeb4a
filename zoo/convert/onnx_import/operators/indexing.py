"""Operators that pick elements out or put them back."""

import math
from typing import Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.operators.shapes import along
from zoo.convert.onnx_import.registry import operator
from zoo.convert.onnx_import.values import Value, axis_of, taken, to_array, to_tensor
from zoo.engine import Tensor

Reduction = Literal["none", "add"]


@operator("Gather", host=lambda data, indices, axis=0: np.take(data, indices, axis))
def gather(data: Tensor, indices: Value, *, axis: int = 0) -> Value:
    axis = axis_of(axis, data.ndim)
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    if isinstance(indices, Tensor):
        return data.index_select(axis, indices.flatten()).reshape(shape)
    if indices.size == 1:
        return along(data, axis, indices.item()).reshape(shape)  # type: ignore[no-any-return]
    return taken(data, axis, indices.reshape(-1)).reshape(shape)


@operator("GatherElements")
def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return data.gather(axis, indices)


def _rows(data: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor]:
    """The data as (batch, rows, rest), and the row of each index tuple, repeated along the rest."""
    depth = indices.shape[-1]
    batch, sizes = data.shape[:batch_dims], data.shape[batch_dims : batch_dims + depth]
    if len(sizes) != depth or indices.shape[:batch_dims] != batch:
        raise ValueError(f"indices of shape {indices.shape} do not suit shape {data.shape}")
    rows = indices.new_zeros(indices.shape[:-1])
    for size, index in zip(sizes, indices.unbind(-1), strict=True):
        # Picking from a count checks each index, and makes a negative one positive.
        rows = rows * size + to_tensor(np.arange(size), data.device)[index]
    rest, count = math.prod(data.shape[batch_dims + depth :]), math.prod(rows.shape[batch_dims:])
    table = data.reshape(math.prod(batch), math.prod(sizes), rest)
    return table, rows.reshape(len(table), count, 1).expand(-1, -1, rest)


@operator("GatherND")
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    table, rows = _rows(data, indices, batch_dims)
    rest = data.shape[batch_dims + indices.shape[-1] :]
    return table.gather(1, rows).reshape((*indices.shape[:-1], *rest))


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    scatter = engine.scatter_add if reduction == "add" else engine.scatter
    return scatter(data, axis, indices, updates)


@operator("ScatterND")
def scatter_nd(
    data: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    table, rows = _rows(data, indices, 0)
    result = scatter_elements(table, rows, updates.reshape(rows.shape), axis=1, reduction=reduction)
    return result.reshape(data.shape)


@operator("OneHot")
def one_hot(indices: Tensor, depth: int, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = axis_of(axis, indices.ndim + 1)
    classes = np.arange(depth).reshape(-1, *[1] * (indices.ndim - axis))
    chosen = indices.long().unsqueeze(axis)
    is_hot = engine.where(chosen < 0, chosen + depth, chosen) == to_tensor(classes, indices.device)
    return engine.where(is_hot, values[1], values[0])


def reversed_within(x: Tensor, lengths: Tensor) -> Tensor:
    """Turn round the first `lengths` steps of each sequence in (time, batch, ...)."""
    steps = to_tensor(np.arange(len(x))[:, None], x.device)
    sources = engine.where(steps < lengths, lengths.long() - 1 - steps, steps)
    return x.gather(0, sources.reshape(*x.shape[:2], *[1] * (x.ndim - 2)).expand(x.shape))


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    return reversed_within(x.transpose(0, time_axis), lengths).transpose(0, time_axis)


@operator("TopK")
def top_k(
    x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    return tuple(x.topk(k, axis, bool(largest)))


@operator("NonZero")
def non_zero(x: Array) -> Array:
    return np.argwhere(np.atleast_1d(x)).T.astype(np.int64)


@operator("Compress")
def compress(x: Value, condition: Array, *, axis: int | None = None) -> Value:
    x = x.reshape(math.prod(x.shape)) if axis is None else x
    return taken(x, axis_of(axis or 0, x.ndim), np.flatnonzero(condition))


@operator("Unique", "eager")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> tuple[Value, ...]:
    _, firsts, inverse, counts = np.unique(to_array(x), True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    x = x.reshape(math.prod(x.shape)) if axis is None else x
    values = taken(x, axis_of(axis or 0, x.ndim), firsts[order])
    return values, firsts[order], np.argsort(order)[inverse.reshape(-1)], counts[order]
