"""From a prototxt and a caffemodel to a checked ONNX model."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from zoo.convert.caffe.caffemodel import read_caffemodel
from zoo.convert.caffe.inputs import GivenShapes, Inputs, find_inputs
from zoo.convert.caffe.labels import read_labels
from zoo.convert.caffe.outputs import Output, find_outputs
from zoo.convert.caffe.preprocessing import Mean, Pixels, describe_pixels
from zoo.convert.caffe.problems import Problem, refuse
from zoo.convert.caffe.prototxt import Definition, read_prototxt
from zoo.convert.caffe.selection import DATA_LAYERS, SOURCES, Selection, select
from zoo.convert.caffe.translation import Translation
from zoo.convert.caffe.weights import WeightStore
from zoo.convert.graph import OnnxFile
from zoo.convert.graph.sizes import Axis
from zoo.convert.metadata import ModelFacts
from zoo.datasets.messages import some


@dataclass(frozen=True)
class Conversion:
    file: OnnxFile
    facts: ModelFacts
    layers: dict[str, int]  # How many of each type.
    unused_weights: dict[str, int]  # How many numbers, by layer.
    preprocessing: str
    notes: list[str]

    def to_proto(self) -> onnx.ModelProto:
        return self.file.to_proto()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a zoo model if the name ends in .safetensors, and otherwise an ONNX file."""
        if Path(path).suffix.lower() == ".safetensors":
            from zoo.convert.onnx_import import save_imported  # It loads the engine.

            save_imported(self.file.outline, Path(path), self.file.arrays)
        else:
            self.file.save(Path(path))


def from_caffe(
    prototxt: str | os.PathLike[str],
    caffemodel: str | os.PathLike[str] | None = None,
    *,
    input_shapes: GivenShapes | Sequence[int] = (),
    stages: Sequence[str] = (),
    level: int | None = None,
    mean: Mean | None = None,
    scale: float | None = None,
    std: Sequence[float] | None = None,
    white: float | None = None,
    rgb: bool = False,
    labels: str | Path | Sequence[str] = (),
    seed: int = 0,
) -> Conversion:
    """Convert a net, or raise one `ZooError` that lists all that stands in the way."""
    if not isinstance(input_shapes, Mapping):
        input_shapes = {None: input_shapes} if len(input_shapes) else {}
    definition = read_prototxt(Path(prototxt))
    classes = read_labels(Path(labels)) if isinstance(labels, str | Path) else (*map(str, labels),)
    selection = select(definition, [stages] if isinstance(stages, str) else stages, level)
    stored = None if caffemodel is None else read_caffemodel(Path(caffemodel))
    store = WeightStore(stored, selection.layers, seed)
    inputs = find_inputs(definition, selection, input_shapes, store)
    translation = _translate(definition, selection, inputs, store)
    outputs = find_outputs(translation, selection, len(classes))
    _check_outputs(definition, translation, outputs, len(classes))

    names = {slot.blob.value: name for name, slot in translation.slots.items() if slot.blob}
    ports = [output.port for output in outputs]
    title = definition.net.name or "net"
    file = translation.graph.finish(title, translation.inputs, ports, names)
    if objection := file.objection():
        text = f"ONNX's checker rejects the result: {objection[:400]}"
        raise refuse(definition.path, [Problem(0, text)])

    pixels, first = Pixels(mean, scale, std, white, rgb), inputs.fed[0]
    source = first.layer if first.layer and first.layer.type in SOURCES - {"Input"} else None
    is_data = source is not None and source.type in DATA_LAYERS
    preprocessing, sentence = None, "none stored"
    if pixels.is_given or is_data or stored is not None:
        folder = definition.path.parent
        preprocessing, sentence = describe_pixels(pixels, first.shape or (), source, folder)
    if preprocessing and not pixels.is_given and not is_data:
        sentence += ". A deploy file records none: if the net needs --mean or --scale, add them"
    facts = ModelFacts(
        classes=classes,
        preprocessing=preprocessing,
        input_shapes={port.name: tuple(map(int, port.shape)) for port in translation.inputs},
        output=outputs[0].kind,
    )
    facts.write(file.outline)
    types = Counter(layer.type for layer in selection.layers if layer.type not in SOURCES)
    notes = _notes(selection, translation, store)
    return Conversion(file, facts, types, store.unused(selection.layers), sentence, notes)


def _translate(
    definition: Definition, selection: Selection, inputs: Inputs, store: WeightStore
) -> Translation:
    """Translate again for as long as layers find free axes that cannot be free."""
    fixed: set[Axis] = set()
    while True:
        translation = Translation(selection, inputs, store, fixed)
        stages = (definition, selection, inputs, translation)
        if problems := [problem for stage in stages for problem in stage.problems]:
            raise refuse(definition.path, problems)
        if not translation.graph.fixed:
            return translation
        fixed |= translation.graph.fixed


def _check_outputs(
    definition: Definition, translation: Translation, outputs: list[Output], labels: int
) -> None:
    if not translation.inputs:
        text = "the net has no input. Add an Input layer"
    elif not outputs:
        text = "the net has no output, as no layer's top is left unread"
    elif labels and outputs[0].classes != labels:
        text = f"--labels names {labels} classes, but '{outputs[0].port.name}' has "
        text += f"{outputs[0].classes or 'none'}. Give one line to each"
        text += ", the background included" if outputs[0].kind == "detections" else ""
    else:
        return
    raise refuse(definition.path, [Problem(0, text)])


def _notes(selection: Selection, translation: Translation, store: WeightStore) -> list[str]:
    notes = []
    if store.stored is None:
        notes.append("No weights file: the net is untrained, and initialised from its fillers")
    for text, names in (
        ("He's initialisation, as they name no filler", store.he_layers),
        ("Absent from the caffemodel, and set by their fillers", store.filled_layers),
        ("Left out, as only training needs them", [layer.name for layer in selection.dropped]),
    ):
        if names:
            notes.append(f"{text}: {some(list(names))}")
    by_text: dict[str, list[str]] = {}
    for layer, text in translation.notes:
        by_text.setdefault(text, []).append(layer.name)
    notes += [f"{some(names)}: {text}" for text, names in by_text.items()]
    return notes + selection.notes
