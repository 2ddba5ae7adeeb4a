"""Taking the largest values out of a flat tensor, in a form that a plan can hold."""

from typing import NamedTuple

import numpy as np

from zoo.engine import dispatch, dtypes, ops
from zoo.engine.memory import View
from zoo.engine.tensors import Tensor

# Bisection seeks the cut down to 2**-24 of the largest value, and finds it to within 0.4%.
_RANGE = 2.0**-24
_BISECTIONS = 12
_ROW = 32


class Selection(NamedTuple):
    """The first `used` indices and values; the rest are zero."""

    indices: Tensor
    values: Tensor
    used: Tensor


def take_largest(flat: Tensor, most: int, floor: float) -> Selection:
    """Up to `most` of the largest magnitudes above `floor`. They become zero in `flat`."""
    return (take_by_partition if flat.device == "cpu" else take_by_bisection)(flat, most, floor)


def take_by_partition(flat: Tensor, most: int, floor: float) -> Selection:
    """With NumPy, which on a CPU is several times as quick as bisection."""

    def take(*views: View) -> None:
        source, indices, values, count = (Tensor.of(view).numpy() for view in views)
        sizes = np.abs(source)
        is_above = sizes > floor
        if np.count_nonzero(is_above) <= most:
            chosen = np.flatnonzero(is_above)
        else:
            cut = np.partition(sizes, -most)[-most]
            chosen = np.concatenate([np.flatnonzero(sizes > cut), np.flatnonzero(sizes == cut)])
            chosen = chosen[:most]
        count[...] = found = len(chosen)
        indices[:found], values[:found] = chosen, source[chosen]
        indices[found:] = values[found:] = source[chosen] = 0

    result = Selection(
        flat.new_empty((most,), dtype=dtypes.int32),
        flat.new_empty((most,)),
        flat.new_empty((), dtype=dtypes.int64),
    )
    views = tuple(tensor._view for tensor in (flat, *result))
    dispatch.call(take, writes=views, early=True, name="take_largest")
    return result


def take_by_bisection(flat: Tensor, most: int, floor: float) -> Selection:
    """With ordinary ops of fixed shapes, which any device can replay."""
    size, device = flat.numel(), flat.device
    sizes = ops.pad(flat, (0, -size % _ROW)).abs().reshape(-1, _ROW)
    peak = sizes.amax()
    low = (peak * _RANGE).clamp(min=floor)
    high = ops.maximum(peak, low)
    for _ in range(_BISECTIONS):
        middle = low.sqrt() * high.sqrt()
        is_too_low = (sizes > middle).float().sum(0).sum() > most
        low, high = ops.where(is_too_low, middle, low), ops.where(is_too_low, high, middle)
    # All above `high` fit. Those between the bounds are as good as tied, and fill the rest.
    is_sure = sizes > high
    is_tied = (sizes > low) & ~is_sure
    sure, tied = _running_count(is_sure), _running_count(is_tied)
    places = ops.where(is_sure, sure, ops.where(is_tied, tied + sure[-1, -1], 0))
    places = places.masked_fill(places > most, 0).reshape(-1)[:size]

    rows = ops.arange(0, sizes.numel(), _ROW, device=device)
    positions = (rows[:, None] + ops.arange(_ROW, device=device)).reshape(-1)[:size]
    # Place 0 takes all that were not chosen.
    indices = places.new_zeros((most + 1,)).scatter(0, places, positions)[1:]
    count = (sure[-1, -1] + tied[-1, -1]).clamp(max=most)
    values = flat.gather(0, indices).masked_fill(ops.arange(most, device=device) >= count, 0)
    flat.masked_fill_(places > 0, 0)
    return Selection(indices.int(), values, count)


def _running_count(marks: Tensor) -> Tensor:
    """The number of marks up to each place, row after row."""
    within = (marks.float() @ ops.ones(_ROW, _ROW, device=marks.device).triu()).long()
    totals = within[:, -1:]
    return within + (totals.cumsum(0) - totals)
