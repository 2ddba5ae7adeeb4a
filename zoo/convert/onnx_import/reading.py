"""From a file or a protobuf message to a `Graph`. A fault in either raises ValueError."""

import graphlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from zoo.convert.graph import MAX_BYTES
from zoo.convert.onnx_import.graph import Array, Graph, Node, Port
from zoo.convert.onnx_import.values import type_of
from zoo.convert.reading import read_bytes
from zoo.errors import ZooError

ExternalReader = Callable[[TensorProto], Array]

STANDARD_DOMAINS = ("", "ai.onnx")


def read_file(path: Path) -> onnx.ModelProto:
    return parse(read_bytes(path, MAX_BYTES), str(path))


def parse(content: bytes, origin: str) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise ZooError(
            f"{origin} is cut short, damaged or not an ONNX model. Copy or export it again."
        )
    return model


def standard_opset(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)


def files_beside(model_path: Path | None) -> ExternalReader:
    """A reader of external data that stays within the model's folder."""

    def read(tensor: TensorProto) -> Array:
        facts = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = facts.get("location", ""), int(facts.get("offset", 0))
        where = f"the data of {tensor.name!r} is in {location!r}"
        if model_path is None:
            raise ValueError(f"{where}. Pass the model's path, so that this file can be found")
        path = (model_path.parent / location).resolve()
        # In a download cache, the model and its data are both links into one other folder.
        folders = model_path.parent.resolve(), model_path.resolve().parent
        if Path(location).is_absolute() or not any(map(path.is_relative_to, folders)):
            raise ValueError(f"{where}, outside the model's folder, where zoo does not read")
        if not path.is_file():
            raise ValueError(f"{where}, which is missing. Put that file beside the model")
        dtype, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), math.prod(tensor.dims)
        length = count * dtype.itemsize
        if dtype.hasobject or int(facts.get("length", length)) != length:
            raise ValueError(f"{where}, with a length that does not suit its shape and type")
        if not 0 <= offset <= path.stat().st_size - length:
            raise ValueError(f"{where}, which is cut short. Copy that file again")
        return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)

    return read


def read_tensor(tensor: TensorProto, external: ExternalReader) -> Array:
    if min(tensor.dims, default=0) < 0 or tensor.data_type not in helper.get_all_tensor_dtypes():
        raise ValueError(f"the tensor {tensor.name!r} has a negative size or an unknown type")
    if tensor.data_location == TensorProto.EXTERNAL:
        return external(tensor)
    try:
        return numpy_helper.to_array(tensor)
    except ValueError:
        shape = list(tensor.dims)
        raise ValueError(f"the data of {tensor.name!r} does not fill its shape {shape}") from None


def read_graph(
    proto: onnx.GraphProto, opset: int, external: ExternalReader, given: dict[str, Array]
) -> Graph:
    """`given` holds initializers that were read before. All initializers become constants."""
    if proto.sparse_initializer:
        raise ValueError("it has sparse initializers. Export it with dense weights")
    constants = given | {
        tensor.name: read_tensor(tensor, external)
        for tensor in proto.initializer
        if tensor.name not in given
    }

    def attribute(attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.GRAPH:
            return read_graph(attribute.g, opset, external, {})
        if attribute.type == AttributeProto.TENSOR:
            return read_tensor(attribute.t, external)
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
        value = helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    nodes = [
        Node(
            node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}",
            _trimmed(list(node.input)),
            _trimmed(list(node.output)),
            {each.name: attribute(each) for each in node.attribute},
            node.name,
        )
        for node in proto.node
    ]
    inputs = [_port(value) for value in proto.input if value.name not in constants]
    graph = Graph(nodes, inputs, [_port(value) for value in proto.output], constants, opset)
    _check_names(graph)
    return replace(graph, nodes=_in_running_order(graph))


def _trimmed(names: list[str]) -> list[str]:
    while names and not names[-1]:
        names.pop()
    return names


def _port(value: onnx.ValueInfoProto) -> Port:
    kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
    if not tensor.elem_type:  # An output need not say what it is.
        is_unknown = kind in (None, "tensor_type")
        return Port(value.name, "" if is_unknown else kind.removesuffix("_type"), None)
    shape = tuple(
        dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim
    )
    return Port(value.name, type_of(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _check_names(graph: Graph) -> None:
    made = [name for node in graph.nodes for name in node.outputs if name]
    names = Counter([*made, *graph.constants, *(port.name for port in graph.inputs)])
    for name, count in names.items():
        if count > 1 or not name or not isinstance(name, str):  # Protobuf passes bad text as bytes.
            raise ValueError(f"the name {name!r} is unreadable, or given to more than one value")


def _in_running_order(graph: Graph) -> list[Node]:
    """The file's order if it is one, since that is the order which frees values soonest."""
    producers, places = graph.producers(), {node: i for i, node in enumerate(graph.nodes)}
    needs = {
        node: [producers[name] for name in node.reads() if name in producers]
        for node in graph.nodes
    }
    if all(places[other] < places[node] for node in needs for other in needs[node]):
        return graph.nodes
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"{error.args[1][0]} depends on its own output") from None


def metadata(model: onnx.ModelProto) -> dict[str, str]:
    entries = [(entry.key, entry.value) for entry in model.metadata_props]
    return {key: text for key, text in entries if isinstance(key, str) and isinstance(text, str)}
