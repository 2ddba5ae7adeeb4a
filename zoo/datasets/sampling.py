"""Which samples are held out, and the order in which an epoch visits the others."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image

HELD_OUT_SHARE = 0.2
HELD_OUT_AT_MOST = 10_000


def hold_out(labels: NDArray[np.int64], keys: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
    """A fifth of each class, or less where that would pass 10,000 samples in all.

    Those with the lowest `keys` are chosen, so adding a sample moves at most one other, and samples
    that share a key stay together. A class with two or more keys is on both sides.
    """
    if keys is None:
        keys = np.argsort(_image.shuffled(len(labels), 0, 0))
    _, firsts, distinct = np.unique(keys, return_index=True, return_inverse=True)
    labels = labels[firsts]
    counts = np.bincount(labels)
    share = min(HELD_OUT_SHARE, HELD_OUT_AT_MOST / max(len(labels), 1))
    wanted = np.maximum(np.rint(counts * share), counts > 1)
    order = np.argsort(labels, kind="stable")
    places = np.arange(len(order)) - (np.cumsum(counts) - counts)[labels[order]]
    chosen = np.zeros(len(labels), bool)
    chosen[order] = places < wanted[labels[order]]
    return chosen[distinct]


def keys_of(names: Iterable[bytes]) -> NDArray[np.int64]:
    """A hash of each name. Weights files store these, so it must never change."""
    digests = (hashlib.blake2b(name, digest_size=8).digest() for name in names)
    return np.fromiter((int.from_bytes(digest, signed=True) for digest in digests), np.int64)


def balanced_order(labels: NDArray[np.int64], seed: int, epoch: int) -> NDArray[np.int64]:
    """An epoch of the usual length in which every class comes equally often.

    A class goes through all its samples before it repeats one. A sample's nth repeat is given as
    sample + n * len(labels), so that it gets an augmentation of its own.
    """
    total = len(labels)
    order = _image.shuffled(total, seed, epoch)
    order = order[np.argsort(labels[order], kind="stable")]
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
