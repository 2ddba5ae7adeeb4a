"""Dynamic loss scaling, which keeps float16 gradients from underflowing."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from zoo.engine import devices, dtypes, ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.optim import Optimizer
from zoo.engine.tensors import Tensor


class _Settings(NamedTuple):
    growth_factor: float
    backoff_factor: float
    growth_interval: int


class _Progress(NamedTuple):
    """Where one optimizer stands in the current iteration, as 0-d bool tensors."""

    unscaled: Tensor
    overflowed: Tensor


def _flag(device: str) -> Tensor:
    with tracing.suspended():
        return ops.zeros((), dtype=dtypes.boolean, device=device)


class GradScaler:
    """Scales the loss up, skips a step whose gradients overflow, and adapts the scale.

    Everything that changes is a tensor and no decision reads one on the host, so each of `scale`,
    `unscale_`, `step` and `update` may be inside a compiled function or outside it.
    """

    def __init__(
        self,
        device: str = "cpu",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        device = devices.resolve("GradScaler", device)
        self._enabled = enabled
        self._scale = ops.zeros((), dtype=dtypes.float32, device=device)
        self._clean_steps = ops.zeros((), dtype=dtypes.int64, device=device)
        self._overflowed = _flag(device)
        self._progress: WeakKeyDictionary[Optimizer, _Progress] = WeakKeyDictionary()
        self._configure(init_scale, _Settings(growth_factor, backoff_factor, growth_interval))

    def _configure(self, scale: float, settings: _Settings) -> None:
        growth, backoff, interval = settings
        if not (0 < scale < math.inf and 0 < backoff < 1 < growth and interval >= 1):
            raise ValueError(
                "GradScaler: needs a scale above 0, growth_factor above 1, backoff_factor between "
                f"0 and 1, and growth_interval of 1 or more; got {scale}, {growth}, {backoff} "
                f"and {interval}"
            )
        self._scale.fill_(scale)
        self._settings = settings

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return float(self._scale.item()) if self._enabled else 1.0

    def scale(self, outputs: Tensor) -> Tensor:
        return outputs.float() * self._scale if self._enabled else outputs

    def unscale_(
        self, optimizer: Optimizer, agree: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        """Divide the gradients by the scale, as clipping needs. A second call changes nothing.

        `agree` turns this worker's finding of an overflow into that of all workers.
        """
        if not self._enabled:
            return
        if optimizer not in self._progress:
            self._progress[optimizer] = _Progress(*(_flag(self._scale.device) for _ in range(2)))
        unscaled, overflowed = self._progress[optimizer]
        with no_grad(), tracing.scope(phase="update"):
            factor = (1 / self._scale).masked_fill(unscaled, 1.0)
            found = overflowed
            for param in optimizer.parameters():
                if param.grad is not None:
                    found = found | ~param.grad.mul_(factor).isfinite().all()
            found = agree(found) if agree else found
            self._overflowed.copy_(self._overflowed | found)
            overflowed.copy_(found)
            unscaled.fill_(True)

    def step(self, optimizer: Optimizer) -> None:
        """Take the optimizer's step, unless one of its gradients is infinite or NaN."""
        if not self._enabled:
            optimizer.step()
            return
        self.unscale_(optimizer)
        optimizer.step(skip=self._progress[optimizer].overflowed)
        for flag in self._progress[optimizer]:
            flag.fill_(False)

    def update(self, new_scale: float | None = None) -> None:
        """End the iteration: lower the scale after an overflow, raise it after a run of none."""
        if not self._enabled:
            return
        tracing.guard(lambda: (self._settings, len(self._progress)))
        with tracing.scope(phase="update"):
            if new_scale is None:
                self._adapt()
            else:
                self._configure(new_scale, self._settings)
            self._overflowed.fill_(False)
            for progress in self._progress.values():
                for flag in progress:
                    flag.fill_(False)

    def _adapt(self) -> None:
        growth, backoff, interval = self._settings
        clean_steps = (self._clean_steps + 1).masked_fill(self._overflowed, 0)
        due = clean_steps >= interval
        grown = self._scale * growth
        kept = ops.where(due & grown.isfinite(), grown, self._scale)
        self._scale.copy_(ops.where(self._overflowed, self._scale * backoff, kept))
        self._clean_steps.copy_(clean_steps.masked_fill(due, 0))

    def state_dict(self) -> dict[str, Any]:
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            **self._settings._asdict(),
            "_growth_tracker": self._clean_steps.item(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._enabled:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise ValueError(
                f"GradScaler.load_state_dict: missing {', '.join(missing)}; "
                "a scaler that is not enabled saves nothing"
            )
        settings = _Settings(*(state_dict[name] for name in _Settings._fields))
        self._configure(state_dict["scale"], settings)
        self._clean_steps.fill_(state_dict["_growth_tracker"])
