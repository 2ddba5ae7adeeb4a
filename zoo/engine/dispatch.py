"""Launching kernels: at once, or into the trace that is being recorded."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from zoo.engine import devices, dtypes, layout, modes
from zoo.engine.devices import Device, Kernel
from zoo.engine.dtypes import DType
from zoo.engine.graph import RESULT, Expr, Loop, Node, Sink, Source
from zoo.engine.layout import Shape
from zoo.engine.lowering import lower
from zoo.engine.memory import Buffer, View

MAX_ELEMENTS = 2**48
_LIBRARY_ALIGNMENT = 16  # As csrc/cuda/runtime.h promises cuDNN and cuBLASLt.

# Held by an eager op while it advances state that all threads share: two must not make one draw.
turn = threading.Lock()
os.register_at_fork(before=turn.acquire, after_in_parent=turn.release, after_in_child=turn.release)


def allocate(
    shape: Shape, dtype: DType, device: Device, order: Sequence[int] | None = None
) -> View:
    """Dense, uninitialised memory whose dimensions nest in `order`."""
    count, strides = _dense(shape, None if order is None else tuple(order))
    nbytes = count * dtype.itemsize
    trace = modes.current.trace
    buffer = Buffer(nbytes, device, None, trace) if trace else Buffer.allocate(nbytes, device)
    return View(buffer, 0, shape, strides, dtype)


@lru_cache(maxsize=4096)
def _dense(shape: Shape, order: Shape | None) -> tuple[int, Shape]:
    check_size("allocate", shape)
    return math.prod(shape), layout.dense_strides(shape, order)


def check_size(op: str, shape: Shape) -> None:
    """Keep every offset that a kernel can compute far from overflowing."""
    if math.prod([size or 1 for size in shape]) > MAX_ELEMENTS:
        raise MemoryError(f"{op}: shape {shape} has more than 2**48 elements")


def submit(node: Node) -> None:
    state = modes.current
    views = node.inputs() + node.outputs()
    _check_one_device(node.kernel, views)
    if state.trace:
        for view in views:
            if view.buffer.trace is not state.trace:
                view.buffer.check_real(node.kernel)
        node.layer, node.phase = state.layer, state.phase
        state.trace.nodes.append(node)
    elif node.action:
        for view in views:
            view.buffer.check_real(node.kernel)
        node.action(*node.reads, *node.writes)
    else:
        run(node.kernel, *lower(node))


def run(op: str, kernel: Kernel, views: Sequence[View]) -> None:
    addresses, device = [], views[0].buffer.device
    for buffer, offset, _, _, dtype in views:
        if buffer.storage is None or buffer.device != device:
            buffer.check_real(op)
            _check_one_device(op, views)
        addresses.append(buffer.address + offset * dtype.itemsize)
    try:
        kernel.run(addresses)
    except MemoryError:
        devices.allocate_storage(kernel.workspace_bytes, device)  # It explains the failure.
        raise


def _check_one_device(op: str, views: Sequence[View]) -> None:
    if len({view.buffer.device for view in views}) > 1:
        shapes = {view.buffer.device: view.shape for view in views}
        raise RuntimeError(
            f"{op}: a tensor of shape {shapes['cpu']} is on the CPU, and one of shape "
            f"{shapes['cuda']} is on the GPU. Move one with .to(device)."
        )


def call(
    action: Callable[..., object],
    *,
    reads: tuple[View, ...] = (),
    writes: tuple[View, ...] = (),
    early: bool = False,
    name: str = "call",
) -> None:
    """Have Python call `action(*reads, *writes)` at this point of the work, in each replay too.

    Such calls keep their order. An `early` one moves up to the last kernel that it waits for.
    A replay's views are valid until the last node that mentions their buffer. On a GPU the action
    runs for the first call and for the graph's capture, so it may do nothing but enqueue work.
    """
    if not reads and not writes:
        raise ValueError(f"{name}: a call must read or write a tensor")
    submit(Node(name, reads=reads, writes=writes, action=action, is_early=early))


def looped(view: View, order: Sequence[int] | None = None) -> View:
    """The view as a loop sees it: dimensions in `order`, without those of size 1."""
    return view.restrided(
        *_looped(view.shape, view.strides, None if order is None else tuple(order))
    )


@lru_cache(maxsize=4096)
def _looped(shape: Shape, strides: Shape, order: Sequence[int] | None) -> tuple[Shape, Shape]:
    dims = [dim for dim in (range(len(shape)) if order is None else order) if shape[dim] != 1]
    return tuple([shape[dim] for dim in dims]), tuple([strides[dim] for dim in dims])


def launch(
    kernel: str,
    *,
    inputs: Sequence[View] = (),
    output: View | None = None,
    reads: tuple[View, ...] = (),
    writes: tuple[View, ...] = (),
    precision: DType | None = None,
    flops: int = 0,
    **settings: int | Sequence[int],
) -> None:
    """Run a kernel on tensors that are not empty.

    `inputs` and `output` may have any type and strides; their last dimension is the kernel's
    columns. `reads` and `writes` must be as the kernel expects them. `precision` is the type of
    its factors, by default the output's.

    On the CPU, `inputs` and `output` pass through stages. On a GPU only maps have stages, so they
    are made dense and of the type `precision`: the kernel gets reads, inputs, writes and output.
    """
    node = Node(kernel, reads=reads, writes=writes, flops=flops)
    if precision := precision or (output.dtype if output else None):
        if output and output.device == "cuda":
            precision = devices.gpu_type(precision)
        settings["precision"] = precision.code
    node.settings = _frozen(settings)
    if precision and (output or writes[0]).device == "cuda":
        return _submit_unstaged(node, inputs, output, precision)
    for view in inputs:
        loaded = looped(view)
        node.sources.append(Source(Loop(loaded.shape, view.shape[-1]), Expr("load", view=loaded)))
    if output:
        stored = looped(output)
        node.loop, node.sinks = (
            Loop(stored.shape, output.shape[-1]),
            [Sink("store", stored, RESULT)],
        )
    submit(node)


def kept_bytes(kernel: str, device: Device, **settings: int | Sequence[int]) -> int:
    """The size of what a kernel without stages leaves for its gradient's kernels."""
    return devices.prepare(devices.configuration(device), kernel, (), _frozen(settings)).kept_bytes


def _frozen(settings: Mapping[str, int | Sequence[int]]) -> tuple[tuple[str, Shape], ...]:
    return tuple(
        (name, (int(value),) if isinstance(value, int) else tuple(value))
        for name, value in settings.items()
    )


def _submit_unstaged(
    node: Node, inputs: Sequence[View], output: View | None, precision: DType
) -> None:
    def home(view: View, dtype: DType, order: Shape | None = None) -> View:
        """The view itself, or new memory if NVIDIA's libraries could not take it."""
        is_aligned = view.byte_offset % _LIBRARY_ALIGNMENT == 0
        is_ready = view.dtype is dtype and view.is_dense(order) and is_aligned
        return view if is_ready else allocate(view.shape, dtype, "cuda", order)

    reads = [_copy(home(view, view.dtype, view.order), view) for view in node.reads]
    node.reads = (*reads, *(_copy(home(view, precision), view) for view in inputs))
    if output:
        node.writes += (home(output, precision),)
    submit(node)
    if output:
        _copy(output, node.writes[-1])


def _copy(target: View, source: View) -> View:
    if target is not source:
        stored, loaded = looped(target, target.order), looped(source, target.order)
        sinks = [Sink("store", stored, Expr("load", view=loaded))]
        is_integer = target.dtype.kind is dtypes.Kind.INTEGER
        submit(Node("map", Loop(stored.shape), sinks, is_integer=is_integer))
    return target
