"""A classifier's two ends: its images, and its head, from the last product to the output."""

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zoo.convert.onnx_import.graph import Graph, Node, Port
from zoo.convert.onnx_import.state import VIEWS

_PRODUCTS = {"Conv", "Gemm", "MatMul"}
_SQUASHING = {"LogSoftmax", "Sigmoid", "Softmax"}
_RESHAPING = {*VIEWS, "Cast"}
# These treat every class alike, so they suit any number of them.
_CLASSWISE = {"AveragePool", "Dropout", "GlobalAveragePool", "GlobalMaxPool", "LeakyRelu"}
_CLASSWISE |= {"MaxPool", "ReduceMax", "ReduceMean", "Relu"}
# These have weights for each class.
_SCALING = {"Add", "BatchNormalization", "Mul"}


class Head(NamedTuple):
    product: Node
    tail: list[Node]  # From the product to the scores, before any softmax or last reshape.
    per_class: dict[str, float]  # The biases, scales and statistics, with their starting values.
    output: Port

    @property
    def features(self) -> str:
        return self.product.inputs[0]

    @property
    def weight(self) -> str:
        return self.product.inputs[1]

    @property
    def class_axis(self) -> int:
        """In the weight."""
        return 0 if self.product.op == "Conv" or self.product.attributes.get("transB") else 1


def gives_probabilities(graph: Graph) -> bool:
    producers = graph.producers()
    node = producers.get(graph.outputs[0].name)
    while node and node.op in _RESHAPING:
        node = producers.get(node.inputs[0])
    return node is not None and node.op == "Softmax"


def from_inputs(graph: Graph) -> set[str]:
    """The values that depend on the graph's inputs."""
    reached = {port.name for port in graph.inputs}
    for node in graph.nodes:
        if not reached.isdisjoint(node.reads()):
            reached.update(node.outputs)
    return reached


def find_head(graph: Graph) -> Head | None:
    """The head of the first output that has one."""
    producers, varying = graph.producers(), from_inputs(graph)
    heads = (_head_of(port, producers, varying) for port in graph.outputs)
    return next(filter(None, heads), None)


def _head_of(output: Port, producers: dict[str, Node], varying: Set[str]) -> Head | None:
    node = producers.get(output.name)
    while node and node.op in _RESHAPING | _SQUASHING:
        node = producers.get(node.inputs[0])
    tail: list[Node] = []
    per_class: dict[str, float] = {}
    while node and node.op in _RESHAPING | _CLASSWISE | _SCALING:
        source = node.inputs[0]
        if node.op in _SCALING:
            fixed = [name for name in node.inputs if name not in varying]
            if len(fixed) != len(node.inputs) - 1:
                return None
            source = next(name for name in node.inputs if name in varying)
            starts = {"Add": [0.0], "Mul": [1.0]}.get(node.op, [1.0, 0.0, 0.0, 1.0])
            per_class.update(zip(fixed, starts, strict=True))
        tail.append(node)
        node = producers.get(source)
    if not node or node.op not in _PRODUCTS or not varying.isdisjoint(node.inputs[1:]):
        return None
    if node.attributes.get("group", 1) != 1:
        return None
    return Head(node, tail[::-1], dict.fromkeys(node.inputs[2:], 0.0) | per_class, output)


def with_logits(graph: Graph, head: Head, classes: int, renamed: dict[str, str]) -> Graph:
    """The graph with the head's scores, as (batch, classes), for its only output."""
    own = dict.fromkeys([head.product, *head.tail])
    nodes = [
        replace(node, inputs=[renamed.get(name, name) for name in node.inputs])
        if node in own
        else node
        for node in graph.nodes
    ]
    scores = Port(next(reversed(own)).outputs[0], "", None)
    graph = replace(graph, nodes=nodes, outputs=[scores]).pruned()
    shape, logits = graph.unused_name("logits_shape"), graph.unused_name("logits")
    # Unlike Flatten, this fails for a net that scores each pixel, and so is no classifier.
    flatten = Node("Reshape", [scores.name, shape], [logits])
    batch = next((port.shape[0] for port in graph.inputs if port.shape), None)
    return replace(
        graph,
        nodes=[*graph.nodes, flatten],
        constants=graph.constants | {shape: np.array([0, classes], np.int64)},
        outputs=[Port(logits, head.output.dtype, (batch, classes))],
    )


def with_channels_first(graph: Graph) -> Graph:
    port = graph.inputs[0] if len(graph.inputs) == 1 else None
    if not port or not port.shape or len(port.shape) != 4:
        return graph
    batch, height, width, channels = port.shape
    if height in (1, 3) or channels not in (1, 3):
        return graph
    images = Port(graph.unused_name("images"), port.dtype, (batch, channels, height, width))
    transpose = Node("Transpose", [images.name], [port.name], {"perm": [0, 2, 3, 1]})
    return replace(graph, nodes=[transpose, *graph.nodes], inputs=[images])
