"""One pass over the layers, in the file's order, which builds the graph and finds every fault."""

import math
from collections.abc import Set
from dataclasses import dataclass, field, replace
from itertools import islice

from zoo.convert.caffe.inputs import Input, Inputs, is_valid_shape
from zoo.convert.caffe.layers import RULES
from zoo.convert.caffe.problems import Problem, Refusal, require, show, suggestion
from zoo.convert.caffe.prototxt import Layer
from zoo.convert.caffe.selection import SOURCES, Selection
from zoo.convert.caffe.step import MANY, Blob, Rule, Step
from zoo.convert.caffe.weights import WeightStore
from zoo.convert.graph import Graph, Port, Size
from zoo.convert.graph.sizes import Axis, anchored

_CHECKED_WITHOUT_SHAPES = {"BN", "BatchNorm", "Convolution", "Deconvolution", "InnerProduct"}


@dataclass
class Memory:
    """Split, Flatten and Reshape copy nothing in Caffe, so working in place changes every view."""

    written: Blob | None = None
    writer: Layer | None = None


@dataclass
class Slot:
    """A blob's name, and what it holds at this point of the net."""

    blob: Blob | None  # None if the shape is not known.
    layer: Layer | None
    origin: Layer | None = None  # The last layer that changed its values.
    memory: Memory = field(default_factory=Memory)
    seen: Blob | None = None  # The last write to the memory that `blob` reflects.
    doubt: Layer | None = None  # A faulty layer upstream, whose output shape had to be guessed.
    reader: Layer | None = None


class Translation:
    def __init__(
        self, selection: Selection, inputs: Inputs, store: WeightStore, fixed: Set[Axis]
    ) -> None:
        layers = selection.layers
        names = [name for layer in layers for name in layer.tops]
        self.graph = Graph([*names, *(entry.name for entry in inputs.fed)])
        self.slots: dict[str, Slot] = {}
        self.inputs: list[Port] = []
        self.problems: list[Problem] = []
        self.notes: list[tuple[Layer, str]] = []
        self._store = store
        self._has_streams = any(layer.type in ("LSTM", "RNN") for layer in layers)
        for entry in inputs.fed:
            self._add_source(entry, self._input(entry, fixed))
        for entry in inputs.constants:
            self.graph.scope, shape = entry.name, entry.shape
            value = "" if shape is None else self.graph.full(shape, entry.constant or 0)
            self._add_source(entry, None if shape is None else Blob(value, shape))
        for layer in layers:
            if layer.type in RULES or layer.type in SOURCES or not layer.is_readable:
                self.problems += [layer.problem(text, line) for line, text in layer.faults]
            if layer.type == "Silence":
                layer.bottoms = [name for name in layer.bottoms if name in self.slots]
            if layer.type not in SOURCES and (layer.bottoms or layer.type != "Silence"):
                self._add_layer(layer)
        self.unread = {
            name: self._refreshed(name) for name, slot in self.slots.items() if not slot.reader
        }

    def _input(self, entry: Input, fixed: Set[Axis]) -> Blob | None:
        """Every axis but the channels starts free. Layers fix those that they depend on."""
        if entry.shape is None:
            return None
        labels = ["batch", "streams", *(f"size{axis}" for axis in range(2, len(entry.shape)))]
        if len(entry.shape) == 4:
            labels[2:] = ["height", "width"]
        prefix = f"{entry.name}_" if self.inputs else ""
        shape = tuple(
            size
            if Axis(entry.name, axis) in fixed or (axis == 1 and not self._has_streams)
            else Size.of_axis(size, Axis(entry.name, axis), prefix + labels[axis])
            for axis, size in enumerate(entry.shape)
        )
        self.inputs.append(Port(entry.name, entry.name, shape))
        return Blob(entry.name, shape)

    def _add_source(self, entry: Input, blob: Blob | None) -> None:
        if not entry.name or entry.name in self.slots:
            text = f"the net has a second or an empty input name, '{entry.name}'"
            self.problems.append(Problem(entry.layer.line if entry.layer else 0, text))
        self.slots[entry.name] = Slot(blob, entry.layer)

    def _add_layer(self, layer: Layer) -> None:
        self.graph.scope = layer.name
        self._check_names(layer)
        slots = [self._refreshed(name) for name in layer.bottoms]
        bottoms = [slot.blob for slot in slots if slot.blob]
        doubt = next((slot.doubt for slot in slots if slot.doubt), None)
        step = Step(layer, bottoms, self.graph, self._store)
        tops = None
        try:
            if layer.is_readable:
                rule = _rule_for(layer)
                if len(bottoms) == len(slots):
                    tops = self._converted(step, rule, doubt)
                elif layer.type in _CHECKED_WITHOUT_SHAPES:
                    step.complaints += self._store.absence(layer)
        except Refusal as refusal:
            self.problems.append(layer.problem(str(refusal)))
        for complaint in step.complaints:
            is_guess = doubt is not None and complaint.startswith("needs a ")
            proviso = f" (if '{doubt.name}' gives the shape assumed)" if doubt and is_guess else ""
            self.problems.append(layer.problem(complaint + proviso))
        self.notes += [(layer, note) for note in step.notes]
        for slot in slots:
            slot.reader = layer
        if tops is None or layer.faults:
            doubt = doubt or layer
        is_view = tops is not None and RULES[layer.type].shares_memory and len(slots) == 1
        is_view &= layer.type != "Slice" or len(layer.tops) == 1
        keeps_values = is_view or (layer.type == "Dropout" and not step.is_training)
        for index, name in enumerate(layer.tops):
            # After a fault, carry on as if the layer kept its shape, to find the next ones.
            blob = tops[index] if tops is not None else next(iter(bottoms), None)
            origin = slots[0].origin if keeps_values and slots else layer
            memory = slots[0].memory if is_view else Memory()
            if layer.bottoms[index : index + 1] == [name]:
                memory = slots[index].memory
                if tops is not None and not keeps_values:
                    memory.written, memory.writer = blob, layer
            self.slots[name] = Slot(blob, layer, origin, memory, memory.written, doubt)

    def _refreshed(self, name: str) -> Slot:
        slot = self.slots.get(name) or Slot(None, None)
        written, writer = slot.memory.written, slot.memory.writer
        if slot.blob and written and writer and written is not slot.seen:
            if _count(written) != _count(slot.blob):
                fault = f"resizes a blob in place, which shares its memory with '{name}'"
                self.problems.append(writer.problem(fault))
            value = self.graph.reshape(written.value, written.shape, slot.blob.shape)
            slot.blob, slot.seen, slot.origin = Blob(value, slot.blob.shape), written, writer
        return slot

    def _converted(self, step: Step, rule: Rule, doubt: Layer | None) -> list[Blob] | None:
        try:
            result = rule.convert(step)
            tops = [result] if isinstance(result, Blob) else result
            for top in tops:
                require(is_valid_shape(top.shape), f"would give a blob of {show(top.shape[:32])}")
        except Refusal:
            if doubt:  # It may follow from the guess alone.
                return None
            raise
        fixed = {axis.value for axis in self.graph.fixed} - {port.name for port in self.inputs}
        if fixed:
            self.graph.fixed.clear()
            raise Refusal("needs a fixed size on an axis whose size the data decides")
        if not step.has_weights:
            step.complaints += self._store.surplus(step.layer)
        return [replace(top, shape=anchored(top.shape, top.value)) for top in tops]

    def _check_names(self, layer: Layer) -> None:
        faults = []
        for name in layer.bottoms:
            if name not in self.slots:
                advice = suggestion(name, islice(reversed(self.slots), 16))
                faults.append(f"reads '{name}', which no earlier layer gives. {advice}".strip())
        if len(set(layer.tops)) < len(layer.tops) or not all(layer.tops):
            faults.append("has an empty top, or the same top twice")
        for index, name in enumerate(layer.tops):
            if (slot := self.slots.get(name)) is None:
                continue
            if layer.bottoms[index : index + 1] != [name]:
                faults.append(f"gives '{name}', which already exists. Rename its top")
            elif slot.reader:
                reader = slot.reader.name
                faults.append(f"overwrites '{name}', which '{reader}' also reads. Rename its top")
        self.problems += map(layer.problem, faults)


def _count(blob: Blob) -> int:
    return math.prod(map(int, blob.shape))


def _rule_for(layer: Layer) -> Rule:
    if layer.type == "Python":
        code = layer.message.python_param
        raise Refusal(
            f"runs outside code ({code.module}.{code.layer}), which cannot be converted. "
            "Cut the net before it, or replace it with an Input layer"
        )
    if layer.type not in RULES:
        advice = suggestion(layer.type, RULES) or "docs/convert.md lists those that convert."
        raise Refusal(f"is of an unknown type. {advice}")
    rule = RULES[layer.type]
    for side, names, (least, most) in (
        ("bottoms", layer.bottoms, rule.bottoms),
        ("tops", layer.tops, rule.tops),
    ):
        bound = "" if least == most else " or more" if most == MANY else f" to {most}"
        require(least <= len(names) <= most, f"has {len(names)} {side}, and takes {least}{bound}")
    return rule
