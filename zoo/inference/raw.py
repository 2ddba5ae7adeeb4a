"""A model's named outputs as they are, for the models that are not classifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zoo.convert.arrays import read_arrays
from zoo.datasets import prepare, read_image
from zoo.datasets.decode import Picture
from zoo.errors import ZooError
from zoo.inference.inputs import Sample, Sources, gather
from zoo.weights import Arrays

if TYPE_CHECKING:
    from zoo.inference.predictor import Predictor

KEPT_TYPES = ("bool", "uint8", "int32")


def group(model: "Predictor", inputs: "Sources | Arrays") -> list[list[Sample]]:
    """What each run takes: one sample or, for a model with several inputs, one for each."""
    if isinstance(inputs, Mapping):
        inputs = [inputs[name] for name in _order(model, list(inputs))]
    samples = model.samples(inputs) if model.takes_text else gather(inputs)
    are_archives = all(str(sample.path).lower().endswith(".npz") for sample in samples)
    if len(model.signature.input_names) > 1 and not are_archives:
        return [samples]
    return [[sample] for sample in samples]


def run_raw(model: "Predictor", samples: Sequence[Sample]) -> Arrays:
    outputs = model.run(model.read(samples)[1] if model.takes_text else _arguments(model, samples))
    names = model.signature.output_names
    if len(names) != len(outputs):
        names = [f"{names[0]}{index}" for index in range(len(outputs))]
    return dict(zip(names, outputs, strict=True))


def _arguments(model: "Predictor", samples: Sequence[Sample]) -> list[NDArray[Any]]:
    given = [pair for sample in samples for pair in _read(model, sample).items()]
    by_name = dict(given)
    arrays = [array for _, array in given]
    if all(order := _order(model, [name for name, _ in given])):
        arrays = [by_name[name] for name in order]
    ranks, as_floats = model.signature.input_ranks, model.signature.takes_floats
    return [_fitted(array, rank, as_floats) for array, rank in zip(arrays, ranks, strict=True)]


def _read(model: "Predictor", sample: Sample) -> dict[str | None, NDArray[Any]]:
    if file := sample.array_file:
        return read_arrays(file)
    if isinstance(sample.content, np.ndarray):
        return {None: sample.content}
    preprocessing = model.preprocessing
    image: Picture = sample.content
    if model.signature.output_follows_size:
        image = read_image(image)
        try:
            preprocessing = replace(preprocessing.at_size(*image.shape[:2]), crop_fraction=1.0)
        except ValueError as error:
            raise ZooError(f"{sample.path or 'The image'} is too large: {error}.") from error
    return {None: model.signature.arranged(prepare([image], preprocessing))}


def _order(model: "Predictor", names: Sequence[Any]) -> Sequence[Any]:
    """The names of the given arrays, in the order of the model's inputs. None has no name."""
    wanted = model.signature.input_names
    if len(names) == len(wanted):
        if set(names) == set(wanted):
            return wanted
        if len(wanted) == 1 or not any(names):
            return names
    found = ", ".join(name or "an array" for name in names) or "nothing"
    raise ZooError(
        f"{model.name} takes {', '.join(wanted)}, but got {found}. Give a .npy file for each "
        "input, in that order, or one .npz file with those names."
    )


def _fitted(array: NDArray[Any], rank: int | None, as_floats: bool) -> NDArray[Any]:
    """With a batch axis, and of a type that the engine has."""
    if rank == array.ndim + 1:
        array = array[None]
    if array.dtype.kind == "f" or as_floats:
        return array.astype(np.float32)
    return array.astype(array.dtype.name if array.dtype.name in KEPT_TYPES else np.int64)


def join_runs(runs: Sequence[Arrays], kind: str) -> Arrays:
    """Each output joined along its first axis, or as `NAME/0`, `NAME/1`... where sizes differ."""
    if len(runs) < 2:
        return dict(*runs)
    joined: Arrays = {}
    for place, name in enumerate(runs[0]):
        parts = [run[name] for run in runs]
        is_boxes = kind == "detections" and place == 0  # Their number varies, if not this time.
        if len({part.shape[1:] for part in parts}) == 1 and parts[0].ndim and not is_boxes:
            joined[name] = np.concatenate(parts)
        else:
            joined |= {f"{name}/{index}": part for index, part in enumerate(parts)}
    return joined
