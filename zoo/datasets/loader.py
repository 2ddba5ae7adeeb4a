"""Batches for a training step, each made on another thread while the step before it runs."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.images import Augmentation, Split

Batch = tuple[NDArray[np.float32], NDArray[np.int64]]


class Loader:
    """Normalised, augmented batches of a split.

    It has no state: a sample's place in the order, its crop and its flip are functions of the
    seed, the epoch and the sample's index, so any batch can be made again exactly.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        mean: Sequence[float],
        std: Sequence[float],
        *,
        augmentation: Augmentation | None = None,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"Loader: batch_size must be at least 1, got {batch_size}")
        self._split = split
        self._mean, self._std = list(mean), list(std)
        self._augmentation = augmentation or Augmentation(shift=0, flip=False)
        self._shuffle = shuffle
        self._seed = seed % 2**64
        starts = list(range(0, len(split), batch_size))
        if shuffle and len(starts) > 1 and len(split) % batch_size == 1:
            starts.pop()  # Batch-norm cannot train on one sample: it joins the batch before.
        self._bounds = list(pairwise([*starts, len(split)]))
        self._batch(np.empty(0, np.int64), epoch=0)  # Bad arguments raise here, not mid-epoch.

    def __len__(self) -> int:
        return len(self._bounds)

    def epoch(self, epoch: int, start: int = 0) -> Generator[Batch, None, None]:
        """Yield (images, labels) from batch number `start` on. The caller may keep the arrays.

        The images are float32, shaped NCHW and channels-last in memory.
        """
        if epoch < 0 or not 0 <= start <= len(self):
            raise ValueError(
                f"Loader.epoch: no batch {start} in epoch {epoch}, of {len(self)} batches"
            )
        count = len(self._split)
        order = _image.shuffled(count, self._seed, epoch) if self._shuffle else np.arange(count)
        with ThreadPoolExecutor(1, thread_name_prefix="zoo-loader") as thread:
            pending = None
            for first, last in self._bounds[start:]:
                ready = pending.result() if pending else None
                pending = thread.submit(self._batch, order[first:last], epoch)
                if ready:
                    yield ready
            if pending:
                yield pending.result()

    def _batch(self, samples: NDArray[np.int64], epoch: int) -> Batch:
        images = _image.make_batch(
            self._split.images,
            samples,
            self._mean,
            self._std,
            shift=self._augmentation.shift,
            flip=self._augmentation.flip,
            seed=self._seed,
            epoch=epoch,
        )
        return images.transpose(0, 3, 1, 2), self._split.labels[samples]
