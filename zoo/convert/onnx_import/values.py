"""The values that flow through a graph: tensors on the device, and NumPy arrays on the host.

Whatever follows from constants and shapes alone is an array. `compile` therefore never sees the
shape arithmetic, and that arithmetic may use types which the engine lacks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto, helper

from zoo import engine
from zoo.convert.onnx_import.graph import Array
from zoo.engine import Tensor, dtypes, tracing

Value = Tensor | Array

# The types that NumPy converts as ONNX does. The 8-bit and 4-bit floats saturate in their own ways.
HOST_TYPES = {*dtypes.BY_NAME, "float64", "int8", "int16", "uint16", "uint32", "uint64"}
_FLOAT16_MAX = 65504


def is_host(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_host, value))
    return value is None or isinstance(value, np.ndarray | int | float)


def type_of(code: int) -> str:
    """NumPy's name for one of ONNX's element types."""
    if code not in helper.get_all_tensor_dtypes():
        raise ValueError(f"there is no element type {code}")
    return "string" if code == TensorProto.STRING else helper.tensor_dtype_to_np_dtype(code).name


def is_real(value: Value) -> bool:
    return "float" in value.dtype.name


def engine_type(name: str) -> dtypes.DType:
    if name not in dtypes.BY_NAME:
        raise TypeError(f"the engine has no type {name}")
    return dtypes.BY_NAME[name]


def to_tensor(value: Value, device: str) -> Tensor:
    """On the CPU, the tensor shares the array's memory."""
    if isinstance(value, Tensor):
        return value
    engine_type(value.dtype.name)
    # Only the distinct values of a broadcast array travel to the device.
    distinct = value[(*(slice(None if step else 1) for step in value.strides), ...)]
    if not distinct.flags.aligned or min(distinct.strides, default=0) < 0:
        distinct = distinct.copy()
    with tracing.suspended():  # A plan holds the result as a constant.
        return engine.from_numpy(distinct).to(device).expand(value.shape)


def to_array(value: Any) -> Array:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def blank(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def operands(device: str, *values: Value) -> list[Any]:
    """Tensors for an element-wise op, but numbers where they serve, since those fuse for free."""
    rank = max((value.ndim for value in values if isinstance(value, Tensor)), default=-1)
    given: list[Any] = [
        value.item()
        if isinstance(value, np.ndarray) and value.size == 1 and value.ndim <= rank
        else to_tensor(value, device)
        for value in values
    ]
    # Transformers mask with -3.4e38, which the 16-bit tensors of `autocast` cannot hold.
    if any(
        value.dtype.name == "float32" and isinstance(number, float) and abs(number) > _FLOAT16_MAX
        for value, number in zip(values, given, strict=True)
    ):
        return [x.float() if isinstance(x, Tensor) and is_real(x) else x for x in given]
    return given


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def permuted(value: Value, order: list[int]) -> Value:
    return value.permute(order) if isinstance(value, Tensor) else value.transpose(order)


def expanded(value: Value, shape: tuple[int, ...]) -> Value:
    return value.expand(shape) if isinstance(value, Tensor) else np.broadcast_to(value, shape)


def taken(value: Value, axis: int, positions: Array) -> Value:
    """The slices along `axis` at a list of positions."""
    if not isinstance(value, Tensor):
        return np.take(value, positions, axis)
    return value.index_select(axis, to_tensor(positions.astype(np.int64), value.device))
