"""Batches for a training step, made on other threads while the step before them runs."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.augmentation import Augmentation
from zoo.datasets.batches import BatchMaker
from zoo.datasets.preprocessing import Preprocessing
from zoo.datasets.sampling import balanced_order
from zoo.datasets.splits import Split, StoredSplit
from zoo.datasets.threads import prefetched
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.datasets.resident import ResidentSplit

Batch = tuple[Any, Any]
"""Images and labels: NumPy arrays, or tensors if the loader has a device."""

_MOST_AHEAD = 2
_NOT_WORTH_A_THREAD = 128 << 10  # Bytes a batch. Waking the thread would cost digits 8%.


class Loader:
    """Normalised, augmented batches of a split.

    It has no state: a sample's place in the order and its augmentation are functions of the seed,
    the epoch and the sample's index, so any batch can be made again exactly.

    Give `preprocessing`, or else `mean` and `std` to keep the split's own shape. `shuffle` is for
    training; with it, `balance` draws every class equally often. With several workers,
    `batch_size` is the global one, and `rows` gives, for a batch's size, the positions in it that
    this worker makes.
    """

    def __init__(
        self,
        split: Split | StoredSplit,
        batch_size: int,
        mean: Sequence[float] = (),
        std: Sequence[float] = (),
        *,
        preprocessing: Preprocessing | None = None,
        augmentation: Augmentation | None = None,
        shuffle: bool = False,
        balance: bool = False,
        seed: int = 0,
        rows: Callable[[int], NDArray[np.int64]] | None = None,
        device: str | None = None,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"Loader: batch_size must be at least 1, got {batch_size}")
        if balance and not shuffle:
            raise ValueError("Loader: balance needs shuffle")
        if preprocessing is None:
            numbers = isinstance(split, Split) and split.images.dtype == np.float32
            preprocessing = Preprocessing(
                split.image_shape, tuple(mean), tuple(std), "none" if numbers else "crop"
            )
        if augmentation is None or preprocessing.image_shape[1:] == (1, 1):
            augmentation = Augmentation()  # A row of a table has nothing to move or recolour.
        self._maker = BatchMaker(split, preprocessing, augmentation, seed % 2**64, training=shuffle)
        self._balance, self._rows, self._device = balance, rows, device
        starts = list(range(0, len(split), batch_size))
        if shuffle and len(starts) > 1 and len(split) % batch_size == 1:
            starts.pop()  # Batch-norm cannot train on one sample: it joins the batch before.
        self._bounds = list(pairwise([*starts, len(split)]))
        own_rows = len(rows(self.size(0))) if rows and starts else min(batch_size, len(split))
        batches_held = min(len(self), _MOST_AHEAD + 1)
        self._batch_bytes = own_rows * 4 * math.prod(preprocessing.image_shape)
        _check_memory(batches_held * self._batch_bytes)
        self._maker.make(np.empty(0, np.int64), epoch=0)  # Bad arguments raise here, not mid-epoch.
        shift, side = augmentation.shift, min(preprocessing.image_shape[1:])
        if shift >= side:
            raise ZooError(
                f"augmentation.shift is {shift}, which would move the images out of sight. "
                f"Keep it under {side}."
            )

    def __len__(self) -> int:
        return len(self._bounds)

    def size(self, index: int) -> int:
        """The number of samples in batch `index`, over all workers."""
        first, last = self._bounds[index]
        return last - first

    def epoch(self, epoch: int, start: int = 0) -> Generator[Batch, None, None]:
        """Yield (images, labels) from batch number `start` on. The caller may keep them.

        The images are float32, shaped NCHW and channels-last in memory. Without `shuffle`,
        unreadable images are left out, and so is a batch that has nothing in it.
        """
        if epoch < 0 or not 0 <= start <= len(self):
            raise ValueError(
                f"Loader.epoch: no batch {start} in epoch {epoch}, of {len(self)} batches"
            )
        wanted = self._keys(epoch, start)
        if self._resident:
            yield from self._resident.batches(wanted, epoch)
            return
        if self._maker.ready_split is not None and self._batch_bytes <= _NOT_WORTH_A_THREAD:
            yield from (self._make(keys, epoch) for keys in wanted)
            return
        # Files take uneven times to read, and a second batch in hand evens them out.
        ahead = _MOST_AHEAD if self._maker.ready_split is None else 1
        batches = prefetched(lambda keys: self._make(keys, epoch), wanted, ahead)
        try:
            yield from (batch for batch in batches if len(batch[1]))
        finally:
            batches.close()

    def _keys(self, epoch: int, start: int) -> Iterator[NDArray[np.int64]]:
        split, seed = self._maker.split, self._maker.seed
        if self._balance:
            order = balanced_order(split.labels, seed, epoch)
        elif self._maker.training:
            order = _image.shuffled(len(split), seed, epoch)
        else:
            order = np.arange(len(split))
        for first, last in self._bounds[start:]:
            keys = order[first:last]
            if len(mine := keys[self._rows(len(keys))] if self._rows else keys):
                yield mine

    def _make(self, keys: NDArray[np.int64], epoch: int) -> Batch:
        batch = self._maker.make(keys, epoch)
        if self._device is None or not len(batch[1]):
            return batch
        from zoo import engine

        images, labels = (
            engine.from_numpy(array).to(self._device, non_blocking=True) for array in batch
        )
        return images, labels

    @cached_property
    def _resident(self) -> "ResidentSplit | None":
        split = self._maker.ready_split
        if split is None or self._device is None or self._device == "cpu":
            return None
        from zoo.datasets.resident import ResidentSplit, fits_on_gpu

        return ResidentSplit(split, self._maker, self._device) if fits_on_gpu(split) else None


def _check_memory(nbytes: int) -> None:
    """Now, rather than after minutes of decoding batches that cannot be held."""
    from zoo.engine import host_memory

    try:
        host_memory.check(nbytes)
    except MemoryError as error:
        raise ZooError(
            f"The batches are too large for the memory: {error}. "
            "Use a smaller --batch-size or image_size."
        ) from error
