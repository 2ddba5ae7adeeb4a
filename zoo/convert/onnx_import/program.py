"""Running a graph, node by node."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from zoo.convert.onnx_import import batching
from zoo.convert.onnx_import.graph import Graph, Node
from zoo.convert.onnx_import.registry import Context, implementation
from zoo.engine import cuda

# What an operator raises for inputs that it cannot take, such as a sequence in place of a tensor.
FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)


class NodeError(ValueError):
    """A fault that names the node in which it arose."""


class Step:
    def __init__(self, node: Node, opset: int) -> None:
        self.node = node
        self._operator = implementation(node.op, opset)
        self._bodies = {name: Program(body) for name, body in node.bodies.items()}
        self._captured = [name for body in node.bodies.values() for name in body.captured]
        self._attributes = dict(node.attributes)
        if "outputs" in self._operator.parameters:
            self._attributes["outputs"] = len(node.outputs)

    def run(self, values: dict[str, Any], context: Context) -> None:
        """Add the node's outputs to `values`."""
        node = self.node
        try:
            inputs = self._operator.bind([values[name] if name else None for name in node.inputs])
            if self._bodies:
                results = self._run_bodies(inputs, values, context)
            elif context.samples:
                results = batching.apply(node.op, self._operator, inputs, self._attributes, context)
            else:
                results = self._operator(inputs, self._attributes, context)
            if len(results) < len(node.outputs):
                raise ValueError(f"it gives {len(results)} of its {len(node.outputs)} outputs")
        except (NodeError, cuda.CudaError, cuda.OutOfMemoryError):
            raise
        except FAULTS as error:
            raise NodeError(f"{node}: {error}") from error
        values.update(zip(node.outputs, results, strict=False))

    def _run_bodies(
        self, inputs: dict[str, Any], values: Mapping[str, Any], context: Context
    ) -> tuple[Any, ...]:
        def run(inputs: dict[str, Any], outer: dict[str, Any], context: Context) -> tuple[Any, ...]:
            bodies = {k: partial(body.run, outer, context) for k, body in self._bodies.items()}
            return self._operator(inputs, self._attributes | bodies, context)

        outer = {name: values[name] for name in self._captured}
        return batching.one_by_one(run, context, inputs, outer)


class Program:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        needed = {port.name for port in graph.outputs}
        self._steps: list[tuple[Step, set[str]]] = []
        for node in reversed(graph.nodes):
            last_uses = {*node.reads(), *node.outputs} - needed
            needed.update(last_uses)
            self._steps.append((Step(node, graph.opset), last_uses))
        self._steps.reverse()

    def __deepcopy__(self, memo: object) -> "Program":
        return self  # It holds no state.

    def run(self, outer: Mapping[str, Any], context: Context, inputs: Sequence[Any]) -> list[Any]:
        graph = self._graph
        if len(inputs) != len(graph.inputs):
            raise ValueError(f"its body takes {len(graph.inputs)} inputs, and gets {len(inputs)}")
        values = {**outer, **graph.constants}
        values.update(zip((port.name for port in graph.inputs), inputs, strict=True))
        for step, last_uses in self._steps:
            step.run(values, context)
            for name in last_uses:  # Eager mode frees a value as soon as nothing holds it.
                values.pop(name, None)
        return [values[port.name] for port in graph.outputs]
