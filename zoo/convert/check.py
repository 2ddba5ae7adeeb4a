"""Comparing a converted model with outputs that the user saved from the original."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.convert.arrays import read_arrays
from zoo.convert.metadata import ModelFacts
from zoo.convert.onnx_import import OnnxModel
from zoo.errors import ZooError, did_you_mean

TOLERANCE = 1e-4

Array = NDArray[Any]


def run(model: OnnxModel, inputs: Mapping[str, Array]) -> dict[str, Array]:
    with engine.no_grad():
        results = model(**inputs)
    tensors = results if isinstance(results, tuple) else (results,)
    return {port.name: t.numpy() for port, t in zip(model.outputs, tensors, strict=True)}


def check_against(model: OnnxModel, inputs: Path, outputs: Path) -> dict[str, float]:
    """Run `model` on the arrays in one file, and raise unless it gives those in the other."""
    names = [port.name for port in model.inputs]
    given = read_arrays(inputs)
    if None in given and len(names) > 1:
        raise ZooError(
            f"The model has the inputs {', '.join(names)}, and {inputs} holds one array. "
            "Save them together, by name, with numpy.savez."
        )
    fed = {name or names[0]: array for name, array in given.items()}
    expected = read_arrays(outputs)
    results = run(model, {name: _widened(array) for name, array in fed.items()})
    has_detections = ModelFacts.read(model.metadata).output == "detections"
    errors = {}
    for key, wanted in expected.items():
        name = key or _meant_output(outputs, wanted, results)
        if name not in results:
            advice = did_you_mean(name, results)
            raise ZooError(f"{outputs} holds '{name}', which is no output of the model. {advice}")
        got = results[name]
        if has_detections and name == model.outputs[0].name and wanted.shape[-1:] == (7,):
            got, wanted = (rows[rows[..., 2] > 0] for rows in (got, wanted))  # Not the padding.
        if np.squeeze(got).shape != np.squeeze(wanted).shape:
            raise ZooError(
                f"The check failed, so nothing was written: '{name}' has shape {got.shape}, "
                f"and {outputs} has {wanted.shape}. Was it computed from {inputs}?"
            )
        errors[name] = relative_error(got.reshape(wanted.shape), wanted)
    if failed := [
        f"'{name}' by {error:.2g}" for name, error in errors.items() if error > TOLERANCE
    ]:
        raise ZooError(
            f"The check failed, so nothing was written: the model and {outputs} differ in "
            f"{', '.join(failed)} of the largest value, where {TOLERANCE:g} is allowed. "
            f"{inputs} must hold the input as the net got it, after any preprocessing."
        )
    return errors


def relative_error(got: Array, wanted: Array) -> float:
    """The largest difference over the largest expected magnitude. Infinities and NaN must match."""
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(got[finite] - wanted[finite]).max(initial=0)
    return float(difference / (np.abs(wanted[finite]).max(initial=0) or 1))


def _widened(array: Array) -> Array:
    return array.astype(np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("="))


def _meant_output(path: Path, wanted: Array, results: Mapping[str, Array]) -> str:
    """The output that a lone array stands for: by the file's name, or else by its shape."""
    named = [name for name in results if f".{path.stem}".endswith(f".{name}")]
    shaped = [name for name, result in results.items() if result.shape == wanted.shape]
    for candidates in (list(results), named, shaped):
        if len(candidates) == 1:
            return candidates[0]
    raise ZooError(
        f"{path} could be any of the outputs {', '.join(results)}. Name the file after one, "
        "or save them by name with numpy.savez."
    )
