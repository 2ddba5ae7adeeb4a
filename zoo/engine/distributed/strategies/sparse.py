"""`topk` and `threshold`: a rank sends its largest values, and keeps the rest for later."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from zoo.engine import ops, tracing
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.collectives import start_gather
from zoo.engine.distributed.selection import take_largest
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.tensors import Tensor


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
            chosen = take_largest(flat, most, self.floor)
            parts = [start_gather(part, chosen.used) for part in (chosen.indices, chosen.values)]
            sent.append((params, flat, parts))
            for param, left in Bucket.split(params, flat).items():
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
