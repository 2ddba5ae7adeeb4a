"""Telling a graph's weights from its constants, which the format does not do."""

import math
from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zoo.convert.onnx_import.checks import host_values, slots
from zoo.convert.onnx_import.graph import Array, Graph, Node
from zoo.convert.onnx_import.program import Step
from zoo.convert.onnx_import.registry import Context
from zoo.convert.onnx_import.values import is_real
from zoo.engine import dtypes

VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
# Weights that the file does not hold, but makes by filling or copying.
MOST_GENERATED_BYTES = 2**31

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "GRU", "LSTM", "RNN"}
_NORMS = {f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS")}
# What these take is a threshold, a mask or a normalisation of the input.
_NEVER_LEARNT = {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"}
_NEVER_LEARNT |= {"Pad", "Pow", "Where"}
_FIXED_SLOTS = {("Div", 1), ("Sub", 1), *((op, i) for op in ("GRU", "LSTM", "RNN") for i in (5, 6))}
_SMALLEST_MASK = 1e4
# Their results are no larger than the product of their inputs' sizes.
_FOLDED = {"Add", "Cast", "Concat", "Div", "Equal", "Gather", "Mul", "Neg", "Pow", "Shape"}
_FOLDED |= {"Slice", "Sqrt", "Sub", "Where"}
_LARGEST_FOLDED = 4096


class Imported(NamedTuple):
    """A graph, and the tensors that it reads from outside."""

    graph: Graph
    parameters: dict[str, Array]
    statistics: dict[str, Array]  # Batch-norm's running means and variances.
    metadata: dict[str, str]


def separate(graph: Graph, metadata: dict[str, str], unties_copies: bool) -> Imported:
    """Take the weights out of a graph whose constants are the file's initializers."""
    held = sum(value.nbytes for value in graph.constants.values())
    graph = _with_copies(graph) if unties_copies else graph
    uses = _Uses(graph)
    learnt = {name for name in graph.constants if uses.can_learn(name, graph.constants[name])}
    folded = _folded(graph, learnt)
    # Some exporters write every weight as a node, and no initializers.
    made = {name: value for name, value in folded.items() if name not in graph.constants}
    made = {name: value for name, value in made.items() if uses.can_learn(name, value)}
    factors = sum(value.size for name, value in made.items() if uses.is_direct(name, _PRODUCTS))
    if factors > sum(graph.constants[name].size for name in learnt):
        learnt |= {name for name in made if uses.is_direct(name, {*_PRODUCTS, *_NORMS, "Add"})}

    known = graph.constants | folded
    kept = {
        name: value
        for name, value in known.items()
        if name in learnt or name in graph.constants or value.size <= _LARGEST_FOLDED
    }
    nodes = [node for node in graph.nodes if not all(name in kept for name in node.outputs)]
    graph = without_constant_nodes(replace(graph, nodes=nodes, constants=kept))
    graph, statistics = _with_own_statistics(graph, learnt)
    graph = graph.pruned()
    state = {n: v for n, v in graph.constants.items() if n in learnt or n in statistics}
    if sum(value.nbytes for value in state.values()) > held + MOST_GENERATED_BYTES:
        raise ValueError("it makes over 2 GiB of weights that it does not hold")
    return Imported(
        replace(graph, constants={n: v for n, v in graph.constants.items() if n not in state}),
        {name: value for name, value in state.items() if name not in statistics},
        {name: value for name, value in state.items() if name in statistics},
        metadata,
    )


def without_constant_nodes(graph: Graph) -> Graph:
    constants = dict(graph.constants)
    for node in graph.nodes:
        if node.op == "Constant":
            Step(node, graph.opset).run(constants, Context())
    return replace(graph, nodes=[n for n in graph.nodes if n.op != "Constant"], constants=constants)


def _with_copies(graph: Graph) -> Graph:
    """PyTorch stores equal weights once, and names the others by Identity nodes."""
    copies = {
        node: graph.constants[node.inputs[0]]
        for node in graph.nodes
        if node.op == "Identity" and node.inputs[0] in graph.constants and node.outputs
    }
    constants = graph.constants | {node.outputs[0]: value for node, value in copies.items()}
    return replace(graph, nodes=[n for n in graph.nodes if n not in copies], constants=constants)


def _folded(graph: Graph, learnt: Set[str]) -> dict[str, Array]:
    """The fixed initializers, and the values that follow from them cheaply."""
    known = {name: value for name, value in graph.constants.items() if name not in learnt}
    for node in graph.nodes:
        if not node.outputs or not all(name in known for name in node.inputs if name):
            continue
        sizes = [max(known[name].size, 1) for name in node.inputs if name]
        is_free = node.op in ("Constant", "ConstantOfShape") or (
            node.op in VIEWS
            and (sizes[0] <= _LARGEST_FOLDED or not any(known[node.inputs[0]].strides))
        )
        if is_free or (node.op in _FOLDED and math.prod(sizes) <= _LARGEST_FOLDED):
            Step(node, graph.opset).run(known, Context())
    return known


def _with_own_statistics(graph: Graph, learnt: Set[str]) -> tuple[Graph, set[str]]:
    """Give each batch-norm statistics of its own: exporters merge those that happen to be equal."""
    constants, nodes, statistics = dict(graph.constants), [], set[str]()
    taken = graph.defined()
    for node in graph.nodes:
        if node.op == "BatchNormalization" and all(name in learnt for name in node.inputs[3:]):
            node = replace(node, inputs=list(node.inputs))
            for place, role in ((3, "running_mean"), (4, "running_var")):
                name = given = node.inputs[place]
                if len(graph.readers[name]) > 1:
                    name = f"{node.outputs[0]}.{role}"
                    while name in taken:
                        name += "_"
                taken.add(name)
                statistics.add(name)
                node.inputs[place], constants[name] = name, constants[given]
        nodes.append(node)
    return replace(graph, nodes=nodes, constants=constants), statistics


class _Uses:
    """What the graph does with each value, looking through nodes that only change shape or type."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._producers = graph, graph.producers()
        self._independent = host_values(graph)
        self._sizes: set[str] = set()  # These decide shapes, and so must stay on the host.
        self._weights: set[str] = set()
        self._operands: set[str] = set()
        for node in reversed(list(graph.walk())):
            gives_size = not self._sizes.isdisjoint(node.outputs)
            for name, slot in slots(node, graph.opset):
                is_read = slot == "host" or (gives_size and slot != "described")
                if is_read and name in self._independent:
                    self._sizes.add(name)
            for place, name in enumerate(node.inputs):
                if node.op in VIEWS or node.op in ("Cast", "CastLike"):
                    for group in (self._weights, self._operands):
                        if place == 0 and not group.isdisjoint(node.outputs):
                            group.add(name)
                elif node.op not in _NEVER_LEARNT and (node.op, place) not in _FIXED_SLOTS:
                    (self._weights if self._is_weight(node, place) else self._operands).add(name)

    def _is_weight(self, node: Node, place: int) -> bool:
        if node.op != "Add":
            return node.op in _PRODUCTS or node.op in _NORMS or node.op == "PRelu"
        # A bias is added to a product with a fixed factor; attention's mask is not.
        other = self._producers.get(node.inputs[1 - place])
        return other is not None and other.op == "MatMul" and other.inputs[1] in self._independent

    def is_direct(self, name: str, ops: Set[str]) -> bool:
        return any(node.op in ops for node, _ in self._graph.readers.get(name, ()))

    def can_learn(self, name: str, value: Array) -> bool:
        is_usable = is_real(value) and value.dtype.name in dtypes.BY_NAME and value.size
        if not is_usable or name in self._sizes:
            return False
        if name in self._weights:
            return True
        if name not in self._operands or value.size == 1:
            return False
        distinct = value if any(value.strides) else value.flat[:1]
        with np.errstate(invalid="ignore"):
            return bool(distinct.min() > -_SMALLEST_MASK and distinct.max() < _SMALLEST_MASK)
