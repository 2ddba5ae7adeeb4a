"""The table from the engine's functions to the ONNX operators that do the same."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from zoo.convert.export.values import Inexpressible, Value
from zoo.convert.graph import Graph, Shape

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Op:
    """What a rule is given first. The engine function's own arguments follow, by name."""

    graph: Graph
    name: str  # Of the engine's function, for a rule that serves several.
    results: list[Value]  # Their shapes and types.

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def shape(self) -> Shape:
        require(None not in self.result.shape, "its shape does not follow from the free sizes")
        return self.result.shape

    def as_result(self, name: str, dtype: DTypeLike) -> str:
        """A value that was computed in `dtype`, in the result's own type."""
        return name if self.result.dtype == dtype else self.graph.cast(name, self.result.dtype)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value.name if isinstance(value, Value) else value for value in inputs]
        while names and names[-1] is None:
            names.pop()
        return self.graph.op(operator, *names, **attributes)


ViewStep = Callable[[str], str]


@dataclass(frozen=True)
class Rule:
    """`write` returns the results' names or, for a view, the step from its input's name.

    Where `applies` is false of a call's arguments, the ops within the function are exported.
    """

    write: Callable[..., str | Sequence[str] | ViewStep]
    applies: Callable[..., object]


RULES: dict[CodeType, Rule] = {}


def rule(
    *functions: Callable[..., Any], applies: Callable[..., object] = lambda **_: True
) -> Callable[[Function], Function]:
    def register(write: Function) -> Function:
        RULES.update({inspect.unwrap(f).__code__: Rule(write, applies) for f in functions})
        return write

    return register


def require(condition: object, text: str) -> None:
    if not condition:
        raise Inexpressible(text)


def integers(value: Any) -> list[int]:
    """Sizes or axes, however the engine lets them be nested."""
    return [n for item in value for n in integers(item)] if isinstance(value, tuple) else [value]


def axes_of(value: Value, dim: Any) -> list[int]:
    """The axes that a reduction's `dim` means. None and () mean all."""
    listed = integers(dim) if dim is not None and value.rank else []
    return [axis % value.rank for axis in listed] or list(range(value.rank))
