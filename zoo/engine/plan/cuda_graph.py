"""A plan on a GPU: one CUDA graph."""

from collections.abc import Sequence, Set
from itertools import pairwise
from typing import Any

from zoo.engine.cuda import runtime
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer
from zoo.engine.plan.arena import Lifetime
from zoo.engine.plan.executable import Executable, Step
from zoo.engine.plan.precedence import Footprint, Span, awaited_steps

# A step that reuses memory must wait for its last user. So small buffers are not reused for this
# many steps, which lets weight gradients, updates and casts run beside the chain of layers.
_REST = 12
_SMALL_BYTES = 32 << 20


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
        with self._arena.turn:
            arena = self._arena.reserve(self.arena_bytes)
            for position, buffer in self._incoming:
                cuda.copy(arena + self._spots[buffer][1], addresses[position], buffer.nbytes)
            if seconds is not None:
                stamps = [cuda.Timestamp()]
                for step in self._steps:
                    self._enqueue(step, arena)
                    stamps.append(cuda.Timestamp())
                seconds += [end.seconds_since(start) for start, end in pairwise(stamps)]
            elif self._graph is None:
                # The libraries set themselves up in their first calls, which a capture may forbid.
                for step in self._steps:
                    self._enqueue(step, arena)
                self._capture(arena)
            else:
                # An arena may grow on one rank alone, and NCCL needs all ranks in a graph or none.
                if self._captured_at != arena:
                    self._capture(arena)
                self._graph.launch()
            for position, buffer in self._outgoing:
                cuda.copy(addresses[position], arena + self._spots[buffer][1], buffer.nbytes)

    def _capture(self, arena: int) -> None:
        awaited = awaited_steps(self._footprint(step, arena) for step in self._steps)
        self._graph = runtime.capture(awaited, lambda i: self._enqueue(self._steps[i], arena))
        self._captured_at = arena

    def _reserved(self, lifetime: Lifetime) -> Lifetime:
        is_small = lifetime.nbytes <= _SMALL_BYTES
        return lifetime._replace(last=lifetime.last + _REST) if is_small else lifetime

    def _footprint(self, step: Step, arena: int) -> Footprint:
        node, outputs = step.node, step.node.outputs()
        reductions = [sink.view for sink in node.sinks if sink.kind != "store"]
        reads: list[Span] = []
        writes: list[Span] = []
        for view, start in zip(step.views, step.addresses([arena, *self._fixed]), strict=True):
            # The view of `moments` shows the means, and leaves out the variances after them.
            size = view.buffer.nbytes - view.byte_offset if view in reductions else view.byte_extent
            # An action may go on using its tensors until the next one that names them.
            (writes if node.action or view in outputs else reads).append((start, start + size))
        if node.action:
            return Footprint(reads, writes, "actions")
        workspace = arena + step.workspace
        writes.append((workspace, workspace + step.kernel.workspace_bytes))
        # A kernel may keep counters, and cuDNN's recurrent calls use streams of its handle's.
        return Footprint(reads, writes, "cuDNN" if "recurrent" in node.kernel else step.kernel)

    def _enqueue(self, step: Step, arena: int) -> None:
        blocks = [arena, *self._fixed]
        if step.node.action:
            step.act(blocks)
        else:
            step.kernel.enqueue(step.addresses(blocks), arena + step.workspace)
