"""Reading blobs: the weights in a .caffemodel, and the mean image in a .binaryproto."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from zoo.convert.caffe import schema
from zoo.convert.caffe.schema import Message
from zoo.convert.graph import MAX_BYTES, Shape
from zoo.convert.reading import is_text, read_bytes
from zoo.errors import ZooError

Floats = NDArray[np.float32]

_LEGACY_AXES = ("num", "channels", "height", "width")


@dataclass(frozen=True)
class StoredBlob:
    shape: Shape
    is_legacy: bool
    values: Floats  # Flat.

    @classmethod
    def of(cls, blob: Message, values: NDArray[np.floating] | None = None) -> "StoredBlob":
        is_legacy = any(map(blob.HasField, _LEGACY_AXES))
        shape = [getattr(blob, axis) for axis in _LEGACY_AXES] if is_legacy else blob.shape.dim
        if values is None:
            values = np.array(blob.double_data or blob.data, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(tuple(shape), is_legacy, values.astype(np.float32, copy=False))

    @property
    def is_whole(self) -> bool:
        is_sane = len(self.shape) <= 32 and min(self.shape, default=0) >= 0
        return is_sane and math.prod(self.shape) == self.values.size

    def fits(self, shape: Shape) -> bool:
        if math.prod(shape) == 1:  # Releases differ on whether a single number has an axis.
            return self.values.size == 1
        return self.shape == ((1,) * (4 - len(shape)) + shape if self.is_legacy else shape)


def read_caffemodel(path: Path) -> dict[str, list[StoredBlob]]:
    """The blobs of each layer that has some, in the file's order."""
    try:
        # Each step drops the last one's copy, so at most two are alive.
        encoded = _encoded_blobs(path)
        return {
            name: [_decoded(blobs) for _ in range(len(blobs))] for name, blobs in encoded.items()
        }
    except (DecodeError, ValueError) as error:
        raise ZooError(
            f"{path} is cut short, damaged or not a caffemodel. Copy or download it again."
        ) from error


def read_binaryproto(path: Path) -> Floats:
    try:
        blob = _decoded([read_bytes(path, MAX_BYTES)])
    except (DecodeError, ValueError):
        blob = None
    if blob is None or not blob.is_whole or not blob.shape:
        raise ZooError(
            f"{path} is cut short, damaged or not a mean image. Give a .binaryproto or .npy file."
        )
    return blob.values.reshape(blob.shape)


def _encoded_blobs(path: Path) -> dict[str, list[bytes]]:
    content = read_bytes(path, MAX_BYTES)
    if is_text(content):
        raise ZooError(
            f"{path} is text, so it is not a caffemodel. "
            "The order is NET.prototxt WEIGHTS.caffemodel."
        )
    if path.suffix == ".solverstate":
        raise ZooError(f"{path} is a solver's state. Give the .caffemodel saved beside it.")
    net = schema.new("StoredNet")
    net.ParseFromString(content)
    del content
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    if not layers and _has_unknown(net, 5, 7):
        raise ZooError(
            f"{path} holds no layers, so it is not a caffemodel. A mean image goes after --mean."
        )
    encoded: dict[str, list[bytes]] = {}
    for layer in layers:
        if layer.blobs:
            name = layer.name.decode(errors="replace")
            encoded.pop(name, None)  # Caffe loads in order, so the last of a name counts.
            encoded[name] = list(layer.blobs)
    return encoded


def _has_unknown(message: Message, *numbers: int) -> bool:
    fields = UnknownFieldSet(message)
    return any(fields[index].field_number in numbers for index in range(len(fields)))


def _decoded(queue: list[bytes]) -> StoredBlob:
    """Take the first blob off `queue`, so that its bytes are freed as soon as they are parsed."""
    content = queue.pop(0)
    blob = schema.new("PackedBlob")
    blob.ParseFromString(content)
    if _has_unknown(blob, 5, 8):
        blob = schema.new("Blob")  # Numbers written one by one: rare, and slow.
        blob.ParseFromString(content)
        return StoredBlob.of(blob)
    del content
    if doubles := b"".join(blob.double_data):
        return StoredBlob.of(blob, np.frombuffer(doubles, "<f8"))
    return StoredBlob.of(blob, np.frombuffer(b"".join(blob.data), "<f4"))
