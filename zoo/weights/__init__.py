"""The weights file: safetensors, with a header that makes it usable alone (docs/formats.md)."""

from zoo.weights.file import Weights, read_header, read_weights, write_weights
from zoo.weights.header import Header, Inputs, Sums, TrainingState
from zoo.weights.tensors import Arrays, load_into, to_arrays

__all__ = [
    "Arrays",
    "Header",
    "Inputs",
    "Sums",
    "TrainingState",
    "Weights",
    "load_into",
    "read_header",
    "read_weights",
    "to_arrays",
    "write_weights",
]
