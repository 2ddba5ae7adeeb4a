"""New tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from zoo.engine import devices, dispatch, dtypes, layout, tensors, tracing
from zoo.engine.devices import Device
from zoo.engine.dtypes import DType
from zoo.engine.ops import exchange, formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

Size = int | Sequence[int]


def checked_type(op: str, dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise TypeError(f"{op}: {dtype!r} is not one of the types {', '.join(dtypes.BY_NAME)}")
    return dtype


class Options(TypedDict, total=False):
    """The keywords that every function which makes a tensor takes."""

    dtype: DType | None
    device: str | None
    requires_grad: bool


def chosen_type(op: str, options: Options, default: DType) -> DType:
    """Check the options, and return the type that they ask for."""
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"{op}: unknown arguments {sorted(unknown)}")
    dtype = options.get("dtype")
    return default if dtype is None else checked_type(op, dtype)


def chosen_device(op: str, options: Options, default: Device = "cpu") -> Device:
    return devices.resolve(op, options.get("device"), default)


def _new(
    op: str, size: Sequence[Size], default: DType, options: Options, device: Device = "cpu"
) -> Tensor:
    shape = layout.integers(op, size)
    if min(shape, default=0) < 0:
        raise ValueError(f"{op}: shape {shape} has a negative size")
    view = dispatch.allocate(
        shape, chosen_type(op, options, default), chosen_device(op, options, device)
    )
    return tensors.Tensor.of(view).requires_grad_(options.get("requires_grad", False))


def _filled(result: Tensor, value: float) -> Tensor:
    result.detach().copy_(value)
    return result


def empty(*size: Size, **options: Unpack[Options]) -> Tensor:
    return _new("empty", size, dtypes.float32, options)


def full(size: Size, fill_value: float, **options: Unpack[Options]) -> Tensor:
    dtype = formula.result_type(formula.operand("full", fill_value))
    return _filled(_new("full", [size], dtype, options), fill_value)


def zeros(*size: Size, **options: Unpack[Options]) -> Tensor:
    return _filled(_new("zeros", size, dtypes.float32, options), 0)


def ones(*size: Size, **options: Unpack[Options]) -> Tensor:
    return _filled(_new("ones", size, dtypes.float32, options), 1)


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    model = formula.tensor_argument("empty_like", input)._view
    dtype = chosen_type("empty_like", options, model.dtype)
    device = chosen_device("empty_like", options, model.device)
    view = dispatch.allocate(model.shape, dtype, device, model.order)
    return tensors.Tensor.of(view).requires_grad_(options.get("requires_grad", False))


def full_like(input: Tensor, fill_value: float, **options: Unpack[Options]) -> Tensor:
    return _filled(empty_like(input, **options), fill_value)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(input, 1, **options)


def new_empty(input: Tensor, *size: Size, **options: Unpack[Options]) -> Tensor:
    return _new("new_empty", size, input.dtype, options, input.device)


def new_full(input: Tensor, size: Size, fill_value: float, **options: Unpack[Options]) -> Tensor:
    return _filled(new_empty(input, size, **options), fill_value)


def new_zeros(input: Tensor, *size: Size, **options: Unpack[Options]) -> Tensor:
    return _filled(new_empty(input, *size, **options), 0)


def new_ones(input: Tensor, *size: Size, **options: Unpack[Options]) -> Tensor:
    return _filled(new_empty(input, *size, **options), 1)


def new_tensor(input: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    options["dtype"] = chosen_type("new_tensor", options, input.dtype)
    options["device"] = chosen_device("new_tensor", options, input.device)
    return tensor(data, **options)


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor. float64 becomes float32."""
    if isinstance(data, tensors.Tensor):
        dtype = chosen_type("tensor", options, data.dtype)
        result = data.detach().to(options.get("device"), dtype).clone()
    else:
        array = np.asarray(data)
        dtype = chosen_type("tensor", options, _natural_type(array))
        result = exchange.from_numpy(_converted(array, dtype))
        with tracing.suspended():
            result = exchange.moved(result, chosen_device("tensor", options))
        if tracing.is_tracing():  # Each replay must start from these values.
            result = result.clone()
    return result.requires_grad_(options.get("requires_grad", False))


def _natural_type(array: NDArray[Any]) -> DType:
    kinds = {"f": dtypes.float32, "i": dtypes.int64, "u": dtypes.int64}
    found = dtypes.BY_NAME.get(array.dtype.name) or kinds.get(array.dtype.kind)
    if found is None:
        raise TypeError(f"tensor: expected numbers, but got data of type {array.dtype}")
    return found


def _converted(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype.kind is dtypes.Kind.INTEGER and array.size:
        limits = np.iinfo(dtype.numpy)
        if not limits.min - 1 < array.min().item() <= array.max().item() < limits.max + 1:
            raise OverflowError(f"tensor: {array.min()} to {array.max()} does not fit in {dtype}")
    return array.astype(dtype.numpy)


def arange(
    start: float, end: float | None = None, step: float = 1, **options: Unpack[Options]
) -> Tensor:
    if step == 0:
        raise ValueError("arange: the step cannot be zero")
    first, limit = (0, start) if end is None else (start, end)
    return tensor(np.arange(first, limit, step), **options)


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    return tensor(np.linspace(start, end, steps), **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    return tensor(np.eye(n, m), **options)
