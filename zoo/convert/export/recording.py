"""Recording which of the engine's ops a model calls, and with what.

The model runs under the engine's tracer, so no kernel runs and nothing is changed. Calls are seen
through Python's profiling hook, which costs the engine nothing when nobody exports.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from zoo.convert.export.rules import Rule
from zoo.convert.export.values import Inexpressible
from zoo.engine import Tensor, dispatch, modes, nn, tracing
from zoo.engine.memory import View


@dataclass
class Call:
    code: CodeType
    name: str
    arguments: dict[str, Any]
    place: str  # For messages: the public op, and the line that called it.
    layer: object
    result: Any = None


@dataclass
class Recording:
    inputs: list[Tensor]
    calls: list[Call] = field(default_factory=list)
    result: Any = None


def record(
    forward: Callable[..., Any],
    examples: Sequence[tuple[Tensor, Sequence[int]]],
    known: Mapping[CodeType, Rule],
) -> Recording:
    """The calls of `known` functions. All others are looked into, down to the kernels.

    The inputs are like each example, but of the shape beside it.
    """
    with modes.using(trace=tracing.Trace(), grad_enabled=False, autocast=None):
        recording = Recording([example.new_empty(shape) for example, shape in examples])
        with _profiling(_Observer(recording.calls, known)):
            recording.result = forward(*recording.inputs)
    return recording


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


@contextmanager
def _profiling(observer: "_Observer") -> Iterator[None]:
    previous = sys.getprofile()
    sys.setprofile(observer.see)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
    if observer.unknown:
        raise Inexpressible(f"ONNX export does not cover {', '.join(observer.unknown)}")


class _Observer:
    def __init__(self, calls: list[Call], known: Mapping[CodeType, Rule]) -> None:
        self.unknown: dict[str, None] = {}
        self._calls, self._known = calls, known
        self._inside: FrameType | None = None

    def see(self, frame: FrameType, event: str, value: Any) -> None:
        if self._inside is not None:
            if frame is self._inside and event == "return":
                self._inside, self._calls[-1].result = None, _frozen(value)
                if value is None:  # It raised, and the caller may carry on without it.
                    self._calls.pop()
        elif event == "call":
            code = frame.f_code
            if code in self._known:
                names = inspect.getargs(code)
                listed = filter(None, (*names.args, names.varargs, names.varkw))
                arguments = {name: _frozen(frame.f_locals[name]) for name in listed}
                if self._known[code].applies(**arguments):
                    name = frame.f_locals.get("op", code.co_name)
                    self._calls.append(Call(code, name, arguments, _place(frame), _layer(frame)))
                    self._inside = frame
            elif code is dispatch.submit.__code__:  # A kernel that no known op explains.
                self.unknown[_place(frame)] = None


def _frozen(value: Any) -> Any:
    """A copy that the model cannot change later, as it can a list that it passed to `cat`."""
    is_sequence = isinstance(value, list | tuple | range) and not isinstance(value, View)
    return tuple(map(_frozen, value)) if is_sequence else value


def _place(frame: FrameType) -> str:
    op = frame.f_code.co_name
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("zoo.engine"):
        if frame.f_code.co_name == "forward":
            return f"{op} (in {type(frame.f_locals['self']).__name__})"
        op, frame = frame.f_locals.get("op", frame.f_code.co_name), frame.f_back
    return f"{op} ({frame.f_code.co_filename}, line {frame.f_lineno})"


def _layer(frame: FrameType | None) -> nn.Module | None:
    while frame and frame.f_code.co_name != "forward":
        frame = frame.f_back
    owner = frame.f_locals.get("self") if frame else None
    return owner if isinstance(owner, nn.Module) else None
