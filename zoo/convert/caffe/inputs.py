"""A net's inputs, from its declarations, its data layers and the user's --input-shape."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from zoo.convert.caffe.problems import Problem, Refusal, require, show
from zoo.convert.caffe.prototxt import Definition, Layer
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.selection import DATA_LAYERS, SOURCES, Selection
from zoo.convert.caffe.weights import WeightStore
from zoo.convert.graph import Shape
from zoo.errors import did_you_mean

MAX_AXES = 32
MAX_ELEMENTS = 2**31 - 1  # Caffe's own limit on a blob.

# The shape for each input by name. The key None stands for the first input.
GivenShapes = Mapping[str | None, Sequence[int]]


@dataclass
class Input:
    name: str
    shape: Shape | None
    layer: Layer | None = None
    constant: float | None = None  # For DummyData that is a fixed part of the net.


@dataclass
class Inputs:
    fed: list[Input] = field(default_factory=list)
    constants: list[Input] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def find_inputs(
    definition: Definition, selection: Selection, given: GivenShapes, store: WeightStore
) -> Inputs:
    inputs = Inputs()
    try:
        found = _declared(definition.net)
    except Refusal as refusal:
        found = [Input(name, None) for name in definition.net.input]
        inputs.problems.append(Problem(0, f"the net {refusal}"))
    for layer in selection.layers:
        if layer.type in SOURCES:
            try:
                found += _of_layer(layer, selection, store)
            except Refusal as refusal:
                found += [Input(top, None, layer) for top in layer.tops]
                inputs.problems.append(layer.problem(str(refusal)))
    read = {name for layer in selection.layers if layer.type != "Silence" for name in layer.bottoms}
    has_real_input = any(entry.constant is None for entry in found)
    for entry in found:
        is_data = entry.layer is not None and entry.layer.type != "Input"
        if entry.name in selection.targets or (is_data and entry.name not in read):
            selection.targets.add(entry.name)
        elif entry.constant is not None and has_real_input:
            inputs.constants.append(entry)
        else:
            inputs.fed.append(entry)
    _resize(inputs, given)
    for entry in inputs.fed + inputs.constants:
        if fault := _fault(entry, is_alone=len(inputs.fed) == 1):
            inputs.problems.append(entry.layer.problem(fault) if entry.layer else Problem(0, fault))
            entry.shape = None
    return inputs


def is_valid_shape(shape: Shape) -> bool:
    is_small = len(shape) <= MAX_AXES and math.prod(map(int, shape)) <= MAX_ELEMENTS
    return is_small and min(shape, default=1) > 0


def transform_of(layer: Layer) -> Message:
    """A data layer's preprocessing, which old files keep among its other settings."""
    merged = type(layer.message.transform_param)()
    for name in ("data_param", "image_data_param", "window_data_param"):
        for descriptor, value in getattr(layer.message, name).ListFields():
            if descriptor.name in merged.DESCRIPTOR.fields_by_name:
                setattr(merged, descriptor.name, value)
    merged.MergeFrom(layer.message.transform_param)
    return merged


def _declared(net: Message) -> list[Input]:
    shapes: list[Shape | None] = [tuple(shape.dim) for shape in net.input_shape]
    if sizes := list(net.input_dim):
        require(not shapes, "has both input_dim and input_shape")
        require(len(sizes) == 4 * len(net.input), "needs four input_dim for each input")
        shapes = [tuple(sizes[start : start + 4]) for start in range(0, len(sizes), 4)]
    require(len(shapes) in (0, len(net.input)), "needs one input_shape for each input")
    shapes = shapes or [None] * len(net.input)
    return [Input(name, shape) for name, shape in zip(net.input, shapes, strict=True)]


def _of_layer(layer: Layer, selection: Selection, store: WeightStore) -> list[Input]:
    require(layer.tops and not layer.bottoms, "needs a top, and takes no bottom")
    message, count = layer.message, len(layer.tops)
    shapes: list[Shape | None]
    constants: list[float | None] = [None]
    if layer.type in DATA_LAYERS:
        is_labelled = layer.type in ("Data", "ImageData", "WindowData")
        shapes = [_image_shape(layer, selection, store)]
        shapes += [(1,) if is_labelled else None] * (count - 1)
    elif layer.type == "MemoryData":
        memory = message.memory_data_param
        shapes = [(memory.batch_size, memory.channels, memory.height, memory.width)]
        shapes += [(memory.batch_size,)] * (count - 1)
    elif layer.type == "Input":
        shapes = [tuple(shape.dim) for shape in message.input_param.shape] or [None]
    else:
        dummy = message.dummy_data_param
        shapes = [tuple(shape.dim) for shape in dummy.shape]
        if not shapes:
            axes = (dummy.num, dummy.channels, dummy.height, dummy.width)
            shapes = list(zip(*(_one_each(list(axis), count) for axis in axes), strict=True))
        constants = [f.value if f.type == "constant" else None for f in dummy.data_filler] or [0]
    entries = zip(layer.tops, _one_each(shapes, count), _one_each(constants, count), strict=True)
    return [Input(top, shape, layer, constant) for top, shape, constant in entries]


def _one_each(values: list[Message], count: int) -> list[Message]:
    require(len(values) in (1, count), "needs one shape or filler for all its tops, or one each")
    return values * (count // len(values))


def _image_shape(layer: Layer, selection: Selection, store: WeightStore) -> Shape | None:
    """As much as a data layer says. Nothing states the channels, so they are looked for."""
    transform, images = transform_of(layer), layer.message.image_data_param
    choices = [
        (transform.crop_size, transform.crop_size),
        (transform.resize_param.height, transform.resize_param.width),
        (images.new_height, images.new_width),
    ]
    size = next((size for size in choices if all(size)), None)
    if size is None:
        return None
    channels = 1 if transform.force_gray or not images.is_color else 3
    if len(transform.mean_value) > 1:
        channels = len(transform.mean_value)
    for reader in selection.layers:
        blobs = (store.stored or {}).get(reader.name)
        is_first = reader.type == "Convolution" and reader.bottoms == layer.tops[:1]
        if is_first and blobs and len(blobs[0].shape) == 4:
            channels = blobs[0].shape[1] * reader.message.convolution_param.group
    return (1, channels, *size)


def _resize(inputs: Inputs, given: GivenShapes) -> None:
    by_name = {entry.name: entry for entry in inputs.fed}
    for name, sizes in given.items():
        entry = next(iter(inputs.fed), None) if name is None else by_name.get(name)
        if entry is None:
            advice = did_you_mean(name or "", by_name) if by_name else "It has none."
            inputs.problems.append(Problem(0, f"--input-shape names no input of the net. {advice}"))
            continue
        lacks_batch = len(sizes) == 3 and (entry.shape is None or len(entry.shape) == 4)
        is_sequence = entry.layer is not None and entry.layer.type == "HDF5Data"
        batch = (entry.shape or (1,))[:1] if lacks_batch and not is_sequence else ()
        entry.shape = (*batch, *map(int, sizes))


def _fault(entry: Input, is_alone: bool) -> str | None:
    option = f"--input-shape {shlex.quote(('' if is_alone else f'{entry.name}=') + 'N,C,H,W')}"
    subject = "" if entry.layer else "the net "
    if entry.shape is None:
        return f"{subject}does not give the shape of '{entry.name}'. Add {option}"
    if not is_valid_shape(entry.shape):
        shape = show(entry.shape[:MAX_AXES])
        return (
            f"{subject}has an input '{entry.name}' of {shape}, which no blob can be. Add {option}"
        )
    return None
