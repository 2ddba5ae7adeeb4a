"""Reading and writing weights files. Reading one never runs code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from zoo.errors import ZooError
from zoo.files import atomic_write
from zoo.weights.header import FORMAT_VERSION, Header
from zoo.weights.tensors import Arrays

HEADER_KEY = "zoo"
TRAINING_PREFIX = "training/"


@dataclass(frozen=True)
class Weights:
    """A file's content. Only a checkpoint has `training` arrays."""

    header: Header
    model: Arrays
    training: Arrays


class _Versioned(BaseModel):
    format_version: int


def write_weights(path: Path, weights: Weights) -> None:
    arrays = weights.model | {TRAINING_PREFIX + name: a for name, a in weights.training.items()}
    # safetensors copies raw memory, which would scramble channels-last weights.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # Not its save_file, which makes a file that only its owner can read.
    content = safetensors.numpy.save(dense, {HEADER_KEY: weights.header.model_dump_json()})
    with atomic_write(path) as file:
        file.write(content)


def read_weights(path: Path) -> Weights:
    try:
        path.open("rb").close()  # safetensors calls every failure to open "no such file".
        with safe_open(path, framework="np") as file:
            header = _parse_header(path, (file.metadata() or {}).get(HEADER_KEY))
            names = file.keys()
            if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
                import ml_dtypes  # noqa: F401  # Teaches NumPy bfloat16, but is slow to import.
            arrays = {name: file.get_tensor(name) for name in names}
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two: unknown types.
        raise ZooError(
            f"{path} is cut short, damaged or not a safetensors file ({error}). "
            "Copy it again, or use another weights file."
        ) from error
    training = {
        name.removeprefix(TRAINING_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(TRAINING_PREFIX)
    }
    return Weights(header, arrays, training)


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
