"""Arithmetic on shapes and strides. Strides count elements."""

import operator
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

Shape = tuple[int, ...]
Dims = int | Sequence[int] | None


class MemoryFormat(Enum):
    CONTIGUOUS = "contiguous_format"
    CHANNELS_LAST = "channels_last"


CHANNELS_LAST_ORDER = (0, 2, 3, 1)


def integers(op: str, values: Iterable[Any]) -> Shape:
    """Sizes or dimensions, given one by one or as one sequence."""
    values = tuple(values)
    if len(values) == 1 and isinstance(values[0], Iterable):
        values = tuple(values[0])
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{op}: expected whole numbers, but got {values}") from None


def dim_of(op: str, dim: int, shape: Shape, extra: int = 0) -> int:
    """`dim` counted from the front, among the dimensions of `shape` and `extra` new ones."""
    rank = max(len(shape) + extra, 1)
    if not hasattr(dim, "__index__"):
        raise TypeError(f"{op}: expected a dimension of shape {shape}, but got {dim!r}")
    if not -rank <= operator.index(dim) < rank:
        raise IndexError(f"{op}: dimension {dim} is out of range for shape {shape}")
    return int(dim) % rank


def dims_of(op: str, dims: Dims, shape: Shape) -> Shape:
    """Distinct dimensions in rising order. None, or an empty list, means all."""
    listed = [] if dims is None else [dim_of(op, d, shape) for d in integers(op, [dims])]
    if len(set(listed)) != len(listed):
        raise ValueError(f"{op}: a dimension is repeated in {dims} for shape {shape}")
    return tuple(sorted(listed) if listed and shape else range(len(shape)))


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of gapless memory whose dimensions nest in `order`, outermost first."""
    strides = [0] * len(shape)
    step = 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step *= shape[dim] or 1
    return tuple(strides)


@lru_cache(maxsize=4096)
def memory_order(shape: Shape, strides: Shape) -> Shape:
    """Dimensions from outermost to innermost. Those that do not move keep their places."""
    moving = [d for d in range(len(shape)) if strides[d] and shape[d] != 1]
    order = list(range(len(shape)))
    for place, dim in zip(moving, sorted(moving, key=lambda d: -strides[d]), strict=True):
        order[place] = dim
    return tuple(order)


def is_dense(shape: Shape, strides: Shape, order: Sequence[int] | None = None) -> bool:
    expected = dense_strides(shape, order)
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, expected, strict=True)
    )


@lru_cache(maxsize=4096)
def extent(shape: Shape, strides: Shape) -> int:
    """The number of elements from the first to the last."""
    return 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))


def broadcast_shapes(op: str, shapes: Sequence[Shape]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{op}: shapes {listed} cannot be broadcast together")
    return tuple(result)


@lru_cache(maxsize=4096)
def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same elements in `target`, or None if that takes a copy."""
    if is_dense(shape, strides):
        return dense_strides(target)
    # Split the old dimensions into evenly spaced runs. Each must be covered by whole new ones.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size != 1:
            joins = runs and runs[-1][1] == size * stride
            runs.append((size * runs.pop()[0] if joins else size, stride))
    result = []
    left, stride = 1, 1
    for size in reversed(target):
        if left == 1 and runs and size != 1:
            left, stride = runs.pop()
        if left % size:
            return None
        result.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(result))
