"""Operators that rearrange values. Most serve host arrays and tensors alike."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.registry import Context, Described, Ints, operator
from zoo.convert.onnx_import.values import (
    Value,
    axis_of,
    expanded,
    is_host,
    permuted,
    taken,
    to_tensor,
)
from zoo.engine import Tensor
from zoo.engine.nn import functional

BlockMode = Literal["DCR", "CRD"]


def along(x: Value, axis: int, key: slice | int) -> Any:
    return x[(*[slice(None)] * axis, key, ...)]


@operator("Identity", "elementwise")
def identity(x: Value) -> Value:
    return x


@operator("Shape")
def shape_of(x: Described, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size_of(x: Described) -> Value:
    return np.array(math.prod(x.shape), np.int64)


@operator("Reshape")
def reshape(x: Value, shape: Ints, *, allowzero: int = 0) -> Value:
    if min(shape, default=0) < -1 or (not allowzero and 0 in shape[x.ndim :]):
        raise ValueError(f"shape {x.shape} cannot become {shape}")
    return x.reshape([x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Value, axes: Ints | None = None) -> Value:
    ones = {dim for dim, size in enumerate(x.shape) if size == 1}
    dropped = {axis_of(axis, x.ndim) for axis in axes} if axes else ones
    if not dropped <= ones:
        raise ValueError(f"axes {axes} of shape {x.shape} do not all have size 1")
    return x.reshape([size for dim, size in enumerate(x.shape) if dim not in dropped])


@operator("Unsqueeze")
def unsqueeze(x: Value, axes: Ints) -> Value:
    shape = list(x.shape)
    for axis in sorted(axis_of(axis, x.ndim + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return x.reshape(shape)


@operator("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return permuted(x, list(range(x.ndim))[::-1] if perm is None else perm)


@operator("Expand")
def expand(x: Value, shape: Ints) -> Value:
    return expanded(x, np.broadcast_shapes(x.shape, shape))


@operator("Tile")
def tile(x: Value, repeats: Ints) -> Value:
    if len(repeats) != x.ndim:
        raise ValueError(f"repeats {repeats} do not suit shape {x.shape}")
    return x.repeat(repeats) if isinstance(x, Tensor) else np.tile(x, repeats)


@operator("Concat")
def concat(*inputs: Value, axis: int, context: Context) -> Value:
    if is_host(list(inputs)):
        return np.concatenate(inputs, axis)
    return engine.cat([to_tensor(x, context.device) for x in inputs], axis)


@operator("Split")
def split(
    x: Value,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> tuple[Value, ...]:
    axis = axis_of(axis, x.ndim)
    total = x.shape[axis]
    if not split:
        each = -(-total // outputs)
        split = [max(min(each, total - each * piece), 0) for piece in range(outputs)]
    if sum(split) != total or min(split) < 0 or len(split) != outputs:
        raise ValueError(f"sizes {split} do not cut axis {axis} of {x.shape} in {outputs}")
    edges = itertools.pairwise(itertools.accumulate([0, *split]))
    return tuple(along(x, axis, slice(start, end)) for start, end in edges)


@operator("Slice")
def slice_(
    x: Value, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Value:
    dims = [axis_of(axis, x.ndim) for axis in axes or range(len(starts))]
    for axis, start, end, step in zip(dims, starts, ends, steps or [1] * len(dims), strict=True):
        size = x.shape[axis]
        # Going backwards from before the first element starts at it; in Python it is empty.
        span = slice(max(start, -size), end, step)
        if step < 0 and isinstance(x, Tensor):
            x = taken(x, axis, np.arange(size)[span])
        else:
            x = along(x, axis, span)
    return x


@operator("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: Value | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Value:
    dims = [axis_of(axis, x.ndim) for axis in (range(x.ndim) if axes is None else axes)]
    amounts = dict(zip(dims, zip(pads[: len(dims)], pads[len(dims) :], strict=True), strict=True))
    if not any(pads):
        return x
    if mode != "constant":
        result: Value = x
        for axis, (before, after) in amounts.items():
            if before or after:
                kept = np.arange(max(-before, 0), x.shape[axis] - max(-after, 0))
                result = taken(result, axis, np.pad(kept, (max(before, 0), max(after, 0)), mode))
        return result
    from_last = [max(n, 0) for dim in reversed(range(x.ndim)) for n in amounts.get(dim, (0, 0))]
    if isinstance(value, Tensor):
        is_inside = functional.pad(engine.ones_like(x, dtype=engine.bool), from_last)
        x = engine.where(is_inside, functional.pad(x, from_last), value.reshape(()))
    else:
        x = functional.pad(x, from_last, value=0 if value is None else np.asarray(value).item())
    for axis, (before, after) in amounts.items():  # A crop may reach into the other side's padding.
        x = along(x, axis, slice(max(-before, 0), after if after < 0 else None))
    return x


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: BlockMode = "DCR") -> Tensor:
    (n, channels, height, width), k = x.shape, blocksize
    depth = channels // k**2
    if mode == "CRD":
        blocks = x.reshape(n, depth, k, k, height, width).permute(0, 4, 2, 5, 3, 1)
    else:
        blocks = x.reshape(n, k, k, depth, height, width).permute(0, 4, 1, 5, 2, 3)
    return blocks.reshape(n, height * k, width * k, depth).permute(0, 3, 1, 2)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: BlockMode = "DCR") -> Tensor:
    (n, channels, height, width), k = x.shape, blocksize
    blocks = x.reshape(n, channels, height // k, k, width // k, k)
    blocks = blocks.permute(0, 2, 4, *((1, 3, 5) if mode == "CRD" else (3, 5, 1)))
    return blocks.reshape(n, height // k, width // k, channels * k * k).permute(0, 3, 1, 2)


@operator("Trilu")
def triangle(x: Tensor, k: int = 0, *, upper: int = 1) -> Tensor:
    return x.triu(k) if upper else x.tril(k)
