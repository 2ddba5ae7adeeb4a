"""ONNX models as engine modules (docs/onnx.md)."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo.convert.metadata import ModelFacts
from zoo.convert.onnx_import import loading, stored
from zoo.convert.onnx_import.graph import Array, Port
from zoo.convert.onnx_import.loading import Source
from zoo.convert.onnx_import.model import OnnxModel
from zoo.convert.onnx_import.naming import state_keys
from zoo.errors import ZooError
from zoo.weights import Header, Weights, write_weights

__all__ = ["OnnxModel", "Port", "build", "from_onnx", "read_weights", "save_imported"]


def from_onnx(source: Source, arrays: Mapping[str, Array] | None = None) -> OnnxModel:
    """A module that computes what an ONNX file or `ModelProto` does, and that can be trained.

    `arrays` give initializers their values, by name, in place of the model's own data.
    """
    with loading.malformed(origin := loading.name_of(source)):
        return OnnxModel(loading.load(source, arrays), origin)


def read_weights(source: Source, arrays: Mapping[str, Array] | None = None) -> Weights:
    """An ONNX model as the content of a weights file. It builds no module and copies no weights."""
    imported, origin = loading.load(source, arrays), loading.name_of(source)
    facts = ModelFacts.read(imported.metadata, origin)
    header = Header(
        classes=facts.classes, vocabulary=facts.vocabulary, preprocessing=facts.preprocessing
    )
    state = imported.parameters | imported.statistics
    keyed = {
        key: np.asarray(state[n], np.float32) for n, key in state_keys(state, OnnxModel).items()
    }
    with loading.malformed(origin):
        return Weights(header, keyed, graph=stored.graph_bytes(imported))


def build(weights: Weights, origin: str | Path = "the model", *, share: bool = False) -> OnnxModel:
    """The module that a weights file holds. With `share`, it may use the weights' memory."""
    imported = stored.read(weights.graph or b"", str(origin))
    declared = imported.parameters | imported.statistics
    keys = state_keys(declared, OnnxModel)
    shapes = {key: array.shape for key, array in weights.model.items() if array.dtype == np.float32}
    if shapes != {key: declared[name].shape for name, key in keys.items()}:
        raise ZooError(f"The weights in {origin} do not fit its graph. Convert the model again.")
    with loading.malformed(str(origin)):
        values = {name: weights.model[key] for name, key in keys.items()}
        return OnnxModel(imported, str(origin), values, share=share)


def save_imported(source: Source, path: Path, arrays: Mapping[str, Array] | None = None) -> None:
    """Write an ONNX model as a weights file. Classes and preprocessing come from its metadata."""
    write_weights(path, read_weights(source, arrays))
