"""Who computes which rows of a batch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from zoo.engine import distributed, nn
from zoo.engine.distributed import Share

# Batch-norm cannot train on one value.
ROWS_FOR_BATCH_NORM = 2


@dataclass(frozen=True)
class Piece:
    """This worker's `share` of the part of a batch that begins at row `offset`.

    The worker runs `length` rows for it. That is more than its share if that is too small to run:
    a lone row is then repeated, and an empty share gets stand-ins, which have a weight of 0.
    """

    share: Share
    offset: int
    length: int

    def rows(self) -> NDArray[np.int64]:
        first = self.offset + (self.share.start if self.share.count else 0)
        return first + np.arange(self.length) % max(1, self.share.count)


class Division:
    """A batch is cut into `parts`, which take turns, and each of those among the workers.

    The parts come first so that they, and with them the results, are the same for any number of
    workers. `pieces` are those of the batch whose step is being traced or run.
    """

    def __init__(self, parts: int = 1, fewest_rows: int = 1) -> None:
        """The model cannot run on less than `fewest_rows`."""
        self.parts, self.fewest_rows = parts, fewest_rows
        self.pieces: tuple[Piece, ...] = ()
        self.divide = cache(self._divide)

    def _divide(self, size: int) -> tuple[Piece, ...]:
        parts = min(self.parts, max(1, size // ROWS_FOR_BATCH_NORM))
        pieces = []
        for part in range(parts):
            offset, end = size * part // parts, size * (part + 1) // parts
            share = Share.of(end - offset)
            length = max(share.count, min(self.fewest_rows, share.total))
            pieces.append(Piece(share, offset, length))
        return tuple(pieces)

    def rows(self, size: int) -> NDArray[np.int64]:
        """The rows that this worker loads, of a training batch of `size` rows."""
        return np.concatenate([piece.rows() for piece in self.divide(size)])

    def count(self, size: int) -> int:
        """How many rows this worker answers for."""
        return sum(piece.share.count for piece in self.divide(size))

    @contextmanager
    def stepping(self, size: int) -> Iterator[None]:
        """While a step runs on this worker's rows of a batch of `size`."""
        self.pieces = self.divide(size)
        start = sum(piece.share.start for piece in self.pieces)
        try:
            with on_rows(Share(start, self.count(size), size)):
                yield
        finally:
            self.pieces = ()


def fewest_rows(model: nn.Module) -> int:
    """Synchronised batch-norm has its `peers`' rows too."""
    lone = any(m.training and getattr(m, "peers", True) is None for m in model.modules())
    return ROWS_FOR_BATCH_NORM if lone else 1


def on_rows(share: Share) -> AbstractContextManager[object]:
    """A lone worker has all the rows, so its draws and statistics need no telling."""
    return share if distributed.get_world_size() > 1 else nullcontext()


def held_out_rows(size: int) -> NDArray[np.int64]:
    """This worker's rows of a held-out batch: maybe none, and never one that another has."""
    return np.arange(distributed.get_rank(), size, distributed.get_world_size())
