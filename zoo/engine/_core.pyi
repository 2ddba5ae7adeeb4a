from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from zoo.engine.memory import Buffer, View
from zoo.engine.tensors import Tensor

MAX_PROGRAM_LENGTH: int

class Storage:
    def __init__(self, nbytes: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    @property
    def address(self) -> int: ...
    @property
    def nbytes(self) -> int: ...

class Kernel:
    workspace_bytes: int
    kept_bytes: int
    algorithm: str
    executed_flops: float
    def run(self, addresses: list[int]) -> None: ...

class Plan:
    def append(
        self, kernel: Kernel, arguments: list[tuple[int, int]], workspace: tuple[int, int]
    ) -> None: ...
    def run_abreast(self, count: int) -> None: ...
    def run(self, addresses: list[int]) -> None: ...
    def run_in_pieces(
        self, addresses: list[int]
    ) -> tuple[list[float], list[list[list[float]]]]: ...
    def run_timed(self, addresses: list[int]) -> list[float]: ...

class Launch:
    def __init__(
        self,
        plan: Plan | None,
        scratch_bytes: int,
        given_count: int,
        fresh: list[tuple[Buffer, int]],
        constants: list[int],
        results: list[tuple[int, Tensor | None]],
        allocate: Callable[[int], object],
    ) -> None:
        """The plan's blocks are scratch memory, the given tensors, new buffers, and constants.

        A new buffer is a copy of its model, with that many bytes. A result is a copy of its model,
        moved into the given or new block that its number says.
        """

    def run(self, given: list[Tensor]) -> list[Tensor | None]: ...

def set_classes(tensor: type[Tensor], view: type[View], buffer: type[Buffer]) -> None:
    """Name the classes that `describe` and `Launch` work on."""

def describe(*values: object) -> tuple[Hashable, list[Tensor], list[int]]:
    """A key for nested values, the distinct tensors in them, and their addresses.

    Keys are equal if only the tensors' contents and places differ. Raises TypeError, with a name
    for it, at a value that cannot be hashed.
    """

def borrow(address: int, nbytes: int, owner: object) -> Storage: ...
def prepare(
    isa: str, name: str, stages: Sequence[object], settings: Mapping[str, Sequence[int]]
) -> Kernel: ...
def available_isas() -> list[str]: ...
def has_bfloat16(isa: str) -> bool: ...
def measure_peak(isa: str, bfloat16: bool) -> float: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...
def to_dlpack(
    storage: Storage,
    byte_offset: int,
    shape: Sequence[int],
    strides: Sequence[int],
    code: int,
    bits: int,
) -> Any: ...
def from_dlpack(capsule: object) -> tuple[Storage, list[int], list[int] | None, int, int]: ...
