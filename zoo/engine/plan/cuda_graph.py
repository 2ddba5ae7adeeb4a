"""A plan on a GPU: one CUDA graph."""

import gc
from collections.abc import Callable, Sequence, Set
from itertools import pairwise
from typing import Any

from zoo.engine.cuda import runtime
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer
from zoo.engine.plan.arena import Lifetime
from zoo.engine.plan.executable import Executable


class CudaGraph(Executable):
    """A graph's addresses are fixed, so arguments and results are copied through the arena."""

    device = "cuda"

    def __init__(self, nodes: Sequence[Node], bound: Sequence[Buffer], given: Set[Buffer]) -> None:
        """Of the `bound` buffers, those `given` hold values before a replay."""
        read = {view.buffer for node in nodes for view in node.inputs()}
        written = {view.buffer for node in nodes for view in node.outputs()}
        moving = [(i, buffer) for i, buffer in enumerate(bound) if buffer.storage is None]
        # Even one that is only written comes in: it may have parts that the plan leaves alone.
        self._incoming = [(i, b) for i, b in moving if b in given and (b in read or b in written)]
        self._outgoing = [(i, b) for i, b in moving if b in written]
        held = {b: Lifetime(b.nbytes, len(nodes), len(nodes)) for _, b in self._outgoing}
        for _, buffer in self._incoming:
            held[buffer] = Lifetime(buffer.nbytes, -1, len(nodes) if buffer in held else -1)
        fixed = [buffer for buffer in bound if buffer.storage]
        self._fixed = [buffer.address for buffer in fixed]
        super().__init__(nodes, fixed, held)
        self._graph: Any = None
        self._captured_at: int | None = None

    def run(self, addresses: list[int], seconds: list[float] | None = None) -> None:
        cuda = runtime.module()
        with self._arena.borrowed(self.arena_bytes) as arena:
            for position, buffer in self._incoming:
                cuda.copy(arena + self._spots[buffer][1], addresses[position], buffer.nbytes)
            if seconds is not None:
                stamps = [cuda.Timestamp()]
                self._enqueue(arena, lambda: stamps.append(cuda.Timestamp()))
                seconds += [end.seconds_since(start) for start, end in pairwise(stamps)]
            elif self._graph is None:
                # The libraries set themselves up in their first calls, which a capture may forbid.
                self._enqueue(arena)
                self._capture(arena)
            else:
                # An arena may grow on one rank alone, and NCCL needs all ranks in a graph or none.
                if self._captured_at != arena:
                    self._capture(arena)
                self._graph.launch()
            for position, buffer in self._outgoing:
                cuda.copy(addresses[position], arena + self._spots[buffer][1], buffer.nbytes)

    def _capture(self, arena: int) -> None:
        # Releasing a cuDNN plan may wait for the whole device, which would end the capture.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            self._graph = runtime.module().Graph(lambda: self._enqueue(arena))
            self._captured_at = arena
        finally:
            if was_collecting:
                gc.enable()

    def _enqueue(self, arena: int, after_each: Callable[[], None] = lambda: None) -> None:
        blocks = [arena, *self._fixed]
        for step in self._steps:
            if step.node.action:
                step.act(blocks)
            else:
                step.kernel.enqueue(step.addresses(blocks), arena + step.workspace)
            after_each()
