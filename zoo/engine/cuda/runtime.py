"""Loading the CUDA module, and starting the one GPU that a process uses."""

import ctypes
import importlib
import os
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

from zoo.engine.cuda.errors import CudaError, OutOfMemoryError

if TYPE_CHECKING:
    from zoo.engine import _cuda

OLDEST_CAPABILITY = (7, 5)
_OLDEST_DRIVER = 13000  # As CUDA numbers its versions: 1000 * major + 10 * minor.

_starting = threading.Lock()
_index: int | None = None


def is_emulated() -> bool:
    """Whether the tests' stand-in for a GPU was asked for."""
    return os.environ.get("ZOO_CUDA") == "emulated"


@cache
def library() -> Any:
    """The extension module. It loads without a driver."""
    name = "zoo.engine._cuda_emulated" if is_emulated() else "zoo.engine._cuda"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise CudaError(
            "this build of zoo has no CUDA module. Run `make cuda` in its source folder."
        ) from None
    except ImportError as error:
        raise CudaError(
            f"the CUDA module cannot load NVIDIA's libraries ({error}). "
            "Run `make cuda` in zoo's source folder, which installs them."
        ) from None


def has_driver() -> bool:
    """Much quicker to find out than loading the module, and with it all of NVIDIA's libraries."""
    try:
        return is_emulated() or bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def count_devices() -> int:
    """The number of GPUs. If there is none to use, the error says why."""
    driver = library().driver_version()
    if driver == 0:
        raise CudaError("no NVIDIA driver was found. Install version 580 or newer.")
    if driver < _OLDEST_DRIVER:
        raise CudaError(
            f"the NVIDIA driver is too old: it supports CUDA {dotted(driver)}, and zoo needs "
            f"{dotted(_OLDEST_DRIVER)}. Install version 580 or newer."
        )
    count: int = library().device_count()
    if count == 0:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = "`nvidia-smi`" if visible is None else f"CUDA_VISIBLE_DEVICES ({visible!r})"
        raise CudaError(f"the NVIDIA driver shows no GPU. Check {remedy}.")
    return count


@cache
def properties(index: int) -> "_cuda.Properties":
    if not 0 <= index < (count := count_devices()):
        raise CudaError(f"there is no GPU {index}. Choose a number from 0 to {count - 1}.")
    found: _cuda.Properties = library().properties(index)
    return found


def start(index: int | None = None) -> int:
    """Make a GPU the process's own, by default the first, and return its number."""
    global _index
    with _starting:
        if _index is None:
            device = properties(index or 0)
            if (device.major, device.minor) < OLDEST_CAPABILITY:
                raise CudaError(
                    f"{device.name} has compute capability {device.major}.{device.minor}, and "
                    "CUDA 13 needs 7.5. Use a newer GPU, or the CPU."
                )
            library().start(index or 0)
            _index = index or 0
    if index not in (None, _index):
        properties(index)
        raise CudaError(
            f"this process already uses GPU {_index}, so it cannot use GPU {index}. "
            "Start one process for each GPU."
        )
    return _index


def started_index() -> int | None:
    return _index


def module() -> Any:
    """The extension module, with a GPU started."""
    if _index is None:
        start()
    return library()


def out_of_memory(needed: int) -> OutOfMemoryError:
    return OutOfMemoryError(needed, module().memory().free)
