"""A saved model as an ONNX file: what each kind of model takes and gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.convert.commands import summarise
from zoo.convert.export.model import FreeAxes, trace
from zoo.convert.metadata import ModelFacts, OutputKind
from zoo.convert.onnx_import import OnnxModel
from zoo.convert.summary import Summary, describe
from zoo.files import check_target
from zoo.inference.saved import open_model
from zoo.weights import Header

_EXAMPLE_LENGTH = 5


@dataclass(frozen=True)
class _Interface:
    module: Any
    examples: tuple[Any, ...]
    inputs: list[str]
    outputs: list[str]
    kind: OutputKind = "raw"
    free_axes: FreeAxes | None = None


def export_model(name: str, out: Path, *, trusted: bool) -> Summary:
    check_target(out, ".onnx", sources=[Path(name)])
    saved = open_model(name)
    header, model = saved.weights.header, saved.build(saved.find_code(trusted=trusted))
    takes_images = True
    if isinstance(model, OnnxModel):
        file, facts = model.exported(), ModelFacts.read(model.metadata, saved.path)
    else:
        face = _interface(model, header)
        file, facts = trace(face.module, face.examples, face.inputs, face.outputs, face.free_axes)
        facts.output, takes_images = face.kind, face.inputs == ["input"]
    facts.classes, facts.vocabulary = header.classes, header.vocabulary
    facts.preprocessing = header.preprocessing if takes_images else None
    facts.write(file.outline)
    file.save(out)
    return summarise(out, file, facts, describe(facts.preprocessing))


def _interface(model: Any, header: Header) -> _Interface:
    """By what the model has, so that a user's own is served like the zoo's for the same task."""
    tokens = np.zeros((1, _EXAMPLE_LENGTH), np.int64)
    sequences = {"tokens": {0: "batch", 1: "length"}}
    if hasattr(model, "initial_state"):
        state = model.initial_state(1)
        names = ["hidden", "cell", *(f"state_{n}" for n in range(2, len(state)))][: len(state)]
        outputs = ["logits", *(f"next_{name}" for name in names)]
        free = sequences | {name: {0: "batch"} for name in names}
        return _Interface(model, (tokens, state), ["tokens", *names], outputs, "raw", free)
    if header.vocabulary:
        examples, free = (
            (tokens, np.array([_EXAMPLE_LENGTH])),
            sequences | {"lengths": {0: "batch"}},
        )
        return _Interface(model, examples, ["tokens", "lengths"], ["logits"], "logits", free)
    if hasattr(model, "generator"):
        noise = np.zeros((1, model.noise), np.float32)
        return _Interface(model.generator, (noise,), ["noise"], ["images"])
    if hasattr(model, "visible_bias"):
        visible = np.zeros((1, len(model.visible_bias)), np.float32)
        return _Interface(model, (visible,), ["visible"], ["reconstruction"])
    images = np.zeros((1, *(header.image_shape or ())), np.float32)
    if header.classes:
        return _Interface(model, (images,), ["input"], ["logits"], "logits")
    return _Interface(model, (images,), ["input"], ["output"])
