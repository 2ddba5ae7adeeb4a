"""`topk` and `threshold`: a rank sends its largest values, and keeps the rest for later."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple

from zoo.engine import dtypes, ops, tracing
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.collectives import start_gather
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.tensors import Tensor

# The cut is sought down to 2**-24 of the largest value, and found to within 0.4%.
_RANGE = 2.0**-24
_BISECTIONS = 12
_ROW = 32


class Selection(NamedTuple):
    indices: Tensor
    values: Tensor  # Both are padded with zeros to a fixed length.
    count: Tensor
    is_chosen: Tensor


def select_largest(values: Tensor, most: int, floor: float) -> Selection:
    """Up to `most` of the largest magnitudes above `floor`.

    It sorts nothing and every shape is fixed, so that it can be part of a plan on any device.
    """
    size = values.numel()
    sizes = ops.pad(values, (0, -size % _ROW)).abs().reshape(-1, _ROW)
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

    def packed(source: Tensor) -> Tensor:
        return source.new_zeros((most + 1,)).scatter(0, places, source)[1:]  # Place 0 is the bin.

    indices = ops.arange(size, dtype=dtypes.int32, device=values.device)
    count = (sure[-1, -1] + tied[-1, -1]).clamp(max=most)
    return Selection(packed(indices), packed(values), count, places > 0)


def _running_count(marks: Tensor) -> Tensor:
    """The number of marks up to each place, row after row."""
    within = (marks.float() @ ops.ones(_ROW, _ROW, device=marks.device).triu()).long()
    totals = within[:, -1:]
    return within + (totals.cumsum(0) - totals)


class TopK(Strategy):
    spreads_overflow = False
    default_density: ClassVar[float] = 0.01

    @property
    def floor(self) -> float:
        return 0.0

    @cached_property
    def _remainders(self) -> dict[Tensor, Tensor]:
        with tracing.suspended():
            return {param: ops.zeros_like(param) for param in self.params}

    def share_gradients(self, skip: Tensor | None) -> None:
        grads = self.gradients()
        owed = {param: grad + self._remainders[param] for param, grad in grads.items()}
        sent = []
        for params in self.partition(self.trained()):
            flat = Bucket(params).fill(owed).flat
            most = math.ceil(flat.numel() * (self.settings.density or self.default_density))
            chosen = select_largest(flat, most, self.floor)
            parts = [start_gather(part, chosen.count) for part in (chosen.indices, chosen.values)]
            sent.append((params, flat, parts))
            for param, left in Bucket.split(params, flat.masked_fill(chosen.is_chosen, 0)).items():
                if param in grads:
                    kept = self._remainders[param]
                    kept.copy_(left if skip is None else ops.where(skip, kept, left))
        for params, flat, parts in sent:
            for _, work in parts:
                work.wait()
            indices, values = (gathered.reshape(-1) for gathered, _ in parts)
            mean = ops.zeros_like(flat).scatter_add(0, indices.long(), values / self.size)
            for param, piece in Bucket.split(params, mean).items():
                if param in grads:
                    param.grad = piece

    def own_state(self) -> dict[str, Tensor]:
        return {f"remainder/{self.names[p]}": kept for p, kept in self._remainders.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        # On another number of ranks each takes the mean, so that the same update is still owed.
        for name, kept in self.own_state().items():
            ranks = range(int(state["world_size"]) if "world_size" in state else 0)
            saved = [state[key] for rank in ranks if (key := f"rank{rank}/{name}") in state]
            kept.copy_(ops.stack(saved).mean(0).to(kept.device) if saved else 0)
        super().load_state_dict(state)


class Threshold(TopK):
    default_density = 0.1

    @property
    def floor(self) -> float:
        return self.settings.threshold
