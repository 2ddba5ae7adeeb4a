"""An ONNX model whose weights stay in NumPy arrays until it is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from zoo.errors import ZooError
from zoo.files import atomic_write

MAX_BYTES = 2**31 - 1  # Of any protobuf message.


def tensor_header(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    """An initializer without its data."""
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.TensorProto(name=name, dims=array.shape, data_type=code)


@dataclass(frozen=True)
class OnnxFile:
    """`outline` is the model, but those of its initializers that `arrays` names hold no data.

    Protobuf copies data on its way into a message and twice more on its way out. Keeping the
    weights apart lets a model be checked and saved in the memory that they already take.
    """

    outline: onnx.ModelProto
    arrays: Mapping[str, NDArray[Any]]

    def objection(self) -> str | None:
        """What ONNX's checker and shape inference find wrong. The weights pose as inputs."""
        model, headers = self._without_weights()
        model.graph.input.extend(
            onnx.helper.make_tensor_value_info(header.name, header.data_type, header.dims)
            for header in headers
        )
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return str(error).strip()
        return None

    def to_proto(self) -> onnx.ModelProto:
        model, headers = self._without_weights()
        for header in headers:
            tensor = model.graph.initializer.add()
            tensor.CopyFrom(header)
            tensor.raw_data = self.arrays[header.name].tobytes()
        return model

    def save(self, path: Path) -> None:
        model, headers = self._without_weights()
        graph = model.graph.SerializeToString()
        model.ClearField("graph")
        weights = []
        for header in headers:
            array = self.arrays[header.name]
            start = header.SerializeToString() + _field(_RAW_DATA, array.nbytes)
            weights.append((_field(_INITIALIZER, len(start) + array.nbytes) + start, array))
        size = len(graph) + sum(len(start) + array.nbytes for start, array in weights)
        opening = model.SerializeToString() + _field(_GRAPH, size)
        if len(opening) + size > MAX_BYTES:
            raise ZooError(f"Cannot write {path}: an ONNX file holds at most 2 GiB.")
        with atomic_write(path) as file:
            file.writelines([opening, graph])
            for start, array in weights:
                file.write(start)
                file.write(np.ravel(array).view(np.uint8).data)

    def _without_weights(self) -> tuple[onnx.ModelProto, list[onnx.TensorProto]]:
        model = onnx.ModelProto()
        model.CopyFrom(self.outline)
        tensors = self.outline.graph.initializer
        del model.graph.initializer[:]
        model.graph.initializer.extend(t for t in tensors if t.name not in self.arrays)
        return model, [tensor for tensor in tensors if tensor.name in self.arrays]


_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


def _field(number: int, length: int) -> bytes:
    """What precedes `length` bytes of a field in protobuf's encoding: two varints."""
    encoded = bytearray()
    for value in (number << 3 | 2, length):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)
