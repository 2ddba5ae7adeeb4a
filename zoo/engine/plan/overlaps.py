"""The passes reorder the uses of two buffers, so none that changes may overlap another."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence, Set
from itertools import accumulate

from zoo.engine.memory import Buffer


class Overlaps:
    """One plan's check. Its `fixed` buffers are sorted once, and the `moving` few each time."""

    def __init__(
        self, moving: Sequence[Buffer], fixed: Iterable[Buffer], changed: Set[Buffer]
    ) -> None:
        self._moving = [(n, b.nbytes, b in changed) for n, b in enumerate(moving) if b.nbytes]
        spans = sorted((b.address, b.address + b.nbytes, b in changed) for b in fixed if b.nbytes)
        self._is_inevitable = _any_clash(spans)
        self._starts = [start for start, _, _ in spans]
        # How far the first n fixed buffers reach: those that change, and all of them.
        self._reach = [
            list(accumulate((end * is_changed for _, end, is_changed in spans), max, initial=0)),
            list(accumulate((end for _, end, _ in spans), max, initial=0)),
        ]
        self._may_clash_together = len(moving) > 1 and not changed.isdisjoint(moving)
        self.are_possible = bool(changed)

    def exist(self, addresses: Sequence[int]) -> bool:
        """Whether there is one when the moving buffers are at these addresses."""
        spans = []
        for place, nbytes, is_changed in self._moving:
            start = addresses[place]
            end = start + nbytes
            if self._starts and self._reach[is_changed][bisect_left(self._starts, end)] > start:
                return True
            spans.append((start, end, is_changed))
        spans.sort()
        return self._is_inevitable or (self._may_clash_together and _any_clash(spans))


def _any_clash(spans: Iterable[tuple[int, int, bool]]) -> bool:
    end_of_any = end_of_changed = 0
    for start, end, is_changed in spans:
        if start < (end_of_any if is_changed else end_of_changed):
            return True
        if end > end_of_any:
            end_of_any = end
        if is_changed and end > end_of_changed:
            end_of_changed = end
    return False
