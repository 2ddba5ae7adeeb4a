"""The two devices, and the few things that the rest of the engine must ask of one."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, Protocol

from zoo.engine import _core, cpu, cuda, dtypes, host_memory
from zoo.engine.cuda import runtime, tuning
from zoo.engine.dtypes import DType
from zoo.engine.layout import Shape

Device = Literal["cpu", "cuda"]
# The device, and all else that a prepared kernel depends on besides its own description.
Configuration = tuple[Device, str, int]


class Storage(Protocol):
    @property
    def address(self) -> int: ...
    @property
    def nbytes(self) -> int: ...


class Kernel(Protocol):
    workspace_bytes: int
    kept_bytes: int
    algorithm: str
    executed_flops: float

    def run(self, addresses: list[int]) -> None: ...


def kind_of(op: str, name: object) -> Device:
    if name == "cpu":
        return "cpu"
    if not (isinstance(name, str) and re.fullmatch(r"cuda(:[0-9]{1,4})?", name)):
        raise ValueError(f"{op}: the device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    return "cuda"


def resolve(op: str, name: str | None, default: Device = "cpu") -> Device:
    """The device that a user's `name` means, ready for use."""
    if name is None:
        return default
    if kind_of(op, name) == "cpu":
        return "cpu"
    runtime.start(int(name[5:]) if name[5:] else None)
    return "cuda"


def device(name: str) -> str:
    """A checked name. Devices are plain strings."""
    kind_of("device", name)
    return name


def allocate_storage(nbytes: int, device: Device) -> Storage:
    try:
        if nbytes >= host_memory.WORTH_ASKING and device == "cpu":
            host_memory.check(nbytes)
        kind = _core.Storage if device == "cpu" else runtime.module().Storage
        return kind(nbytes if nbytes < 2**62 else 2**62)
    except MemoryError as error:
        if device == "cuda":
            raise runtime.out_of_memory(nbytes) from None
        reason = f": {error}" if str(error) else ""
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes{reason}. Try a smaller batch."
        ) from None


def configuration(device: Device) -> Configuration:
    if device == "cpu":
        return cpu.configuration
    return device, cuda.tuning_folder(), cuda.is_tf32_allowed()


@lru_cache(maxsize=4096)
def prepare(
    configuration: Configuration,
    name: str,
    programs: Sequence[object],
    settings: tuple[tuple[str, Shape], ...],
) -> Kernel:
    """A kernel for these shapes. On a GPU this is also the cache of cuDNN's plans."""
    named: Mapping[str, Shape] = dict(settings)
    if configuration[0] == "cpu":
        return _core.prepare(configuration[1], name, programs, named)
    _, folder, tf32 = configuration
    named = {**named, "tf32": (tf32,)}
    if folder and name.startswith("conv2d"):
        return tuning.tuned(name, named, Path(folder))
    kernel: Kernel = runtime.module().prepare(name, programs, named)
    return kernel


def weight_type(device: Device, precision: DType) -> DType:
    """The type in which a kernel that multiplies in `precision` takes its weights."""
    return dtypes.float32 if device == "cpu" else gpu_type(precision)


def gpu_type(precision: DType) -> DType:
    """The type that stands in for `precision`: before Ampere, cuDNN has no bfloat16 engine."""
    is_missing = precision is dtypes.bfloat16 and not cuda.has_bfloat16()
    return dtypes.float32 if is_missing else precision
