"""A net's outputs, and what the first of them means."""

import math
from dataclasses import dataclass

from zoo.convert.caffe.prototxt import Layer
from zoo.convert.caffe.selection import Selection
from zoo.convert.caffe.translation import Translation
from zoo.convert.graph import Port
from zoo.convert.metadata import OutputKind

_LINEAR = {"BatchNorm", "Bias", "Convolution", "InnerProduct", "Pooling", "Scale"}


@dataclass(frozen=True)
class Output:
    port: Port
    kind: OutputKind
    classes: int | None  # How many names would fit it.


def find_outputs(translation: Translation, selection: Selection, labels: int) -> list[Output]:
    """Every blob that is left unread, the main one first.

    That is the one which `labels` class names fit, or which weighed most in the loss.
    """
    inputs = {port.name for port in translation.inputs}
    found = []
    for name, slot in translation.unread.items():
        blob, layer = slot.blob, slot.layer
        if name in selection.targets or not blob or not layer or blob.value == name:
            continue
        port = Port(name, blob.value, blob.shape)
        if name in inputs:  # ONNX cannot give two values one name.
            port = port._replace(name=translation.graph.fresh(f"{name}_out"))
            translation.notes.append((layer, f"overwrites an input, so gives '{port.name}'"))
        is_scored = bool(labels) or name in selection.scores
        output = _described(port, slot.origin or layer, is_scored)
        weight = max(layer.message.loss_weight, default=1)
        found.append(((bool(labels) and output.classes != labels, -weight), output))
    return [output for _, output in sorted(found, key=lambda pair: pair[0])]


def _described(port: Port, origin: Layer, is_scored: bool) -> Output:
    if origin.type == "DetectionOutput":
        return Output(port, "detections", origin.message.detection_output_param.num_classes)
    if len(port.shape) < 2:
        return Output(port, "raw", None)
    kind: OutputKind = "raw"
    if math.prod(port.shape[2:]) == 1:
        if origin.type == "Softmax":
            kind = "probabilities"
        elif origin.type in _LINEAR and is_scored:
            kind = "logits"
    return Output(port, kind, int(port.shape[1]))
