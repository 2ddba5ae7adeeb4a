"""Replacing calls of functions by their bodies: the file's own, and some of the standard's."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping

import onnx
import onnx.inliner
from onnx import helper

from zoo.convert.onnx_import.graph import Array

# Operators that run as the standard defines them, in terms of others.
EXPANDED = (
    "AffineGrid",
    "Attention",
    "BlackmanWindow",
    "CausalConvWithState",
    "CenterCropPad",
    "GeGLU",
    "GroupedMatMul",
    "HammingWindow",
    "HannWindow",
    "MeanVarianceNormalization",
    "NegativeLogLikelihoodLoss",
    "RotaryEmbedding",
    "SoftmaxCrossEntropyLoss",
    "SwiGLU",
)
MOST_NODES = 1_000_000
DEEPEST_CALL = 100
# Inferring types reads the values of small initializers only, such as shapes.
_LARGEST_READ = 64


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _nested(attribute.g.node)


def _calls_standard(graph: onnx.GraphProto) -> bool:
    return any(node.op_type in EXPANDED for node in _nested(graph.node))


def _check_growth(model: onnx.ModelProto) -> None:
    """A few functions that each call the next one twice would fill the memory."""

    def calls(nodes: Iterable[onnx.NodeProto]) -> list[tuple[str, ...]]:
        return [(node.domain, node.op_type, node.overload) for node in _nested(nodes)]

    bodies = {(f.domain, f.name, f.overload): calls(f.node) for f in model.functions}
    bodies[()] = calls(model.graph.node)  # type: ignore[index]
    sizes: dict[tuple[str, ...], int] = {}
    depths: dict[tuple[str, ...], int] = {}
    try:
        order = list(graphlib.TopologicalSorter(bodies).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"the function {error.args[1][0][1]!r} calls itself") from None
    for key in order:
        called = bodies.get(key, [])  # type: ignore[arg-type]
        sizes[key] = max(sum(sizes[other] for other in called), 1)
        depths[key] = 1 + max((depths[other] for other in called), default=0)
        if sizes[key] > MOST_NODES or depths[key] > DEEPEST_CALL:
            raise ValueError(
                f"it has more than {MOST_NODES:,} nodes, or calls nested over {DEEPEST_CALL} deep"
            )


def inlined(model: onnx.ModelProto, initializers: Mapping[str, Array]) -> onnx.GraphProto:
    """The model's graph without calls. It may lack the initializers, and list them as inputs."""
    _check_growth(model)
    graph = model.graph
    if not model.functions and not _calls_standard(graph):
        return graph
    # The library copies the model several times, so it gets one without the weights.
    inputs = [value for value in graph.input if value.name not in initializers]
    small = []
    for name, array in initializers.items():
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        inputs.append(helper.make_tensor_value_info(name, code, array.shape))
        if array.size <= _LARGEST_READ:
            small.append(onnx.numpy_helper.from_array(array, name))
    light = helper.make_model(
        helper.make_graph(graph.node, "graph", inputs, graph.output, small),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    try:
        light = onnx.inliner.inline_local_functions(light)
        for _ in range(2):  # One loss is defined by another.
            if _calls_standard(light.graph):
                light = onnx.inliner.inline_selected_functions(
                    onnx.shape_inference.infer_shapes(light),
                    [("", name) for name in EXPANDED],
                    inline_schema_functions=True,
                )
    except (RuntimeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as e:
        raise ValueError(f"its functions cannot be expanded ({e})") from e
    return light.graph
