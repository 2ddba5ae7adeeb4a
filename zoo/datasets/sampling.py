"""Which samples are held out, and the order in which an epoch visits the others."""

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image

HELD_OUT_SHARE = 0.2
HELD_OUT_AT_MOST = 10_000


def hold_out(labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """A fifth of each class, or less where that would pass 10,000 samples in all.

    The seed is fixed, so that runs can be compared and a run's held-out samples found again.
    A class of two or more samples is on both sides.
    """
    counts = np.bincount(labels)
    share = min(HELD_OUT_SHARE, HELD_OUT_AT_MOST / max(len(labels), 1))
    wanted = np.maximum(np.rint(counts * share), counts > 1)
    order, places = _by_class(labels, seed=0, epoch=0)
    chosen = np.zeros(len(labels), bool)
    chosen[order] = places < wanted[labels[order]]
    return chosen


def balanced_order(labels: NDArray[np.int64], seed: int, epoch: int) -> NDArray[np.int64]:
    """An epoch of the usual length in which every class comes equally often.

    A class goes through all its samples before it repeats one. A sample's nth repeat is given as
    sample + n * len(labels), so that it gets an augmentation of its own.
    """
    total = len(labels)
    order, _ = _by_class(labels, seed, epoch)
    counts = np.bincount(labels)
    starts, present = np.cumsum(counts) - counts, np.flatnonzero(counts)
    turns, slots = np.divmod(_image.shuffled(total, seed ^ 1, epoch), len(present))
    classes = present[(slots + epoch) % len(present)]  # The spare places go round.
    repeats, places = np.divmod(turns, counts[classes])
    keys: NDArray[np.int64] = order[starts[classes] + places] + repeats * total
    return keys


def some_of(count: int, wanted: int) -> list[int]:
    """A fixed random choice of up to `wanted` samples, in order."""
    return sorted(_image.shuffled(count, 0, 0)[:wanted].tolist())


def _by_class(
    labels: NDArray[np.int64], seed: int, epoch: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The samples by class, shuffled within each, and each one's place in its class."""
    order = _image.shuffled(len(labels), seed, epoch)
    order = order[np.argsort(labels[order], kind="stable")]
    return order, np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
