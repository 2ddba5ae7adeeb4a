"""Finding the layers that exporters spell out in several nodes, to run each as one op."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from zoo.convert.onnx_import.graph import Graph, Node

# A pattern is a name to bind, a number that a constant must equal, or (operator, *inputs).
Pattern = Any
Match = dict[str, Any]  # It also holds "axis": the one that all the pattern's reductions take.

_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_DEVIATION = ("Sqrt", ("Add", ("ReduceMean", ("Pow", _CENTRED, 2.0)), "epsilon"))
_LAYER_NORM = ("Add", ("Mul", ("Div", _CENTRED, _DEVIATION), "scale"), "bias")
_SHIFTED = ("Sub", "x", ("ReduceMax", "x"))
_TOTAL = ("ReduceSum", ("Exp", _SHIFTED))
_SOFTMAXES = {
    "Softmax": ("Div", ("Exp", _SHIFTED), _TOTAL),
    "LogSoftmax": ("Sub", _SHIFTED, ("Log", _TOTAL)),
}
_LINEAR = ("Add", ("MatMul", "x", "weight"), "bias")
_GATE = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)
_GELUS = [
    ("Mul", ("Mul", "x", _GATE), 0.5),
    ("Mul", ("Mul", "x", 0.5), _GATE),
    ("Mul", "x", ("Mul", _GATE, 0.5)),
]


def fused(graph: Graph, weights: Mapping[str, tuple[int, ...]]) -> Graph:
    """The same function in fewer nodes, to run and not to store. `weights` has their shapes."""
    finder = _Finder(graph, weights)
    return replace(
        graph, nodes=[finder.rewritten(node) for node in graph.nodes if node.outputs]
    ).pruned()


class _Finder:
    def __init__(self, graph: Graph, weights: Mapping[str, tuple[int, ...]]) -> None:
        self._graph, self._weights, self._producers = graph, weights, graph.producers()

    def rewritten(self, node: Node) -> Node:
        def becomes(op: str, *inputs: str, **attributes: Any) -> Node:
            return Node(op, list(inputs), node.outputs, attributes, node.name)

        for pattern in _GELUS:
            if match := self._match(pattern, node.outputs[0], {}):
                return becomes("Gelu", match["x"])
        for op, pattern in _SOFTMAXES.items():
            match = self._match(pattern, node.outputs[0], {})
            # Before opset 13, a softmax takes all axes from the one that it names.
            if match and (self._graph.opset >= 13 or match["axis"] == -1):
                return becomes(op, match["x"], axis=match["axis"])
        if match := self._match(_LAYER_NORM, node.outputs[0], {"axis": -1}):
            epsilon, shape = self._number(match["epsilon"]), self._weights.get(match["scale"], ())
            if (
                epsilon is not None
                and len(shape) == 1
                and self._weights.get(match["bias"]) == shape
            ):
                inputs = match["x"], match["scale"], match["bias"]
                return becomes("LayerNormalization", *inputs, epsilon=epsilon)
        if match := self._match(_LINEAR, node.outputs[0], {}):
            shape = self._weights.get(match["weight"], ())
            is_shared = any(
                len(self._graph.readers[n]) > 1 for n in node.inputs if n != match["bias"]
            )
            if len(shape) == 2 and self._weights.get(match["bias"]) == shape[1:] and not is_shared:
                return becomes("Gemm", match["x"], match["weight"], match["bias"])
        return node

    def _number(self, name: str) -> float | None:
        value = self._graph.constants.get(name)
        return float(value) if value is not None and value.ndim == 0 else None

    def _match(self, pattern: Pattern, name: str, bound: Match) -> Match | None:
        if isinstance(pattern, str):
            return bound | {pattern: name} if bound.get(pattern, name) == name else None
        if isinstance(pattern, float):
            return bound if math.isclose(self._number(name) or 0, pattern, rel_tol=1e-7) else None
        node = self._producers.get(name)
        if node is None or node.op != pattern[0]:
            return None
        if node.op.startswith("Reduce"):
            axis = self._kept_axis(node)
            if axis is None or bound.get("axis", axis) != axis:
                return None
            bound = bound | {"axis": axis}
        for inputs in [node.inputs, node.inputs[::-1]][: 1 + (node.op in ("Add", "Mul"))]:
            match: Match | None = bound
            for inner, given in zip(pattern[1:], inputs, strict=False):
                match = None if match is None else self._match(inner, given, match)
            if match is not None:
                return match
        return None

    def _kept_axis(self, node: Node) -> int | None:
        """The axis of a reduction that takes one, and keeps it with size 1."""
        axes = node.attributes.get("axes")
        if len(node.inputs) > 1 and node.inputs[1] in self._graph.constants:
            axes = self._graph.constants[node.inputs[1]].reshape(-1).tolist()
        return axes[0] if axes and len(axes) == 1 and node.attributes.get("keepdims", 1) else None
