"""Launching kernels: at once, or into the trace that is being recorded."""

import math
from collections.abc import Sequence
from functools import lru_cache

from zoo.engine import _core, layout, modes
from zoo.engine.dtypes import DType
from zoo.engine.graph import RESULT, Expr, Loop, Node, Sink, Source
from zoo.engine.layout import Shape
from zoo.engine.lowering import lower
from zoo.engine.memory import Buffer, View

MAX_ELEMENTS = 2**48


def allocate(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
    """Dense, uninitialised memory whose dimensions nest in `order`."""
    count, strides = _dense(shape, None if order is None else tuple(order))
    nbytes = count * dtype.itemsize
    trace = modes.current.trace
    buffer = Buffer(nbytes, None, trace) if trace else Buffer.allocate(nbytes)
    return View(buffer, 0, shape, strides, dtype)


@lru_cache(maxsize=4096)
def _dense(shape: Shape, order: Shape | None) -> tuple[int, Shape]:
    check_size("allocate", shape)
    return math.prod(shape), layout.dense_strides(shape, order)


def check_size(op: str, shape: Shape) -> None:
    """Keep every offset that a kernel can compute far from overflowing."""
    if math.prod([size or 1 for size in shape]) > MAX_ELEMENTS:
        raise MemoryError(f"{op}: shape {shape} has more than 2**48 elements")


def check_device(op: str, device: str | None) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f"{op}: the only device is 'cpu', not {device!r}")


def submit(node: Node) -> None:
    state = modes.current
    if state.trace:
        for view in node.inputs() + node.outputs():
            if view.buffer.trace is not state.trace:
                view.buffer.check_real(node.kernel)
        node.layer, node.phase = state.layer, state.phase
        state.trace.nodes.append(node)
        return
    run(node.kernel, *lower(node))


def run(op: str, kernel: _core.Kernel, views: Sequence[View]) -> None:
    addresses = []
    for buffer, offset, _, _, dtype in views:
        if buffer.storage is None:
            buffer.check_real(op)
        addresses.append(buffer.address + offset * dtype.itemsize)
    kernel.run(addresses)


def looped(view: View, order: Sequence[int] | None = None) -> View:
    """The view as a loop sees it: dimensions in `order`, without those of size 1."""
    dims = range(len(view.shape)) if order is None else order
    return view.permuted([dim for dim in dims if view.shape[dim] != 1])


def launch(
    kernel: str,
    *,
    inputs: Sequence[View] = (),
    output: View | None = None,
    reads: tuple[View, ...] = (),
    writes: tuple[View, ...] = (),
    flops: int = 0,
    **settings: int | Sequence[int],
) -> None:
    """Run a kernel on tensors that are not empty.

    `inputs` and `output` pass through stages, so they may have any type and strides; their last
    dimension is the kernel's columns. `reads` and `writes` must be as the kernel expects them.
    """
    node = Node(kernel, reads=reads, writes=writes, flops=flops)
    node.settings = tuple(
        (name, (int(value),) if isinstance(value, int) else tuple(value))
        for name, value in settings.items()
    )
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
