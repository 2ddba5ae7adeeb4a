"""Reading and writing weights files. Reading one never runs code."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from zoo.errors import ZooError
from zoo.files import atomic_write, check_fits_in_memory, open_regular, reading
from zoo.weights.header import FORMAT_VERSION, Header
from zoo.weights.tensors import Arrays

HEADER_KEY = "zoo"
CHECKSUM_KEY = "zoo_crc32"
TRAINING_PREFIX = "training/"
GRAPH_TENSOR = "onnx/graph"


@dataclass(frozen=True)
class Weights:
    """A file's content. Only a checkpoint has `training` arrays.

    Only an imported model has a `graph`: a serialised ONNX model without its parameters.
    """

    header: Header
    model: Arrays
    training: Arrays = field(default_factory=dict)
    graph: bytes | None = None


class _Versioned(BaseModel):
    format_version: int


def write_weights(path: Path, weights: Weights) -> None:
    arrays = weights.model | {TRAINING_PREFIX + name: a for name, a in weights.training.items()}
    if weights.graph is not None:
        arrays[GRAPH_TENSOR] = np.frombuffer(weights.graph, np.uint8)
    # The widest first, so that each is aligned.
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    header = weights.header.model_dump_json()
    metadata = {HEADER_KEY: header, CHECKSUM_KEY: _checksum(header, arrays)}
    index: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in names:
        array = arrays[name]
        start, end = end, end + array.nbytes
        index[name] = {"dtype": _code(array), "shape": array.shape, "data_offsets": (start, end)}
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    # The library would hold two more copies in memory, or make a file that only its owner can read.
    with atomic_write(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(_bytes_of(arrays[name]))


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data  # In logical order, in any layout.


def _checksum(header: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(_bytes_of(arrays[name]), checksum)
    return f"{checksum:08x}"


def _code(array: NDArray[Any]) -> str:
    """The name of its type in safetensors."""
    special = {"bool": "BOOL", "bfloat16": "BF16"}
    return special.get(array.dtype.name, f"{array.dtype.kind.upper()}{8 * array.itemsize}")


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        return _parse_header(path, (file.metadata() or {}).get(HEADER_KEY))


def read_weights(path: Path) -> Weights:
    with _opened(path) as file:
        metadata = file.metadata() or {}
        header = _parse_header(path, metadata.get(HEADER_KEY))
        names = file.keys()
        if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            import ml_dtypes  # noqa: F401  # Teaches NumPy bfloat16, but is slow to import.
        arrays = {name: file.get_tensor(name) for name in names}
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != _checksum(
        metadata[HEADER_KEY], arrays
    ):
        raise ZooError(
            f"{path} is damaged: it has the wrong checksum. Copy it again or, if you changed it "
            f"on purpose, save it without the metadata's {CHECKSUM_KEY}."
        )
    training = {
        name.removeprefix(TRAINING_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(TRAINING_PREFIX)
    }
    graph = arrays.pop(GRAPH_TENSOR).tobytes() if GRAPH_TENSOR in arrays else None
    return Weights(header, arrays, training, graph)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # safetensors calls every failure to open "no such file".
        with reading(path), open_regular(path):
            remedy = "Check that it is the right file, or use a machine with more."
            check_fits_in_memory(path, path.stat().st_size, remedy)
            with safe_open(path, framework="np") as file:
                yield file
    # All but the first are NumPy's, at types or shapes that it does not have.
    except (SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise ZooError(
            f"{path} is cut short, damaged or not a safetensors file ({error}). "
            "Copy it again, or use another weights file."
        ) from error


def _parse_header(path: Path, text: str | None) -> Header:
    if text is None:
        raise ZooError(
            f"{path} does not say which model it holds, so zoo did not write it. "
            "Use a file from a run folder."
        )
    try:
        version = _Versioned.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise ZooError(
                f"{path} has format version {version}, and this zoo reads up to "
                f"{FORMAT_VERSION}. Upgrade zoo."
            )
        return Header.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise ZooError(
            f"{path} has a damaged header ({fault}). Copy it again, or use another weights file."
        ) from error
