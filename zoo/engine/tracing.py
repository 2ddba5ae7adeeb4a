"""Recording what a function asks for, and what that depended on, without running any of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from zoo.engine import modes
from zoo.engine.graph import Node
from zoo.engine.guards import MISSING, Guards, Lookup
from zoo.engine.memory import Buffer, View

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.guards = Guards()
        self.modules: dict[int, object] = {}  # Those that are guarded, by identity.
        self.preludes: dict[Callable[[], object], None] = {}
        self.effects: list[Callable[[], object]] = []
        # What each tensor from outside was like when first met. Tensors hash by identity.
        self.requires_grad: dict[Tensor, bool] = {}
        self.grads_found: dict[Tensor, View | None] = {}
        # `.grad` as the traced code sees it. The real one changes only when the plan runs.
        self.grads: dict[Tensor, Tensor | None] = {}

    def stand_in(self, view: View) -> View:
        """A view like `view`, of a buffer that each replay binds afresh."""
        return view._replace(buffer=Buffer(view.byte_extent, view.device, None, self), offset=0)


def is_tracing() -> bool:
    return modes.current.trace is not None


def suspended() -> AbstractContextManager[None]:
    """Run ops at once, even while tracing: for state that must outlive the trace."""
    return modes.using(trace=None)


def guard(read: Callable[[], object]) -> None:
    """Let the plan being traced be replayed only while `read()` gives what it gives now."""
    if trace := modes.current.trace:
        trace.guards.add_reading(read)


def guard_entry(lookup: Lookup, owner: object, key: Hashable) -> Any:
    """An attribute or item, or MISSING. The plan being traced is replayed only while it stays."""
    value = lookup(owner, key, MISSING)
    if trace := modes.current.trace:
        trace.guards.add_entry(lookup, owner, key, value)
    return value


def precede(prelude: Callable[[], object]) -> None:
    """Call `prelude` now, if nothing is being traced, or else before each replay."""
    if trace := modes.current.trace:
        trace.preludes[prelude] = None
    else:
        prelude()


def repeat(effect: Callable[[], object]) -> None:
    """Call `effect` after each replay of the plan being traced."""
    if trace := modes.current.trace:
        trace.effects.append(effect)


def scope(**labels: object) -> AbstractContextManager[None]:
    """Label the kernels launched within by `layer` or `phase`, for the profile."""
    return modes.using(**labels)
