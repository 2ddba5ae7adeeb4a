"""Turning Ctrl-C and SIGTERM into a request that the loop answers between two steps."""

import signal
import time
from types import FrameType
from typing import Self

# `timeout` and job schedulers signal a process and then its group: that is still one request.
ECHO_SECONDS = 1.0


class Interrupts:
    """While entered, a first signal sets `received`, and a later one interrupts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0

    def __enter__(self) -> Self:
        self._previous = {
            number: signal.signal(number, self._handle)
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
        elif time.monotonic() - self._received_at > ECHO_SECONDS:
            raise KeyboardInterrupt
