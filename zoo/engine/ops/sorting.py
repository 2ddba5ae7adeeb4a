"""Sorting. Equal values keep their order, and NaN counts as the largest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from zoo.engine import layout, tracing
from zoo.engine.ops import creation, exchange, joining
from zoo.engine.ops.elementwise import where
from zoo.engine.ops.reduction import Picked

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def argsort(input: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    dim = layout.dim_of("sort", dim, input.shape)
    keys = input.detach().float() if input.is_floating_point() else input.long()
    if input.ndim == 0 or input.numel() == 0:
        return keys.long().zeros_like()
    if tracing.is_tracing() or input.device != "cpu":
        return _by_network(keys.transpose(dim, -1), descending).transpose(dim, -1)
    array = exchange.host_array("sort", keys)
    if not descending:
        return creation.tensor(np.argsort(array, dim, stable=True))
    from_end = np.flip(np.argsort(np.flip(array, dim), dim, stable=True), dim)
    return creation.tensor(input.shape[dim] - 1 - from_end)


def _by_network(keys: Tensor, descending: bool) -> Tensor:
    """Batcher's bitonic network along the last dimension: ordinary ops, which read no value."""
    size = keys.shape[-1]
    rounds = (size - 1).bit_length()
    ends = (math.nan, -math.inf) if keys.is_floating_point() else (2**63 - 1, -(2**63))
    keys = joining.pad(keys, (0, 2**rounds - size), ends[descending])
    places = creation.arange(2**rounds, device=keys.device)
    origins = places.expand(keys.shape)
    for run in (2 << n for n in range(rounds)):
        for distance in (run >> n for n in range(1, run.bit_length())):
            partners = places ^ distance
            rivals, their_origins = (x.index_select(-1, partners) for x in (keys, origins))
            low, high = (keys, rivals) if descending else (rivals, keys)
            is_tie = ~_is_below(high, low) & (their_origins < origins)
            takes_earlier = ((places & distance) == 0) == ((places & run) == 0)
            swaps = (_is_below(low, high) | is_tie) == takes_earlier
            keys, origins = where(swaps, rivals, keys), where(swaps, their_origins, origins)
    return origins.narrow(-1, 0, size).clone()


def _is_below(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (b.isnan() & ~a.isnan()) if a.is_floating_point() else a < b


def sort(input: Tensor, dim: int = -1, descending: bool = False) -> Picked:
    indices = argsort(input, dim, descending)
    return Picked(input.gather(dim, indices), indices)


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True) -> Picked:
    if not 0 <= k <= input.size(dim):
        raise ValueError(f"topk: cannot take {k} along dimension {dim} of shape {input.shape}")
    indices = argsort(input, dim, largest).narrow(dim, 0, k).clone()
    return Picked(input.gather(dim, indices), indices)
