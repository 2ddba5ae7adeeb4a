"""A few nodes as one call into the core, from tensors to new tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from zoo.engine import _core, tensors
from zoo.engine.devices import allocate_storage
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer, View
from zoo.engine.plan.blocks import Blocks
from zoo.engine.plan.fusion import fuse
from zoo.engine.plan.segments import Segments


class Launch:
    """`run` takes a tensor that starts at each given block, and returns one for each result.

    Its temporaries are not in the plans' arena, so that threads do not wait for each other.
    """

    run: Callable[[list[tensors.Tensor]], list[Any]]

    def __init__(self, nodes: list[Node], blocks: Blocks, results: Sequence[View | None]) -> None:
        self._constants = blocks.captured  # The core has only their addresses.
        plan, scratch_bytes = None, 0
        if nodes := fuse(nodes, set(blocks.all)) if len(nodes) > 1 else nodes:
            executable = Segments(nodes, blocks.all)
            (plan,), scratch_bytes = executable.parts, executable.arena_bytes
        assert isinstance(plan, _core.Plan | None)
        self.run = _core.Launch(
            plan,
            scratch_bytes,
            len(blocks.given),
            [(Buffer(b.nbytes, "cpu", writable=b.is_writable), b.nbytes) for b in blocks.fresh],
            [buffer.address for buffer in blocks.captured],
            [(blocks.numbers[v.buffer], tensors.Tensor.of(v)) if v else (0, None) for v in results],
            partial(allocate_storage, device="cpu"),
        ).run
