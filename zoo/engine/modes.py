"""The settings that each thread runs ops under."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.engine.dtypes import DType
    from zoo.engine.graph import Phase
    from zoo.engine.tracing import Trace


class Modes(threading.local):
    grad_enabled: bool = True
    autocast: DType | None = None
    batch_rows: tuple[int, int] | None = None  # See ops/random.py.
    trace: Trace | None = None
    layer: object = None
    phase: Phase = "forward"


current = Modes()


class using(ContextDecorator):
    """A reusable context, or a decorator, within which some settings differ."""

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self._outer: list[dict[str, object]] = []

    def _recreate_cm(self) -> using:
        return using(**self._settings)  # A decorated function may run on two threads.

    def __enter__(self) -> None:
        self._outer.append({name: getattr(current, name) for name in self._settings})
        vars(current).update(self._settings)

    def __exit__(self, *exception: object) -> None:
        vars(current).update(self._outer.pop())
