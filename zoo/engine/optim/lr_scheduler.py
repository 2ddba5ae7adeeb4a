"""Learning-rate schedules: plain functions of the step, and PyTorch's classes on top of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.engine.optim.optimizer import Optimizer

Schedule = Callable[[int], float]

_DEFAULTS: dict[str, dict[str, Any]] = {
    "constant": {},
    "step": {"gamma": 0.1, "step_size": None, "milestones": None},
    "exponential": {"gamma": None, "end_factor": 0.01},
    "linear": {"end_factor": 0.0},
    "cosine": {"end_factor": 0.0},
}


def schedule(kind: str, total_steps: int, warmup_steps: int = 0, **settings: Any) -> Schedule:
    """Return the function from a step, counted from 0, to the factor on the base learning rate.

    The factor rises in a straight line to 1 at the last warm-up step. Then, by `kind`:

    - "constant" stays at 1.
    - "step" multiplies by `gamma` (0.1) at each of the steps in `milestones`, or every
      `step_size` steps; given neither, at a half and at three quarters of `total_steps`.
    - "exponential" multiplies by `gamma` at each step; without it, by what brings the factor to
      `end_factor` (0.01) at `total_steps`.
    - "linear" and "cosine" fall to `end_factor` (0) at `total_steps`, and stay there.
    """
    if kind not in _DEFAULTS:
        raise ValueError(f"schedule: unknown kind {kind!r}; choose from {', '.join(_DEFAULTS)}")
    if unknown := sorted(settings.keys() - _DEFAULTS[kind].keys()):
        known = ", ".join(_DEFAULTS[kind]) or "none"
        raise TypeError(f"schedule: {kind!r} has no setting {unknown[0]!r}; its settings: {known}")
    if total_steps < 1 or warmup_steps < 0:
        raise ValueError(
            "schedule: total_steps must be at least 1 and warmup_steps at least 0, "
            f"not {total_steps} and {warmup_steps}"
        )
    for one, other in (("step_size", "milestones"), ("gamma", "end_factor")):
        if settings.get(one) is not None and settings.get(other) is not None:
            raise ValueError(f"schedule: give {one} or {other}, not both")
    for name in ("gamma", "end_factor"):
        if settings.get(name) is not None and not 0 <= settings[name] < math.inf:
            raise ValueError(f"schedule: {name} must be at least 0, not {settings[name]}")
    if settings.get("step_size") is not None:
        _check_length("schedule", "step_size", settings["step_size"])
    given = {name: value for name, value in settings.items() if value is not None}
    decay = _decay(kind, total_steps, warmup_steps, _DEFAULTS[kind] | given)
    return lambda step: (step + 1) / warmup_steps if step < warmup_steps else decay(step)


def _decay(kind: str, total: int, warmup: int, settings: Mapping[str, Any]) -> Schedule:
    length = max(total - warmup, 1)
    if kind == "constant":
        return lambda step: 1.0
    if kind == "step":
        gamma, size, milestones = settings["gamma"], settings["step_size"], settings["milestones"]
        if size is not None:
            return lambda step: math.pow(gamma, step // size)
        if milestones is None:
            milestones = (math.ceil(total / 2), math.ceil(total * 3 / 4))
        drops = tuple(milestones)
        return lambda step: math.pow(gamma, _passed(drops, step))
    end = settings["end_factor"]
    if kind == "exponential":
        rate = end ** (1 / length) if settings["gamma"] is None else settings["gamma"]
        return lambda step: math.pow(rate, step - warmup)
    curve = _line if kind == "linear" else _cosine
    return lambda step: curve(1.0, end, min((step - warmup) / length, 1.0))


def _passed(milestones: Iterable[int], step: int) -> int:
    return sum(milestone <= step for milestone in milestones)


def _line(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _cosine(start: float, end: float, progress: float) -> float:
    return _line(start, end, (1 - math.cos(math.pi * progress)) / 2)


def _check_length(owner: str, name: str, steps: int) -> int:
    if steps < 1:
        raise ValueError(f"{owner}: {name} must be at least 1, not {steps}")
    return steps


class LRScheduler:
    """Moves each group's rate at every call to `step`, which belongs outside a compiled function.

    A subclass overrides `factor` or `get_lr`. Rates move by the ratio of one factor to the last,
    so several schedulers on one optimizer compound.
    """

    eta_min = 0.0

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = optimizer.param_groups
        if last_epoch != -1 and any("initial_lr" not in group for group in groups):
            raise KeyError("to resume a schedule, first load the optimizer's state: no initial_lr")
        self.optimizer = optimizer
        self.base_lrs: list[float] = [
            group.setdefault("initial_lr", group["lr"]) for group in groups
        ]
        self.last_epoch = last_epoch
        self.step()

    def factor(self, epoch: int) -> float:
        """The share of the initial rate, above `eta_min`, that is left at `epoch`."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        now = self.factor(self.last_epoch)
        before = self.factor(self.last_epoch - 1) if self.last_epoch else 1.0
        if before == 0:
            return [_line(self.eta_min, base, now) for base in self.base_lrs]
        return [_line(self.eta_min, rate, now / before) for rate in self.get_last_lr()]

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        self.last_epoch += 1
        try:
            for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=False):
                group["lr"] = rate
        except BaseException:
            self.last_epoch -= 1
            raise

    def state_dict(self) -> dict[str, Any]:
        """The schedule's position and settings. The rates are in the optimizer's state."""
        code = ("optimizer", "lr_lambdas")
        return {name: value for name, value in vars(self).items() if name not in code}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in self.state_dict()})


class LambdaLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Schedule | Sequence[Schedule], last_epoch: int = -1
    ) -> None:
        groups = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * groups if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != groups:
            raise ValueError(f"LambdaLR: {len(self.lr_lambdas)} functions for {groups} groups")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = _check_length("StepLR", "step_size", step_size)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def factor(self, epoch: int) -> float:
        return math.pow(self.gamma, epoch // self.step_size)


class MultiStepLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def factor(self, epoch: int) -> float:
        return math.pow(self.gamma, _passed(self.milestones, epoch))


class ExponentialLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def factor(self, epoch: int) -> float:
        return math.pow(self.gamma, epoch)


class LinearLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = _check_length("LinearLR", "total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def factor(self, epoch: int) -> float:
        return _line(self.start_factor, self.end_factor, min(epoch / self.total_iters, 1))


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = _check_length("CosineAnnealingLR", "T_max", T_max)
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def factor(self, epoch: int) -> float:
        return _cosine(1.0, 0.0, epoch / self.T_max)
