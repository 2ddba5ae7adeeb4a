"""An ONNX graph as plain Python objects, which are easier to rewrite than protobuf messages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]


class Port(NamedTuple):
    """An input or an output. A free size is a name or None, and an unknown rank has no shape."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        sizes = ["?" if size is None else str(size) for size in self.shape or ()]
        return f"{self.name}: {self.dtype} [{'...' if self.shape is None else ', '.join(sizes)}]"


@dataclass(frozen=True, eq=False)
class Node:
    """An input or output that is left out has the empty name."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    @property
    def bodies(self) -> dict[str, Graph]:
        return {key: value for key, value in self.attributes.items() if isinstance(value, Graph)}

    def reads(self) -> list[str]:
        """The inputs, and the values of the enclosing graphs that its bodies use."""
        captured = [name for body in self.bodies.values() for name in body.captured]
        return [name for name in self.inputs if name] + captured

    def __str__(self) -> str:
        return f"node {self.name or next(iter(self.outputs), '')!r} ({self.op})"


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in running order. A name that it reads and does not define comes from outside."""

    nodes: list[Node]
    inputs: list[Port]
    outputs: list[Port]
    constants: dict[str, Array]
    opset: int

    def walk(self) -> Iterator[Node]:
        """Every node, also those in the bodies of If, Loop and Scan."""
        for node in self.nodes:
            yield node
            for body in node.bodies.values():
                yield from body.walk()

    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def readers(self) -> dict[str, list[tuple[Node, int]]]:
        """The nodes that take each value, with its place among their inputs."""
        found: dict[str, list[tuple[Node, int]]] = {}
        for node in self.walk():
            for place, name in enumerate(node.inputs):
                found.setdefault(name, []).append((node, place))
        return found

    def defined(self) -> set[str]:
        return {*self.producers(), *self.constants, *(port.name for port in self.inputs)}

    @cached_property
    def captured(self) -> list[str]:
        read = [name for node in self.nodes for name in node.reads()]
        defined = self.defined()
        wanted = dict.fromkeys(read + [port.name for port in self.outputs])
        return [name for name in wanted if name not in defined]

    def pruned(self) -> Graph:
        """The graph without the nodes and constants that no output depends on."""
        needed, kept = {port.name for port in self.outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.reads())
                kept.append(node)
        constants = {name: value for name, value in self.constants.items() if name in needed}
        return replace(self, nodes=kept[::-1], constants=constants)

    def unused_name(self, stem: str) -> str:
        taken = {*self.defined(), *self.captured}
        while stem in taken:
            stem += "_"
        return stem
