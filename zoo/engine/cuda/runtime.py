"""Loading the CUDA module, and starting the one GPU that a process uses."""

import ctypes
import importlib
import os
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.engine.cuda.errors import CudaError, OutOfMemoryError
from zoo.engine.garbage import uncollected

if TYPE_CHECKING:
    from zoo.engine import _cuda

OLDEST_CAPABILITY = (7, 5)
_OLDEST_DRIVER = 13000  # As CUDA numbers its versions: 1000 * major + 10 * minor.
_LIBRARIES = [f"cu13/lib/lib{name}.so.13" for name in ("cudart", "cublasLt", "nvrtc")]
_LIBRARIES += ["cudnn/lib/libcudnn.so.9", "nccl/lib/libnccl.so.2"]

_starting = threading.Lock()
_index: int | None = None


def is_emulated() -> bool:
    """Whether the tests' stand-in for a GPU was asked for."""
    return os.environ.get("ZOO_CUDA") == "emulated"


@cache
def library() -> Any:
    """The extension module. It loads without a driver."""
    if is_emulated():
        return importlib.import_module("zoo.engine._cuda_emulated")
    if not find_spec("zoo.engine._cuda"):
        raise CudaError(
            "this build of zoo has no CUDA module. Install its cu130 wheel (docs/install.md), "
            "or run `make cuda` in its source folder."
        )
    try:
        _load_wheels()
        return importlib.import_module("zoo.engine._cuda")
    except (ImportError, OSError) as error:
        raise CudaError(
            f"the CUDA module cannot load NVIDIA's libraries ({error}). Install the cu130 wheel "
            "with its dependencies (docs/install.md), or run `make cuda` in zoo's source folder."
        ) from None


def _load_wheels() -> None:
    """Loaded first, they beat the older libraries of the same names that many machines have."""
    folders = importlib.import_module("nvidia").__path__
    for name in _LIBRARIES:
        paths = [Path(folder, name) for folder in folders]
        ctypes.CDLL(str(next(filter(Path.exists, paths), paths[0])))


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


def capture(awaited: list[list[int]], enqueue: Callable[[int], object]) -> "_cuda.Graph":
    """A graph of what `enqueue` does for each step, which waits for the steps `awaited`."""
    # Releasing a cuDNN plan may wait for the whole device, which would end the capture.
    with uncollected():
        graph: _cuda.Graph = module().Graph(awaited, enqueue)
    return graph


def out_of_memory(needed: int) -> OutOfMemoryError:
    return OutOfMemoryError(needed, module().memory().free)
