"""NVIDIA GPUs. A process uses one, and its work goes through one stream, in order."""

import os
from typing import TYPE_CHECKING

from zoo.engine.cuda import runtime as runtime
from zoo.engine.cuda.errors import CudaError as CudaError
from zoo.engine.cuda.errors import OutOfMemoryError as OutOfMemoryError

if TYPE_CHECKING:
    from zoo.engine import _cuda

_tf32 = False
_tuning = ""


def device_count() -> int:
    if not runtime.has_driver():
        return 0
    try:
        return runtime.count_devices()
    except CudaError:
        return 0


def is_available() -> bool:
    return device_count() > 0 and get_device_capability() >= runtime.OLDEST_CAPABILITY


def set_device(device: int) -> None:
    """Choose the process's GPU, before any other use of one."""
    runtime.start(device)


def current_device() -> int:
    return runtime.started_index() or 0


def get_device_properties(device: int | None = None) -> "_cuda.Properties":
    return runtime.properties(current_device() if device is None else device)


def get_device_name(device: int | None = None) -> str:
    return get_device_properties(device).name


def get_device_capability(device: int | None = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def has_bfloat16() -> bool:
    """Whether products of bfloat16 values run in hardware."""
    return get_device_capability() >= (8, 0)


def allow_tf32(allowed: bool = True) -> None:
    """Let float32 convolutions and matrix products round their factors to 11 significant bits."""
    global _tf32
    _tf32 = bool(allowed)


def is_tf32_allowed() -> bool:
    return _tf32


def tune_convolutions(folder: "str | os.PathLike[str] | None") -> None:
    """Time cuDNN's engines for each new convolution, and keep the choices in `folder`."""
    global _tuning
    _tuning = os.fspath(folder or "")


def tuning_folder() -> str:
    return _tuning


def synchronize() -> None:
    """Wait for all the work that has been asked for."""
    runtime.module().synchronize()


def mem_get_info() -> tuple[int, int]:
    """The GPU's free and total bytes."""
    memory = runtime.module().memory()
    return memory.free, memory.total


def max_memory_allocated() -> int:
    """The most bytes that tensors, arenas and workspaces have held at once."""
    return int(runtime.module().memory().peak)


def reset_peak_memory_stats() -> None:
    runtime.module().reset_peak()


def versions() -> dict[str, str]:
    """The newest CUDA that the driver supports, and the libraries that are loaded."""
    library = runtime.library()
    driver = library.driver_version()
    return {"driver": runtime.dotted(driver) if driver else "none", **library.versions()}
