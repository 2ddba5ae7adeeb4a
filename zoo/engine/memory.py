"""Buffers, and views of them: all that a kernel knows of a tensor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from zoo.engine import _core, layout
from zoo.engine.devices import Device, Storage, allocate_storage
from zoo.engine.dtypes import DType
from zoo.engine.layout import Shape

_new_tuple = tuple.__new__  # Twice as quick as a named tuple's own constructor.


class Buffer:
    """A block of memory or, while tracing, the promise of one."""

    __slots__ = ("address", "device", "is_writable", "nbytes", "storage", "trace", "version")

    def __init__(
        self,
        nbytes: int,
        device: Device,
        storage: Storage | None = None,
        trace: object = None,
        writable: bool = True,
    ) -> None:
        self.nbytes = nbytes
        self.device = device
        self.storage = storage
        self.address = storage.address if storage else 0
        self.trace = trace  # The trace that made the promise.
        self.is_writable = writable
        self.version = 0  # Counts the changes made in place.

    @staticmethod
    def allocate(nbytes: int, device: Device) -> "Buffer":
        return Buffer(nbytes, device, allocate_storage(nbytes, device))

    def check_real(self, op: str) -> Storage:
        if self.storage is None:
            raise RuntimeError(
                f"{op}: this tensor was made while tracing a compiled function, so it has no "
                "value. Return it from the function, or copy_ it into a tensor made outside."
            )
        return self.storage

    def mark_changed(self, op: str) -> None:
        if not self.is_writable:
            raise ValueError(
                f"{op}: the tensor is read-only: it shares a read-only array, or comes from a "
                "view() that had to copy. Change the original, or a clone."
            )
        self.version += 1


class View(NamedTuple):
    buffer: Buffer
    offset: int  # In elements, as the strides are.
    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def device(self) -> Device:
        return self.buffer.device

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_offset(self) -> int:
        return self.offset * self.dtype.itemsize

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset * self.dtype.itemsize

    @property
    def byte_extent(self) -> int:
        return layout.extent(self.shape, self.strides) * self.dtype.itemsize

    @property
    def order(self) -> Shape:
        return layout.memory_order(self.shape, self.strides)

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return layout.is_dense(self.shape, self.strides, order)

    def restrided(self, shape: Shape, strides: Shape, skip: int = 0) -> "View":
        return _new_tuple(View, (self.buffer, self.offset + skip, shape, strides, self.dtype))

    def placed(self, buffer: Buffer, skip: int = 0) -> "View":
        """The same view of another buffer, `skip` elements further on."""
        _, offset, shape, strides, dtype = self
        return _new_tuple(View, (buffer, offset + skip, shape, strides, dtype))

    def moved_to(self, address: int) -> "View":
        """The same form over memory at `address`, which the caller keeps alive."""
        storage = _core.borrow(address, self.byte_extent, None)
        return self._replace(buffer=Buffer(self.byte_extent, self.device, storage), offset=0)

    def permuted(self, dims: Sequence[int]) -> "View":
        shape, strides = self.shape, self.strides
        return self.restrided(tuple([shape[d] for d in dims]), tuple([strides[d] for d in dims]))

    def expanded(self, shape: Shape) -> "View":
        """The view broadcast to `shape`, which the caller has checked."""
        if shape == self.shape:
            return self
        kept = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, (0,) * (len(shape) - len(kept)) + tuple(kept))

    def may_overlap(self, other: "View") -> bool:
        if self.buffer is not other.buffer and not (self.buffer.address and other.buffer.address):
            return False
        return -self.byte_extent < self.address - other.address < other.byte_extent
