"""From a `Graph` back to a protobuf message."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zoo.convert.onnx_import.graph import Graph, Node, Port
from zoo.convert.onnx_import.values import is_real

_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4


def write_model(
    graph: Graph, weights: Iterable[onnx.TensorProto], metadata: Mapping[str, str]
) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", graph.opset)]
    needed = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    ir_version = max(needed, _FIRST_IR_WITH_PLAIN_INITIALIZERS)
    model = helper.make_model(
        _graph(graph), opset_imports=opsets, ir_version=ir_version, producer_name="zoo"
    )
    model.graph.initializer.extend(weights)
    helper.set_model_props(model, dict(metadata))
    return model


def _graph(graph: Graph) -> onnx.GraphProto:
    # Real-valued initializers would be taken for weights by the next import.
    fixed = {name: value for name, value in graph.constants.items() if is_real(value)}
    nodes = [Node("Constant", [], [name], {"value": value}) for name, value in fixed.items()]
    return helper.make_graph(
        [_node(node, graph.opset) for node in nodes + graph.nodes],
        "graph",
        [_port(port) for port in graph.inputs],
        [_port(port) for port in graph.outputs],
        [
            numpy_helper.from_array(v, name)
            for name, v in graph.constants.items()
            if name not in fixed
        ],
    )


def _node(node: Node, opset: int) -> onnx.NodeProto:
    proto = helper.make_node(node.op, node.inputs, node.outputs, node.name)
    declared = onnx.defs.get_schema(node.op, opset).attributes
    for name, value in node.attributes.items():
        if isinstance(value, Graph):
            value = _graph(value)
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        kind: Any = declared[name].type  # An empty list does not show its type.
        proto.attribute.append(helper.make_attribute(name, value, attr_type=kind.value))
    return proto


def _port(port: Port) -> onnx.ValueInfoProto:
    try:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
    except TypeError:  # Not a tensor, or not declared.
        return helper.make_empty_tensor_value_info(port.name)
    return helper.make_tensor_value_info(port.name, code, port.shape)
