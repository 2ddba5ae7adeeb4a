"""Where a plan's temporary buffers live."""

import os
import threading
import weakref
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from zoo.engine.devices import Device, Storage, allocate_storage

# A cache line, and what cuBLASLt asks of a workspace.
ALIGNMENT = {"cpu": 64, "cuda": 256}
# Smaller buffers each get a place of their own: they are many, and sharing would save little.
WORTH_SHARING = 16 << 10


class Lifetime(NamedTuple):
    nbytes: int
    first: int
    last: int


def lay_out(lifetimes: Sequence[Lifetime], alignment: int = 64) -> tuple[list[int], int]:
    """Offsets at which no two buffers that are alive together overlap, and the bytes they span.

    The largest go first, each into the lowest gap that fits.
    """
    offsets = [0] * len(lifetimes)
    placed: list[tuple[int, int, int, int]] = []
    total = 0
    for index in sorted(range(len(lifetimes)), key=lambda i: -lifetimes[i].nbytes):
        nbytes, first, last = lifetimes[index]
        size = -(-nbytes // alignment) * alignment
        offset = total
        if nbytes >= WORTH_SHARING:
            offset = 0
            for start, end, _, _ in sorted(p for p in placed if p[2] <= last and first <= p[3]):
                if start - offset >= size:
                    break
                offset = max(offset, end)
            placed.append((offset, offset + size, first, last))
        offsets[index] = offset
        total = max(total, offset + size)
    return offsets, total


class Arena:
    """One block for a device's living plans. It holds nothing between replays: they take turns."""

    _shared: ClassVar["weakref.WeakValueDictionary[Device, Arena]"] = weakref.WeakValueDictionary()
    turn: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, device: Device) -> None:
        self._device = device
        self._storage: Storage | None = None

    @classmethod
    def shared(cls, device: Device) -> "Arena":
        return cls._shared.setdefault(device, cls(device))

    def reserve(self, nbytes: int) -> int:
        """The address of at least `nbytes`. It is valid while the caller holds the `turn`."""
        if self._storage is None or self._storage.nbytes < nbytes:
            self._storage = None  # Never hold both blocks.
            self._storage = allocate_storage(nbytes, self._device)
        return self._storage.address


# The thread that held the turn does not exist in a child.
os.register_at_fork(after_in_child=lambda: setattr(Arena, "turn", threading.Lock()))
