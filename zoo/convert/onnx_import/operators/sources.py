"""Operators that make values: constants, ranges and random draws."""

import math
from typing import Any

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.registry import Context, Described, Ints, operator
from zoo.convert.onnx_import.values import engine_type, is_real, type_of
from zoo.engine import Tensor


@operator("Constant")
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Array:
    forms = [(value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")]
    given = [np.array(numbers, dtype) for numbers, dtype in forms if numbers is not None]
    if len(given) + (value is not None) != 1:
        raise ValueError("it needs exactly one value")
    return given[0] if value is None else value


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Array | None = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@operator("Range")
def range_(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, end, step = start.item(), limit.item(), delta.item()
    if not is_real(start):
        return np.arange(first, end, step, dtype=start.dtype)
    # Counted in the values' own precision, where 0.3 / 0.1 is 3.
    wide = np.promote_types(start.dtype, np.float32).type
    count = math.ceil((wide(end) - wide(first)) / wide(step))
    return (first + step * np.arange(count)).astype(start.dtype)  # type: ignore[no-any-return]


@operator("EyeLike")
def eye_like(x: Described, *, dtype: int | None = None, k: int = 0) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, k, x.dtype.name if dtype is None else type_of(dtype))


def _options(dtype: int | None, like: Described | None, context: Context) -> dict[str, Any]:
    name = type_of(dtype) if dtype else "float32" if like is None else like.dtype.name
    return {"dtype": engine_type(name), "device": context.device}


# None takes `seed`: no other library's stream of numbers can be reproduced, so a seed is refused.
@operator("RandomNormal", "random")
@operator("RandomNormalLike", "random")
def random_normal(
    like: Described | None = None,
    *,
    shape: Ints | None = None,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    context: Context,
) -> Tensor:
    size = shape or () if like is None else like.shape
    return engine.randn(size, **_options(dtype, like, context)) * scale + mean


@operator("RandomUniform", "random")
@operator("RandomUniformLike", "random")
def random_uniform(
    like: Described | None = None,
    *,
    shape: Ints | None = None,
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    context: Context,
) -> Tensor:
    size = shape or () if like is None else like.shape
    return engine.rand(size, **_options(dtype, like, context)) * (high - low) + low
