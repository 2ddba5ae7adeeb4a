"""Choosing among cuDNN's engines for a convolution by timing them."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.engine.cuda import runtime
from zoo.engine.cuda.errors import CudaError
from zoo.engine.layout import Shape

if TYPE_CHECKING:
    from zoo.engine._cuda import Kernel

_MOST_OFFERS = 24  # Of those that cuDNN's heuristics make. Many are not repeatable.
_MOST_TRIALS = 8
_RUNS = 4
_SMALL_WORKSPACE = 8 << 20
_CLEAR_GAIN = 0.97  # A later engine must beat the timer's noise.


def tuned(name: str, settings: Mapping[str, Shape], folder: Path) -> "Kernel":
    """The quickest engine. Engines round differently, so the first choice made is kept for good."""
    cuda = runtime.module()
    gpu = runtime.properties(runtime.start()).name
    problem = repr((gpu, cuda.versions()["cuDNN"], name, sorted(settings.items())))
    record = folder / hashlib.sha256(problem.encode()).hexdigest()[:32]
    try:
        choice = int(record.readlink().name)
    except (OSError, ValueError):
        choice = _quickest(name, settings)
        with suppress(OSError):  # A link is made whole or not at all, and never replaces another.
            folder.mkdir(parents=True, exist_ok=True)
            record.symlink_to(str(choice))
        with suppress(OSError, ValueError):
            choice = int(record.readlink().name)
    kernel: Kernel = cuda.prepare(name, (), {**settings, "offer": (choice,)})
    return kernel


def _quickest(name: str, settings: Mapping[str, Shape]) -> int:
    """The place of an engine among the offers, or -1 for the usual choice."""
    (_, channels, *_), (_, outputs, *_) = settings["input_shape"], settings["output_shape"]
    filters = (outputs, channels // settings["groups"][0], *settings["window"])
    most = max(map(math.prod, (settings["input_shape"], settings["output_shape"], filters)))
    best, least = -1, math.inf
    with suppress(MemoryError):
        tensors = [runtime.module().Storage(4 * most) for _ in range(3)]
        for offer, kernel in _trials(name, settings):
            if kernel.workspace_bytes <= max(4 * most, _SMALL_WORKSPACE):
                seconds = _seconds(kernel, [tensor.address for tensor in tensors])
                if seconds < _CLEAR_GAIN * least:
                    best, least = offer, seconds
    return best


def _trials(name: str, settings: Mapping[str, Shape]) -> Iterator[tuple[int, "Kernel"]]:
    found = 0
    for offer in range(_MOST_OFFERS):
        try:
            kernel = runtime.module().prepare(name, (), {**settings, "offer": (offer,)})
        except CudaError:
            continue
        yield offer, kernel
        if (found := found + 1) == _MOST_TRIALS:
            return


def _seconds(kernel: "Kernel", addresses: list[int]) -> float:
    """Timed in a graph, since a small convolution is quicker than the call that starts it."""
    cuda = runtime.module()
    workspace = cuda.Storage(kernel.workspace_bytes)
    kernel.enqueue(addresses, workspace.address)
    in_turn = [[run - 1] if run else [] for run in range(_RUNS)]
    graph = runtime.capture(in_turn, lambda _: kernel.enqueue(addresses, workspace.address))
    stamps = []
    for _ in range(3):
        graph.launch()
        stamps.append(cuda.Timestamp())
    return float(min(stamps[i + 1].seconds_since(stamps[i]) for i in (0, 1))) / _RUNS
