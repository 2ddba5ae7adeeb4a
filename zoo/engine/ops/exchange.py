"""Values that cross a border: to the other device, to NumPy, or through DLPack."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from zoo.engine import _core, autograd, dispatch, dtypes, layout, tensors, tracing
from zoo.engine.cuda import runtime
from zoo.engine.devices import Device
from zoo.engine.layout import Shape
from zoo.engine.memory import Buffer, View

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

_DLPACK_CODES = {
    "int32": 0,
    "int64": 0,
    "uint8": 1,
    "float32": 2,
    "float16": 2,
    "bfloat16": 4,
    "bool": 6,
}


def from_numpy(array: NDArray[Any]) -> Tensor:
    """A tensor that shares the array's memory."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, but got {type(array).__name__}")
    if (dtype := dtypes.of_numpy(array.dtype)) is None:
        raise TypeError(
            f"from_numpy: there is no tensor type for {array.dtype}. Convert the array with "
            f".astype() to one of: {', '.join(dtypes.BY_NAME)}."
        )
    strides, nbytes = _element_strides(array.shape, array.strides, dtype.itemsize)
    if strides is None or not array.flags.aligned:
        raise ValueError("from_numpy: the array is reversed or unaligned. Pass array.copy().")
    storage = _core.borrow(array.__array_interface__["data"][0], nbytes, array)
    buffer = Buffer(nbytes, "cpu", storage, writable=array.flags.writeable)
    return tensors.Tensor.of(View(buffer, 0, array.shape, strides, dtype))


@lru_cache(maxsize=1024)
def _element_strides(shape: Shape, steps: Shape, itemsize: int) -> tuple[Shape | None, int]:
    """An array's strides in elements, if it has such, and the bytes that it spans."""
    taken = [step for size, step in zip(shape, steps, strict=True) if size > 1]
    if any(step < 0 or step % itemsize for step in taken):
        return None, 0
    strides = tuple(max(step, 0) // itemsize for step in steps)
    return strides, layout.extent(shape, strides) * itemsize


def moved(input: Tensor, device: Device) -> Tensor:
    """The tensor on `device`, copied only if need be."""
    origin = input.device
    if origin == device:
        return input
    if tracing.is_tracing():
        raise RuntimeError(
            "to: a tensor cannot change device inside a compiled function. Move it before the "
            "call, or make it with device=."
        )
    source = (input if input._view.is_dense(input._view.order) else input.detach().clone())._view
    address = source.buffer.check_real("to").address + source.byte_offset
    nbytes = source.size * source.dtype.itemsize
    if device == "cpu":
        buffer = dispatch.allocate((source.size,), source.dtype, device).buffer
        runtime.module().download(buffer.address, address, nbytes)
    else:
        try:
            buffer = Buffer(nbytes, device, runtime.module().upload(address, nbytes))
        except MemoryError:
            raise runtime.out_of_memory(nbytes) from None
    result = tensors.Tensor.of(source._replace(buffer=buffer, offset=0))
    return autograd.record("to", result, [input], lambda grad, _: [moved(grad, origin)])


def host_array(op: str, input: Tensor) -> NDArray[Any]:
    """The tensor's values, for `op` to read. A tensor on the CPU shares its memory."""
    _check_not_tracing(op)
    input = moved(input, "cpu")
    view = input._view
    array: NDArray[Any] = np.ndarray(
        view.shape,
        view.dtype.numpy,
        cast(Any, _host_storage(op, input)),  # Before Python 3.12 no type says "a buffer".
        view.byte_offset if view.size else 0,
        [stride * view.dtype.itemsize for stride in view.strides],
    )
    array.flags.writeable = view.buffer.is_writable
    return array


def _check_not_tracing(op: str) -> None:
    if tracing.is_tracing():
        raise RuntimeError(
            f"{op}: a tensor's value cannot be read on the host while tracing, because a replay "
            "would not read it again. Return the tensor from the compiled function, or run eagerly."
        )


def _host_storage(op: str, input: Tensor) -> _core.Storage:
    _check_not_tracing(op)
    if input.device != "cpu":
        raise TypeError(f"{op}: the tensor is on the GPU. Call .cpu() first.")
    return cast(_core.Storage, input._view.buffer.check_real(op))


def numpy(input: Tensor) -> NDArray[Any]:
    """An array that shares the tensor's memory."""
    _host_storage("numpy", input)
    return host_array("numpy", input)


def item(input: Tensor) -> Any:
    if input.numel() != 1:
        raise ValueError(f"item: a tensor of shape {input.shape} is not one number")
    return host_array("item", input).item()


def to_index(input: Tensor) -> int:
    if input.is_floating_point() or input.numel() != 1:
        raise TypeError(f"index: {input.dtype} of shape {input.shape} is not one whole number")
    return int(item(input))


def tolist(input: Tensor) -> Any:
    return host_array("tolist", input).tolist()


def dlpack_device(input: Tensor) -> tuple[int, int]:
    return (1, 0) if input.device == "cpu" else (2, runtime.start())


def to_dlpack(input: Tensor, *, copy: bool | None = None, **negotiation: object) -> Any:
    # This version of the protocol cannot mark memory as read-only.
    input = input.clone() if copy or not input._view.buffer.is_writable else input
    view = input._view
    code, bits = _DLPACK_CODES[view.dtype.name], view.dtype.itemsize * 8
    storage = _host_storage("__dlpack__", input)
    return _core.to_dlpack(storage, view.byte_offset, view.shape, view.strides, code, bits)


def from_dlpack(source: Any) -> Tensor:
    """A tensor that shares memory with any object that speaks DLPack."""
    if isinstance(source, np.ndarray):  # Its capsule could not say that it is read-only.
        return from_numpy(source)
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(source).__name__} has no __dlpack__ method")
    storage, sizes, steps, code, bits = _core.from_dlpack(source.__dlpack__())
    known = {(_DLPACK_CODES[name], t.itemsize * 8): t for name, t in dtypes.BY_NAME.items()}
    if (code, bits) not in known:
        raise TypeError(f"from_dlpack: the type must be one of: {', '.join(dtypes.BY_NAME)}")
    shape, dtype = tuple(sizes), known[code, bits]
    strides = layout.dense_strides(shape) if steps is None else tuple(steps)
    if min(strides, default=0) < 0 or storage.address % dtype.itemsize:
        raise ValueError("from_dlpack: the tensor is reversed or unaligned. Pass a copy.")
    return tensors.Tensor.of(View(Buffer(storage.nbytes, "cpu", storage), 0, shape, strides, dtype))
