"""New tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.engine import dispatch, dtypes, layout, tensors, tracing
from zoo.engine.dtypes import DType
from zoo.engine.ops import exchange, formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

Size = int | Sequence[int]


def checked_type(op: str, dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise TypeError(f"{op}: {dtype!r} is not one of the types {', '.join(dtypes.BY_NAME)}")
    return dtype


def empty(*size: Size, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    shape = layout.integers("empty", size)
    if min(shape, default=0) < 0:
        raise ValueError(f"a tensor cannot have the negative size in shape {shape}")
    view = dispatch.allocate(shape, checked_type("empty", dtype or dtypes.float32))
    return tensors.Tensor.of(view).requires_grad_(requires_grad)


def empty_like(input: Tensor, *, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    model = formula.tensor_argument("empty_like", input)._view
    dtype = checked_type("empty_like", dtype or model.dtype)
    view = dispatch.allocate(model.shape, dtype, model.order)
    return tensors.Tensor.of(view).requires_grad_(requires_grad)


def _filled(result: Tensor, value: float) -> Tensor:
    formula.convert(result._view, formula.operand("full", value))
    return result


def full(
    size: Size, fill_value: float, *, dtype: DType | None = None, requires_grad: bool = False
) -> Tensor:
    dtype = dtype or formula.result_type(formula.operand("full", fill_value))
    return _filled(empty(size, dtype=dtype, requires_grad=requires_grad), fill_value)


def zeros(*size: Size, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    return _filled(empty(*size, dtype=dtype, requires_grad=requires_grad), 0)


def ones(*size: Size, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    return _filled(empty(*size, dtype=dtype, requires_grad=requires_grad), 1)


def full_like(input: Tensor, fill_value: float, **options: Any) -> Tensor:
    return _filled(empty_like(input, **options), fill_value)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 1, **options)


def new_zeros(input: Tensor, *size: Size, dtype: DType | None = None) -> Tensor:
    return zeros(*size, dtype=dtype or input.dtype)


def new_ones(input: Tensor, *size: Size, dtype: DType | None = None) -> Tensor:
    return ones(*size, dtype=dtype or input.dtype)


def tensor(data: Any, *, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor. float64 becomes float32."""
    if isinstance(data, tensors.Tensor):
        return data.detach().to(dtype or data.dtype).clone().requires_grad_(requires_grad)
    array = np.asarray(data)
    kinds = {"f": dtypes.float32, "i": dtypes.int64, "u": dtypes.int64}
    found = dtypes.BY_NAME.get(array.dtype.name) or kinds.get(array.dtype.kind)
    if found is None:
        raise TypeError(f"tensor: expected numbers, but got data of type {array.dtype}")
    result = exchange.from_numpy(array.astype(checked_type("tensor", dtype or found).numpy))
    # Each replay must start from these values, whatever the last one did to its copy.
    return (result.clone() if tracing.is_tracing() else result).requires_grad_(requires_grad)


def arange(
    start: float, end: float | None = None, step: float = 1, *, dtype: DType | None = None
) -> Tensor:
    if step == 0:
        raise ValueError("arange: the step cannot be zero")
    return tensor(np.arange(*((0, start) if end is None else (start, end)), step), dtype=dtype)


def linspace(start: float, end: float, steps: int, *, dtype: DType | None = None) -> Tensor:
    return tensor(np.linspace(start, end, steps), dtype=dtype)


def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return tensor(np.eye(n, m), dtype=dtype)
