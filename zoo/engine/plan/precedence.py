"""Which steps of a plan must wait for which. A GPU runs the others side by side."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Span = tuple[int, int]  # The first address, and the one after the last.


class Footprint(NamedTuple):
    reads: Sequence[Span]
    writes: Sequence[Span]
    # Something that it uses besides memory, and that serves one step at a time.
    resource: object


class _Uses(NamedTuple):
    writer: int | None = None
    readers: tuple[int, ...] = ()  # Since the last write.


class _Memory:
    """The latest uses of every address, as consecutive stretches."""

    def __init__(self) -> None:
        self._starts, self._uses = [0], [_Uses()]

    def _cut(self, span: Span) -> slice:
        for address in span:
            place = bisect_right(self._starts, address)
            if self._starts[place - 1] != address:
                self._starts.insert(place, address)
                self._uses.insert(place, self._uses[place - 1])
        return slice(bisect_left(self._starts, span[0]), bisect_left(self._starts, span[1]))

    def read(self, step: int, span: Span) -> Iterable[int | None]:
        found = self._uses[stretch := self._cut(span)]
        self._uses[stretch] = [_Uses(writer, (*readers, step)) for writer, readers in found]
        return [uses.writer for uses in found]

    def write(self, step: int, span: Span) -> Iterable[int | None]:
        found = self._uses[stretch := self._cut(span)]
        self._starts[stretch], self._uses[stretch] = [span[0]], [_Uses(step)]
        return [other for writer, readers in found for other in (writer, *readers)]


def awaited_steps(footprints: Iterable[Footprint]) -> list[list[int]]:
    """For each step, the fewest earlier ones to wait for, so that all results are as in order."""
    memory = _Memory()
    last_user: dict[object, int] = {}
    ancestors: list[int] = []  # As bits.
    awaited: list[list[int]] = []
    for step, (reads, writes, resource) in enumerate(footprints):
        earlier = {last_user.get(resource)}
        last_user[resource] = step
        for spans, use in ((reads, memory.read), (writes, memory.write)):
            for span in spans:
                earlier.update(use(step, span) if span[0] < span[1] else ())
        reached, direct = 1 << step, []
        for other in sorted((other for other in earlier if other is not None), reverse=True):
            if not reached >> other & 1:
                reached |= ancestors[other]
                direct.append(other)
        ancestors.append(reached)
        awaited.append(direct)
    return awaited
