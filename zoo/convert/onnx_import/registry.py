"""The table of operators. An operator is a function, and its signature says how to call it.

Its parameters are the node's inputs, in order, and then its attributes, by name. So one function
serves the opsets in which `axes`, say, is an attribute and those in which it is an input.

| Annotation | The function gets |
|---|---|
| `Tensor` | a tensor on the device |
| `Value` | a tensor or a host array, whichever the value is |
| `Described` | the same, and reads only its shape and type |
| `Array`, `Ints`, `int`, `float` | the value on the host; `compile` needs it to be there already |
| `Literal[...]` | an attribute; a file with any other choice is refused |
| `*inputs` | all the remaining inputs |

A parameter named `context` gets the `Context`, and one named `outputs` the number of outputs.
"""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.values import Value, is_host, to_array, to_tensor
from zoo.engine import Tensor, modes
from zoo.engine.ops.normalization import Peers

Ints = list[int]
Described = Annotated[Value, "only its shape and type"]
Function = TypeVar("Function", bound=Callable[..., Any])
Slot = Literal["tensor", "value", "described", "host"]

_HOST_READERS: dict[object, Callable[[Any], Any]] = {
    Array: to_array,
    Ints: lambda value: to_array(value).reshape(-1).tolist(),
    int: lambda value: int(to_array(value).item()),
    float: lambda value: float(to_array(value).item()),
}
_HOST_READERS |= {kind | None: read for kind, read in _HOST_READERS.items()}  # type: ignore[operator]


@dataclass(frozen=True)
class Context:
    device: str = "cpu"
    training: bool = False
    # How many times over the graph runs at once, if its fixed batch size is not the one given.
    samples: int = 0
    # In a file that was exported for training, each node says whether it takes part.
    follows_nodes: bool = False
    # The running statistics that batch-norm may update, and those that it must use as they are.
    learning: Set[Tensor] = frozenset()
    frozen: Set[Tensor] = frozenset()
    peers: Callable[[Tensor], Peers | None] | None = None
    # Counts the rounds of all the loops in one call of a model.
    rounds: Iterator[int] = field(default_factory=itertools.count)


class Operator:
    def __init__(
        self,
        function: Callable[..., Any],
        since: int,
        host: Callable[..., Any] | None,
        traits: Set[str],
    ) -> None:
        self.function, self.since, self.host, self.traits = function, since, host, traits
        self.parameters = inspect.signature(function).parameters
        listed = self.parameters.values()
        self._named = [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]
        self.rest = next((p.name for p in listed if p.kind is p.VAR_POSITIONAL), None)
        self._readers = {p.name: _HOST_READERS.get(p.annotation) for p in listed}
        self._lifted = {p.name for p in listed if p.annotation in (Tensor, Tensor | None)}

    def slot(self, position: int) -> Slot:
        """What becomes of the input at this position."""
        name = self._named[position] if position < len(self._named) else self.rest or ""
        if name in self._lifted:
            return "tensor"
        if self._readers[name]:
            return "host"
        return "described" if self.parameters[name].annotation == Described else "value"

    def objections(self, attributes: Mapping[str, Any]) -> list[str]:
        """The attributes, or choices for them, that the function does not implement."""
        found = []
        for name, value in attributes.items():
            kind = self.parameters[name].annotation if name in self.parameters else None
            if kind is None or (get_origin(kind) is Literal and value not in get_args(kind)):
                found.append(name if kind is None else f"{name}={value!r}")
        return found

    def bind(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The inputs by the names of their parameters, without those that are left out."""
        named = {k: v for k, v in zip(self._named, inputs, strict=False) if v is not None}
        return named | {self.rest: list(inputs[len(self._named) :])} if self.rest else named

    def __call__(
        self, inputs: Mapping[str, Any], attributes: Mapping[str, Any], context: Context
    ) -> tuple[Any, ...]:
        if "random" in self.traits or not all(map(is_host, inputs.values())):
            return self._apply(self.function, inputs, attributes, context)
        with np.errstate(all="ignore"):
            if self.host:
                given = inputs[self.rest] if self.rest else inputs.values()
                return (np.asarray(self.host(*given, **attributes)),)
            if not self._lifted.intersection(inputs):
                return self._apply(self.function, inputs, attributes, context)
        # What NumPy has no form for, the engine computes at once, also while tracing.
        with modes.using(trace=None, autocast=None):
            results = self._apply(self.function, inputs, attributes, replace(context, device="cpu"))
            return tuple(to_array(result) for result in results)

    def _apply(
        self,
        function: Callable[..., Any],
        inputs: Mapping[str, Any],
        attributes: Mapping[str, Any],
        context: Context,
    ) -> tuple[Any, ...]:
        given = dict(attributes)
        for name, value in inputs.items():
            if read := self._readers[name]:
                value = read(value)
            elif name in self._lifted and name == self.rest:
                value = [to_tensor(item, context.device) for item in value]
            elif name in self._lifted:
                value = to_tensor(value, context.device)
            given[name] = value
        if "context" in self.parameters:
            given["context"] = context
        leading = []
        if self.rest:
            leading = [given.pop(name, None) for name in self._named] + given.pop(self.rest)
        results = function(*leading, **given)
        results = results if isinstance(results, tuple) else (results,)
        return tuple(np.asarray(r) if isinstance(r, np.generic) else r for r in results)


OPERATORS: dict[str, list[Operator]] = defaultdict(list)
Trait = Literal["elementwise", "eager", "random"]


def operator(
    name: str, *traits: Trait, since: int = 1, host: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Register a function for the opsets from `since` on. `host` is its form for NumPy arrays.

    An "eager" operator reads its tensors on the host, so `compile` cannot replay it.
    """

    def register(function: Function) -> Function:
        OPERATORS[name].append(Operator(function, since, host, frozenset(traits)))
        OPERATORS[name].sort(key=lambda entry: -entry.since)
        return function

    return register


def find(op: str, opset: int) -> Operator | None:
    return next((entry for entry in OPERATORS.get(op, ()) if entry.since <= opset), None)


def implementation(op: str, opset: int) -> Operator:
    """For a graph that has passed its checks."""
    found = find(op, opset)
    assert found is not None, op
    return found
