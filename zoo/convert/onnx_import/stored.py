"""The graph as a weights file embeds it: an ONNX model whose weights are declared, not held.

Each weight is an initializer with external data, whose location says what it is.
"""

from dataclasses import replace

from onnx import TensorProto, helper

from zoo.convert.graph import tensor_header
from zoo.convert.onnx_import import loading, reading
from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.state import Imported, without_constant_nodes
from zoo.convert.onnx_import.values import blank
from zoo.convert.onnx_import.writing import write_model


def graph_bytes(imported: Imported) -> bytes:
    declared = []
    for role, arrays in (("parameter", imported.parameters), ("statistic", imported.statistics)):
        for name, array in arrays.items():
            tensor = tensor_header(name, array)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=role)
            declared.append(tensor)
    return bytes(write_model(imported.graph, declared, imported.metadata).SerializeToString())


def read(content: bytes, origin: str) -> Imported:
    """The weights are blanks."""
    model = reading.parse(content, f"The graph in {origin}")
    roles: dict[str, dict[str, Array]] = {"parameter": {}, "statistic": {}}

    def declared(tensor: TensorProto) -> Array:
        role = "".join(entry.value for entry in tensor.external_data)
        if role not in roles:
            raise ValueError(f"its graph takes {tensor.name!r} from another file")
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        roles[role][tensor.name] = blank(tensor.dims, dtype)
        return roles[role][tensor.name]

    with loading.malformed(origin):
        graph = reading.read_graph(model.graph, reading.standard_opset(model), declared, {})
        loading.check(graph, origin)
        weights = roles["parameter"] | roles["statistic"]
        constants = {name: value for name, value in graph.constants.items() if name not in weights}
        graph = without_constant_nodes(replace(graph, constants=constants))
    return Imported(graph, roles["parameter"], roles["statistic"], reading.metadata(model))
