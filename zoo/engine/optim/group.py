"""A parameter group: a mapping whose changes a compiled step follows."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import partial
from typing import Any

from zoo.engine import ops, tracing
from zoo.engine.cuda import runtime
from zoo.engine.tensors import Tensor
from zoo.engine.watching import guard_same


def check_rate(value: float) -> float:
    rate = float(value)
    if not 0 <= rate < math.inf:
        raise ValueError(f"lr must be a finite number, at least 0, not {value}")
    return rate


def _overwrite(number: Tensor, value: float) -> None:
    """`fill_` would prepare a kernel for each new value, which takes longer than a small step."""
    if number.device == "cpu":
        number.numpy()[()] = value
    else:
        runtime.module().write_number(number._view.address, value)


class ParamGroup(MutableMapping[str, Any]):
    """Parameters and their settings.

    A value read during a trace becomes a constant of the plan, so each read is guarded. The
    learning rate changes too often for that: updates read the 0-d tensor `descent`, which holds
    minus the rate, so that a step is one multiply-add.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries: dict[str, Any] = {}
        # One reader a setting, so that a replay checks it once and not once a parameter.
        self._readers: dict[str, Callable[[], Any]] = {}
        self._descents: dict[str, Tensor] = {}
        self.update(entries)

    @property
    def settings(self) -> dict[str, Any]:
        """All that an update reads, besides `descent`."""
        return {key: value for key, value in self._entries.items() if key not in ("params", "lr")}

    @classmethod
    def of_one(cls, param: Tensor, settings: Mapping[str, Any], descent: Tensor) -> "ParamGroup":
        group = cls({**settings, "params": [param]})
        group._descents[param.device] = descent
        return group

    @property
    def descent(self) -> Tensor:
        """On the parameters' device, which may have changed since the group was made."""
        tracing.guard(self._device)
        if (device := self._device()) not in self._descents:
            with tracing.suspended():
                self._descents[device] = ops.full((), -self._entries["lr"], device=device)
        return self._descents[device]

    def _device(self) -> str:
        return next((param.device for param in self._entries["params"]), "cpu")

    def __getitem__(self, key: str) -> Any:
        if tracing.is_tracing():
            if key == "params":
                guard_same(lambda: self._entries.get(key, ()))
            else:
                tracing.guard(self._readers.setdefault(key, partial(self._snapshot, key)))
        return self._entries[key]

    def _snapshot(self, key: str) -> Any:
        value = self._entries.get(key)
        return tuple(value) if isinstance(value, list) else value

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            if tracing.is_tracing():
                raise RuntimeError(
                    "a replay cannot repeat an assignment to a group's lr: set the rate, step the "
                    "scheduler and make the optimizer outside the compiled step"
                )
            value = check_rate(value)
            for descent in self._descents.values():
                _overwrite(descent, -value)
        self._entries[key] = value

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr({**self._entries, "params": f"<{len(self._entries['params'])} tensors>"})
