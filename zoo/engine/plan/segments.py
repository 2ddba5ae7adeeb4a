"""A plan on the CPU: runs of kernels that the core replays, with Python's actions between them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from zoo.engine import _core
from zoo.engine.graph import Node
from zoo.engine.memory import Buffer
from zoo.engine.plan.arena import WORTH_SHARING
from zoo.engine.plan.executable import Executable, Step

# A kernel's work: for each of its parallel loops, the seconds that each task took.
Pieces = list[list[float]]
_FEWEST_ABREAST = 16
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
        for are_actions, run in groupby(self._steps, key=lambda step: bool(step.node.action)):
            steps = list(run)
            self.parts += steps if are_actions else [_segment(steps)]

    def run(self, addresses: list[int], seconds: list[float] | None = None) -> None:
        with self._arena.turn:
            blocks = [self._arena.reserve(self.arena_bytes), *addresses]
            for part in self.parts:
                if seconds is not None:
                    seconds += _timed(part, blocks)
                elif isinstance(part, Step):
                    part.act(blocks)
                else:
                    part.run(blocks)


def _segment(steps: Iterable[Step]) -> _core.Plan:
    plan = _core.Plan()
    for group in _groups(steps):
        for step in group:
            plan.append(step.kernel, step.arguments, (0, step.workspace))
        if len(group) >= _FEWEST_ABREAST:
            plan.run_abreast(len(group))
    return plan


def _groups(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """The steps in order, with small maps that do not wait for each other together.

    An evaluated network starts with one for each batch-norm, which no kernel could divide.
    """
    group: list[Step] = []
    touched: set[Buffer] = set()
    written: set[Buffer] = set()
    for step in steps:
        uses = {view.buffer for view in step.views}
        # Buffers this small share their memory with no others.
        is_small = step.node.kernel == "map" and all(b.nbytes < WORTH_SHARING for b in uses)
        is_small = is_small and not step.kernel.workspace_bytes
        results = {view.buffer for view in step.node.outputs()} if is_small else set()
        if not is_small or uses & written or results & touched:
            yield group
            group, touched, written = [], set(), set()
        if is_small:
            group.append(step)
            touched |= uses
            written |= results
        else:
            yield [step]
    yield group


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
