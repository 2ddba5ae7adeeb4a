"""A fused graph with its kernels prepared and its temporaries placed, on either device."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from zoo.engine.devices import Device
from zoo.engine.graph import Node, Phase
from zoo.engine.lowering import lower
from zoo.engine.memory import Buffer, View
from zoo.engine.plan.arena import ALIGNMENT, Arena, Lifetime, lay_out

# Which block of memory, and how many bytes into it. Block 0 is the arena.
Spot = tuple[int, int]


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


class Step(NamedTuple):
    node: Node
    kernel: Any  # The device's own kind, or None where the node has an action instead.
    views: list[View]
    arguments: list[Spot]
    workspace: int  # Its offset in the arena.

    def addresses(self, blocks: Sequence[int]) -> list[int]:
        return [blocks[block] + offset for block, offset in self.arguments]

    def act(self, blocks: Sequence[int]) -> None:
        """Call the node's action with views of the real memory."""
        assert self.node.action
        places = zip(self.views, self.addresses(blocks), strict=True)
        self.node.action(*(view.moved_to(address) for view, address in places))


class Executable(ABC):
    device: ClassVar[Device]

    def __init__(
        self, nodes: Sequence[Node], bound: Sequence[Buffer], held: Mapping[Buffer, Lifetime] = {}
    ) -> None:
        """Prepare `nodes`. The `bound` buffers are blocks 1, 2 and so on; the rest go in the arena.

        Those that are `held` stay there for longer than the nodes need them.
        """
        self.nodes = nodes
        lowered = [(None, [*n.reads, *n.writes]) if n.action else lower(n) for n in nodes]
        self._spots = {buffer: (block, 0) for block, buffer in enumerate(bound, start=1)}

        temporaries = dict(held)
        for time, (_, views) in enumerate(lowered):
            for buffer in (view.buffer for view in views if view.buffer not in self._spots):
                nbytes, first, last = temporaries.get(buffer, (buffer.nbytes, time, time))
                temporaries[buffer] = Lifetime(nbytes, min(first, time), max(last, time))
        workspaces = [
            Lifetime(kernel.workspace_bytes if kernel else 0, time, time)
            for time, (kernel, _) in enumerate(lowered)
        ]
        offsets, self.arena_bytes = lay_out(
            list(map(self._reserved, [*workspaces, *temporaries.values()])), ALIGNMENT[self.device]
        )
        for buffer, offset in zip(temporaries, offsets[len(nodes) :], strict=True):
            self._spots[buffer] = (0, offset)
        self._steps = [
            Step(node, kernel, views, [self._spot(view) for view in views], workspace)
            for node, (kernel, views), workspace in zip(nodes, lowered, offsets, strict=False)
        ]

    @cached_property
    def _arena(self) -> Arena:
        return Arena.shared(self.device)

    def _reserved(self, lifetime: Lifetime) -> Lifetime:
        """For how long memory with this lifetime is kept from other uses."""
        return lifetime

    def _spot(self, view: View) -> Spot:
        block, offset = self._spots[view.buffer]
        return block, offset + view.byte_offset

    @abstractmethod
    def run(self, addresses: list[int], seconds: list[float] | None = None) -> None:
        """Replay over the buffers at these addresses. Each step's time is added to `seconds`."""

    def report(self, runs: Sequence[Sequence[float]]) -> list[KernelTime]:
        """Each kernel with its median time over `runs`."""
        return [
            KernelTime(
                f"{node.kernel} {kernel.algorithm if kernel else ''}".strip(),
                node.layer,
                node.phase,
                statistics.median(times),
                node.flops,
                kernel.executed_flops if kernel else 0,
                sum(view.byte_extent for view in {*node.inputs(), *node.outputs()}),
            )
            for (node, kernel, *_), *times in zip(self._steps, *runs, strict=True)
        ]
