"""A plan on the CPU: runs of kernels that the core replays, with Python's actions between them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from zoo.engine import _core
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer
from zoo.engine.plan.executable import Executable, Step

# A kernel's work: for each of its parallel loops, the seconds that each task took.
Pieces = list[list[float]]
_logs: list[list[tuple[float, Pieces]]] = []


@contextmanager
def logging_pieces() -> Iterator[list[tuple[float, Pieces]]]:
    """Timed replays use the calling thread alone, and log each kernel's seconds and pieces."""
    _logs.append([])
    try:
        yield _logs[-1]
    finally:
        _logs.pop()


class Segments(Executable):
    device = "cpu"

    def __init__(self, nodes: Sequence[Node], bound: Sequence[Buffer]) -> None:
        super().__init__(nodes, bound)
        self.parts: list[_core.Plan | Step] = []
        segment = None
        for step in self._steps:
            if step.node.action:
                self.parts.append(step)
                segment = None
                continue
            if segment is None:
                self.parts.append(segment := _core.Plan())
            segment.append(step.kernel, step.arguments, (0, step.workspace))

    def run(self, addresses: list[int], seconds: list[float] | None = None) -> None:
        with self._arena.borrowed(self.arena_bytes) as arena:
            blocks = [arena, *addresses]
            for part in self.parts:
                if seconds is not None:
                    seconds += _timed(part, blocks)
                elif isinstance(part, Step):
                    part.act(blocks)
                else:
                    part.run(blocks)


def _timed(part: _core.Plan | Step, blocks: list[int]) -> list[float]:
    if isinstance(part, Step):
        start = time.perf_counter()
        part.act(blocks)
        seconds = [time.perf_counter() - start]
        pieces: list[Pieces] = [[]]
    elif _logs:
        seconds, pieces = part.run_in_pieces(blocks)
    else:
        return part.run_timed(blocks)
    for log in _logs:
        log += zip(seconds, pieces, strict=True)
    return seconds
