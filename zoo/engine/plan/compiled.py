"""`compile`: choosing, or making, the plan for each call."""

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from zoo.engine import devices, modes, watching
from zoo.engine.garbage import uncollected
from zoo.engine.memory import Buffer
from zoo.engine.plan.call import Call
from zoo.engine.plan.executable import KernelTime
from zoo.engine.plan.replay import Replay

P = ParamSpec("P")
R = TypeVar("R")

MAX_PLANS = 16


class Compiled(Generic[P, R]):
    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._plans: list[tuple[Hashable, Replay]] = []  # The most recently used comes first.
        # Buffers that came as arguments, yet that the function also reaches by itself.
        self._pinned: set[Buffer] = set()
        self._traces_in_a_row = 0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if modes.current.trace:
            return cast(R, self._traced((args, kwargs)))
        replay, call = self._plan((args, kwargs))
        result: R = replay.run(call)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(cast(Any, self), instance)

    def profile(self, *args: Any, repeats: int = 5, **kwargs: Any) -> list[KernelTime]:
        """Make real calls, one to warm up and `repeats` more, and time each kernel."""
        self(*args, **kwargs)
        runs: dict[Replay, list[list[float]]] = {}
        for _ in range(max(repeats, 1)):
            replay, call = self._plan((args, kwargs))
            runs.setdefault(replay, []).append([])
            replay.run(call, runs[replay][-1])
        return replay.executable.report(runs[replay])

    @property
    def flops(self) -> int:
        """The operations of the last call, as direct algorithms count them."""
        return sum(node.flops for _, replay in self._plans[:1] for node in replay.executable.nodes)

    def _plan(self, arguments: Any) -> tuple[Replay, Call]:
        call = Call(arguments, self._pinned)
        state = modes.current
        machine = devices.configuration("cpu"), devices.configuration("cuda")
        key = (call.key, state.grad_enabled, state.autocast, machine)
        for entry in self._plans:
            if entry[0] == key and entry[1].holds(call):
                self._traces_in_a_row = 0
                break
        else:
            self._count_trace()
            with uncollected():  # Or a growing graph is walked again and again, to no purpose.
                entry = key, Replay(self._traced, call)
        if not self._plans or entry is not self._plans[0]:
            self._plans = [entry, *(e for e in self._plans if e is not entry)][:MAX_PLANS]
        if shared := entry[1].reached.intersection(call.origins):
            # The passes took these for two buffers, and may have reordered their uses.
            self._pinned |= shared
            return self._plan(arguments)
        return entry[1], call

    def _count_trace(self) -> None:
        self._traces_in_a_row += 1
        if self._traces_in_a_row == MAX_PLANS:
            warnings.warn(
                f"compile: each of the last {MAX_PLANS} calls was traced anew, which is slow. A "
                "shape, a plain argument, a variable or a module's attribute changes at every "
                "call: keep such a value in a tensor.",
                RuntimeWarning,
                stacklevel=4,
            )

    def _traced(self, arguments: Any) -> Any:
        args, kwargs = arguments
        watching.watch(self._function, args, kwargs)
        return self._function(*args, **kwargs)


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Trace `function` on its first call, and replay the fused plan on later ones."""
    return Compiled(function)
