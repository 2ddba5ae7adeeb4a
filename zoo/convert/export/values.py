"""The engine's tensors as values of an ONNX graph, in which nothing can be changed in place."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zoo.convert.graph import Graph, Shape, Weight


class Inexpressible(Exception):
    """The model does something that the exporter cannot write in ONNX."""


@dataclass(eq=False)
class Value:
    """A tensor. A view keeps the step that made it, so it can follow a change to its base."""

    graph: Graph
    shape: Shape
    dtype: np.dtype[Any]
    stored: str | Weight | NDArray[Any] = ""  # The last two are tensors from outside the call.
    title: str = ""  # A buffer's name in the state_dict.
    base: "Value | None" = None
    from_base: Callable[[str], str] | None = None
    rearranged: dict[tuple["Value", ...], Weight] = field(default_factory=dict)
    _seen_base: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> NDArray[Any] | None:
        """The values, if they are known now."""
        stored = self.stored.array if isinstance(self.stored, Weight) else self.stored
        return None if isinstance(stored, str) else stored

    @property
    def name(self) -> str:
        if self.base and self.from_base and (current := self.base.name) != self._seen_base:
            self.stored, self._seen_base = self.from_base(current), current
        return self.graph.value(self.stored)

    def as_type(self, dtype: DTypeLike) -> str:
        return self.name if self.dtype == dtype else self.graph.cast(self.name, dtype)

    def write(self, name: str) -> None:
        """Give the tensor new values, and so its base and the base's other views too."""
        root, steps = self, []
        while root.base and root.from_base:
            steps.append(root.from_base)
            root = root.base
        if root.array is not None:
            raise Inexpressible("it changes a tensor that outlives the call")
        if not steps:
            self.stored = name
            return
        # Taking the same view of the elements' numbers tells where each one lies in the root.
        graph = self.graph
        positions = graph.op("Reshape", graph.count_to(math.prod(root.shape)), root.shape)
        for step in reversed(steps):
            positions = step(positions)
        flat = (graph.op("Reshape", value, [-1]) for value in (root.name, positions, name))
        root.stored = graph.op("Reshape", graph.op("ScatterElements", *flat), root.shape)


def typed(graph: Graph, operand: Value | float, dtype: DTypeLike) -> str:
    return operand.as_type(dtype) if isinstance(operand, Value) else graph.scalar(operand, dtype)
