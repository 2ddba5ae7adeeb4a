"""Batches of text. As with images, each is a function of the seed, the epoch and its index.

`rows` gives, for a batch's size, the positions in it that this worker makes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.datasets import _image
from zoo.datasets.labelled_text import Texts
from zoo.datasets.sampling import balanced_order
from zoo.datasets.words import WordEncoder
from zoo.engine import Tensor

Rows = Callable[[int], NDArray[np.int64]]

IGNORED = -100  # The label that `cross_entropy` leaves out.
SORTED_BATCHES = 50


def _tensors(device: str, *arrays: NDArray[np.integer]) -> tuple[Tensor, ...]:
    dense = (np.ascontiguousarray(array, np.int64) for array in arrays)
    return tuple(engine.from_numpy(array).to(device, non_blocking=True) for array in dense)


@dataclass(frozen=True, eq=False)
class Streams:
    """(inputs, targets), where each row goes on from the same row of the batch before.

    The text is taken as a ring, and each epoch cuts it at another place. So no character is always
    left over, or always at the edge of a window.
    """

    tokens: NDArray[np.int32]
    batch_size: int
    window: int
    seed: int
    rows: Rows
    device: str

    def __len__(self) -> int:
        return len(self.tokens) // (self.batch_size * self.window)

    def size(self, index: int) -> int:
        return self.batch_size

    def epoch(self, epoch: int, start: int = 0) -> Iterator[tuple[Tensor, ...]]:
        cut = int(_image.shuffled(2**16, self.seed, epoch)[0]) * len(self.tokens) // 2**16
        firsts = cut + self.rows(self.batch_size) * len(self) * self.window
        places = firsts[:, None] + np.arange(self.window + 1)
        for index in range(start, len(self)):
            text = self.tokens[(places + index * self.window) % len(self.tokens)]
            yield _tensors(self.device, text[:, :-1], text[:, 1:])


def held_out_streams(
    tokens: NDArray[np.int32], streams: int, window: int, rows: Rows, device: str
) -> Iterator[tuple[Tensor, ...]]:
    """As an epoch of `Streams`, with every token but the first as a target exactly once."""
    last = len(tokens) - 1
    length = -(-last // streams)
    firsts = rows(streams)[:, None] * length
    for offset in range(0, length if len(firsts) else 0, window):
        steps = offset + np.arange(window)
        places = np.minimum(firsts + steps, last - 1)
        is_real = (steps < length) & (firsts + steps < last)
        yield _tensors(device, tokens[places], np.where(is_real, tokens[places + 1], IGNORED))


@dataclass(frozen=True, eq=False)
class TextLoader:
    """(tokens, lengths, labels). Texts of like length share a batch, so that little is padding.

    Without a `seed`, all texts come in order of length.
    """

    texts: Texts
    encoder: WordEncoder
    batch_size: int
    rows: Rows
    device: str
    seed: int | None = None
    balance: bool = False

    @cached_property
    def _encoded(self) -> list[NDArray[np.int32]]:
        return [self.encoder.encode(text) for text in self.texts.texts]

    def __len__(self) -> int:
        return -(-len(self.texts) // self.batch_size)

    def size(self, index: int) -> int:
        return min(self.batch_size, len(self.texts) - index * self.batch_size)

    def epoch(self, epoch: int, start: int = 0) -> Iterator[tuple[Tensor, ...]]:
        for batch in self._batches(epoch)[start:]:
            if len(mine := self.rows(len(batch))):
                # The whole batch sets the width, so that all workers run the same plan.
                tokens, lengths = self.encoder.pad([self._encoded[sample] for sample in batch])
                arrays = (tokens, lengths, self.texts.labels[batch])
                yield _tensors(self.device, *(array[mine] for array in arrays))

    def _batches(self, epoch: int) -> list[NDArray[np.int64]]:
        count, size = len(self.texts), self.batch_size
        lengths = np.array([len(text) for text in self._encoded])
        cuts = range(size, count, size)
        if self.seed is None:
            return np.split(np.argsort(lengths, kind="stable"), cuts)
        if self.balance:
            order = balanced_order(self.texts.labels, self.seed, epoch) % count
        else:
            order = _image.shuffled(count, self.seed, epoch)
        # A short last batch is a pool of its own, or it would always get the longest texts.
        pools = np.arange(count) // (size * SORTED_BATCHES)
        pools[count // size * size :] = count
        batches = np.split(order[np.lexsort((lengths[order], pools))], cuts)
        turns = _image.shuffled(count // size, self.seed ^ 1, epoch)
        return [batches[turn] for turn in turns] + batches[count // size :]
