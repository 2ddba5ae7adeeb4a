"""The exponential moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from zoo import engine
from zoo.engine import nn

# After t steps the decay is at most t / (t + this), so that the first weights are soon forgotten.
WARMUP = 9


class Average:
    """Of the parameters that train, and of running statistics."""

    def __init__(self, model: nn.Module, decay: float, device: str) -> None:
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        self.live = {
            name: tensor.detach()
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point() and name not in frozen
        }
        self.tensors = {name: tensor.clone() for name, tensor in self.live.items()}
        self._decay = decay
        self._rate = engine.zeros((), device=device)

    def prepare(self, steps_taken: int) -> None:
        rate = 1 - min(self._decay, steps_taken / (steps_taken + WARMUP))
        # `fill_` would prepare a kernel for each new number.
        self._rate.copy_(engine.from_numpy(np.array(rate, np.float32)))

    def follow(self) -> None:
        """Part of the compiled step."""
        with engine.no_grad():
            for name, mean in self.tensors.items():
                mean.add_((self.live[name] - mean) * self._rate)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The model has the averaged weights within, and its own again afterwards."""
        own = {name: tensor.clone() for name, tensor in self.live.items()}
        for name, tensor in self.live.items():
            tensor.copy_(self.tensors[name])
        try:
            yield
        finally:
            for name, tensor in self.live.items():
                tensor.copy_(own[name])
