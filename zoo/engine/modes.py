"""The settings that each thread runs ops under."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.engine.dtypes import DType
    from zoo.engine.graph import Phase
    from zoo.engine.tracing import Trace


class Modes(threading.local):
    grad_enabled: bool = True
    autocast: DType | None = None
    trace: Trace | None = None
    layer: object = None
    phase: Phase = "forward"


current = Modes()


@contextmanager
def using(**settings: object) -> Iterator[None]:
    saved = {name: getattr(current, name) for name in settings}
    vars(current).update(settings)
    try:
        yield
    finally:
        vars(current).update(saved)
