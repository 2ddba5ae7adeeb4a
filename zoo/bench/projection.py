"""Estimating a step on more workers than are at hand. Nothing here is a measurement."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from zoo.engine.distributed import BucketTime


class Link(NamedTuple):
    latency: float  # Seconds for one message.
    bandwidth: float  # Bytes a second, each way.

    def all_reduce_seconds(self, nbytes: int, workers: int) -> float:
        """Rabenseifner's algorithm: a reduce-scatter by halving, and an all-gather by doubling."""
        messages = 2 * math.ceil(math.log2(workers))
        return messages * self.latency + bus_bytes(nbytes, workers) / self.bandwidth

    @staticmethod
    def fit(small_seconds: float, nbytes: int, large_seconds: float, workers: int) -> "Link":
        """The link that explains the times of a tiny all-reduce and of one of `nbytes`."""
        latency = small_seconds / (2 * math.ceil(math.log2(workers)))
        moving = max(large_seconds - small_seconds, large_seconds / 2)  # In case of noise.
        return Link(latency, bus_bytes(nbytes, workers) / moving)


def bus_bytes(nbytes: int, workers: int) -> float:
    """What each worker must send in an all-reduce."""
    return 2 * nbytes * (workers - 1) / workers


def waiting_seconds(timeline: Iterable[BucketTime], link: Link, workers: int) -> float:
    """How long a step stands still. Buckets take the link in turn, while the step goes on."""
    buckets = list(timeline)
    # At one moment, a bucket is sent before any is waited for.
    events = [(bucket.ready_seconds, False, i) for i, bucket in enumerate(buckets)]
    events += [(bucket.needed_seconds, True, i) for i, bucket in enumerate(buckets)]
    waited = free_at = 0.0
    arrivals: dict[int, float] = {}
    for computed, is_needed, index in sorted(events):
        now = computed + waited
        if is_needed:
            waited += max(arrivals[index] - now, 0)
        else:
            duration = link.all_reduce_seconds(buckets[index].bytes, workers)
            arrivals[index] = free_at = max(now, free_at) + duration
    return waited
