"""Building and writing ONNX graphs, for the Caffe converter and the exporter."""

from zoo.convert.graph.builder import Graph, Operand, Port, Weight
from zoo.convert.graph.file import MAX_BYTES, OnnxFile, tensor_header
from zoo.convert.graph.sizes import Shape, Size, free_axes

__all__ = [
    "MAX_BYTES",
    "Graph",
    "OnnxFile",
    "Operand",
    "Port",
    "Shape",
    "Size",
    "Weight",
    "free_axes",
    "tensor_header",
]
