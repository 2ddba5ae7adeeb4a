"""A fused graph as the core runs it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from zoo.engine import _core
from zoo.engine.graph import Node, Phase
from zoo.engine.lowering import lower
from zoo.engine.memory import Buffer
from zoo.engine.plan.arena import Arena, Lifetime, lay_out


@dataclass(frozen=True)
class KernelTime:
    """One kernel of a plan. Work that was fused into it counts under its layer and phase."""

    kernel: str
    layer: object
    phase: Phase
    seconds: float
    flops: float  # As a direct algorithm counts them.
    executed_flops: float
    bytes: int


class Executable:
    def __init__(self, nodes: Sequence[Node], bound: Sequence[Buffer]) -> None:
        """Prepare `nodes`. Each replay gives addresses for `bound`; the rest go in the arena."""
        self.nodes = nodes
        lowered = [lower(node) for node in nodes]
        self._kernels = [kernel for kernel, _ in lowered]
        places = {buffer: (block, 0) for block, buffer in enumerate(bound, start=1)}

        temporaries: dict[Buffer, Lifetime] = {}
        for time, (_, views) in enumerate(lowered):
            for buffer in (view.buffer for view in views if view.buffer not in places):
                first = temporaries[buffer].first if buffer in temporaries else time
                temporaries[buffer] = Lifetime(buffer.nbytes, first, time)
        workspaces = [
            Lifetime(k.workspace_bytes, time, time) for time, k in enumerate(self._kernels)
        ]
        offsets, self.arena_bytes = lay_out([*workspaces, *temporaries.values()])
        for buffer, offset in zip(temporaries, offsets[len(nodes) :], strict=True):
            places[buffer] = (0, offset)

        self._arena = Arena.shared()
        self._plan = _core.Plan()
        for (kernel, views), workspace in zip(lowered, offsets, strict=False):
            arguments = [(places[v.buffer][0], places[v.buffer][1] + v.byte_offset) for v in views]
            self._plan.append(kernel, arguments, (0, workspace))

    def run(self, addresses: list[int]) -> None:
        with self._arena.borrowed(self.arena_bytes) as arena:
            self._plan.run([arena, *addresses])

    def last_seconds(self) -> list[float]:
        return self._plan.seconds

    def report(self, runs: Sequence[Sequence[float]]) -> list[KernelTime]:
        """Each kernel with its median time over `runs`."""
        return [
            KernelTime(
                f"{node.kernel} {kernel.algorithm}".strip(),
                node.layer,
                node.phase,
                statistics.median(times),
                node.flops,
                kernel.executed_flops,
                sum(view.byte_extent for view in {*node.inputs(), *node.outputs()}),
            )
            for node, kernel, *times in zip(self.nodes, self._kernels, *runs, strict=True)
        ]
