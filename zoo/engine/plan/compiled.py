"""`compile`: choosing, or making, the plan for each call."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar, cast

from zoo.engine import cpu, modes, tracing
from zoo.engine.memory import Buffer
from zoo.engine.plan.executable import KernelTime
from zoo.engine.plan.replay import Call, Replay

P = ParamSpec("P")
R = TypeVar("R")

MAX_PLANS = 16
_PLAIN = (bool, int, float, str, type(None))


class Compiled(Generic[P, R]):
    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._plans: list[tuple[Hashable, Replay]] = []  # The most recently used comes first.
        # Buffers that came as arguments, yet that the function also reaches by itself.
        self._pinned: set[Buffer] = set()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if modes.current.trace:
            return cast(R, self._traced((args, kwargs)))
        replay, call = self._plan((args, kwargs))
        return cast(R, replay.run(call))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(cast(Any, self), instance)

    def profile(self, *args: Any, repeats: int = 5, **kwargs: Any) -> list[KernelTime]:
        """Make real calls, one to warm up and `repeats` more, and time each kernel."""
        self(*args, **kwargs)
        runs: dict[Replay, list[list[float]]] = {}
        for _ in range(max(repeats, 1)):
            replay, call = self._plan((args, kwargs))
            replay.run(call)
            runs.setdefault(replay, []).append(replay.executable.last_seconds())
        return replay.executable.report(runs[replay])

    def _plan(self, arguments: Any) -> tuple[Replay, Call]:
        call = Call(arguments, self._pinned)
        state = modes.current
        key = (call.key, state.grad_enabled, state.autocast, cpu.isa(), cpu.get_num_threads())
        entry = next((e for e in self._plans if e[0] == key and e[1].holds(call)), None)
        entry = entry or (key, Replay(self._traced, call))
        self._plans = [entry, *(e for e in self._plans if e is not entry)][:MAX_PLANS]
        if shared := entry[1].captured.intersection(call.places):
            # The passes took these for two buffers, and may have reordered their uses.
            self._pinned |= shared
            return self._plan(arguments)
        return entry[1], call

    def _traced(self, arguments: Any) -> Any:
        result = self._function(*arguments[0], **arguments[1])
        for read in _variables(self._function):
            tracing.guard(read)
        return result


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Trace `function` on its first call, and replay the fused plan on later ones."""
    return Compiled(function)


class _Identity:
    """Compares plain values by value and all else by identity, whatever its `==` does."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Identity) or type(other.value) is not type(self.value):
            return False
        return other.value is self.value or (
            isinstance(self.value, _PLAIN) and other.value == self.value
        )


def _variables(function: Any) -> Iterator[Callable[[], _Identity]]:
    """Readers of the global and enclosing variables that `function` itself names."""

    def from_cell(cell: Any) -> _Identity:
        try:
            return _Identity(cell.cell_contents)
        except ValueError:
            return _Identity(None)

    def from_globals(name: str) -> _Identity:
        return _Identity(function.__globals__.get(name))

    if code := getattr(function, "__code__", None):
        yield from (functools.partial(from_cell, cell) for cell in function.__closure__ or ())
        names = (name for name in code.co_names if name in function.__globals__)
        yield from (functools.partial(from_globals, name) for name in names)
