"""Finding each layer's weights: in the file by the layer's name, shared, or from a filler."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.convert.caffe import fillers, schema
from zoo.convert.caffe.caffemodel import Floats, StoredBlob
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.prototxt import Layer
from zoo.convert.caffe.schema import Message
from zoo.convert.graph import MAX_BYTES, Shape, Weight

_ABSENT = "has no weights in the caffemodel, where they are matched by the layer's name"


@dataclass(frozen=True)
class Wanted:
    """A blob that a layer needs. Without a filler it starts at `value`, or as He's for `fan_in`."""

    role: str
    shape: Shape
    filler: Message | None = None
    value: float = 0
    fan_in: int = 0


class WeightStore:
    def __init__(
        self, stored: dict[str, list[StoredBlob]] | None, layers: Sequence[Layer], seed: int
    ) -> None:
        self.stored = stored
        self.he_layers: dict[str, None] = {}  # Ordered sets.
        self.filled_layers: dict[str, None] = {}  # Those that a weights file rightly lacks.
        self._random = np.random.default_rng(seed)
        self._made: dict[tuple[Layer, int] | str, Weight] = {}
        self._bytes = 0
        self._owners: dict[str, Layer] = {}
        self._namesakes = Counter(layer.name for layer in layers)
        # Caffe loads every sharer into the one tensor, so the last in the file counts.
        self._shared: dict[str, StoredBlob] = {}
        by_name = {layer.name: layer for layer in layers if layer.message.param}
        for name, blobs in (stored or {}).items():
            specs = by_name[name].message.param if name in by_name else ()
            self._shared |= {s.name: blob for s, blob in zip(specs, blobs, strict=False) if s.name}

    def unused(self, layers: Sequence[Layer]) -> dict[str, int]:
        """How many numbers the file holds for each layer that is not among `layers`."""
        names = {layer.name for layer in layers}
        return {
            name: sum(blob.values.size for blob in blobs)
            for name, blobs in (self.stored or {}).items()
            if name not in names
        }

    def absence(self, layer: Layer) -> list[str]:
        """The one complaint that can be made without knowing the layer's shapes, if it is due."""
        message = layer.message
        is_excused = message.blobs or any(spec.name in self._shared for spec in message.param)
        is_excused = is_excused or message.convolution_param.weight_filler.type == "bilinear"
        is_found = self.stored is None or layer.name in self.stored
        return [] if is_found or is_excused else [_ABSENT]

    def surplus(self, layer: Layer) -> list[str]:
        """For a layer that takes no weights: having some means that it is some fork's variant."""
        blobs = (self.stored or {}).get(layer.name)
        if not blobs or self._namesakes[layer.name] > 1:
            return []
        return [f"takes no weights, but the caffemodel has {len(blobs)} blobs for it"]

    def take(self, layer: Layer, wanted: Sequence[Wanted]) -> tuple[list[Weight], list[str]]:
        """The weights, and any complaints, in which case zeros stand in for them."""
        for want in wanted:
            require(min(want.shape, default=1) > 0, f"would have a {want.role} with no elements")
        own = [StoredBlob.of(blob) for blob in layer.message.blobs]
        own = (self.stored or {}).get(layer.name, own)
        complaints = []
        if self._owners.setdefault(layer.name, layer) is not layer and self.stored is not None:
            first = self._owners[layer.name].line
            complaints.append(f"has the name of the layer on line {first}, so has no weights")
        if own and len(own) != len(wanted):
            roles = ", ".join(want.role for want in wanted)
            found = "; ".join(show(blob.shape[:8]) for blob in own[:8])
            complaints.append(f"needs {len(wanted)} blobs ({roles}), but has {len(own)} ({found})")
        weights = []
        for index, want in enumerate(wanted):
            specs = layer.message.param
            spec = specs[index] if index < len(specs) else schema.new("Param")
            key = spec.name or (layer, index)
            blob = own[index] if len(own) == len(wanted) else None
            if blob and (complaint := _misfit(blob, want)):
                complaints.append(complaint)
            if key not in self._made:
                total = self._bytes + 4 * math.prod(want.shape)
                require(total <= MAX_BYTES, "takes the weights past 2 GiB, ONNX's limit")
                self._bytes = total
                array = self._array(layer, want, self._shared.get(spec.name, blob), wanted)
                if array is None:
                    complaints += [] if own else [self._missing(spec.name in self._shared, want)]
                    array = np.broadcast_to(np.float32(0), want.shape)
                self._made[key] = Weight(f"{layer.name}.{want.role}", array)
            weights.append(self._made[key])
            if weights[-1].array.shape != want.shape:
                is_permitted = schema.choice(spec, "share_mode") == "PERMISSIVE"
                require(
                    is_permitted and weights[-1].array.size == math.prod(want.shape),
                    f"shares '{spec.name}' as {show(want.shape)}, "
                    f"but it is {show(weights[-1].array.shape)}",
                )
        return weights, complaints

    def _missing(self, is_shared: bool, want: Wanted) -> str:
        if is_shared:
            return f"shares a {want.role} whose stored shape is not {show(want.shape)}"
        return _ABSENT

    def _array(
        self, layer: Layer, want: Wanted, blob: StoredBlob | None, wanted: Sequence[Wanted]
    ) -> Floats | None:
        if blob:
            is_usable = blob.is_whole and blob.values.size == math.prod(want.shape)
            return blob.values.reshape(want.shape) if is_usable else None
        if self.stored is not None:
            if not _is_meant_to_be_filled(layer, wanted):
                return None
            self.filled_layers[layer.name] = None
        if fillers.is_named(want.filler):
            return fillers.fill(want.filler, want.shape, self._random)
        if want.fan_in:
            self.he_layers[layer.name] = None
            return fillers.he(want.shape, want.fan_in, self._random)
        return np.full(want.shape, want.value, np.float32)


def _misfit(blob: StoredBlob, want: Wanted) -> str | None:
    if not blob.is_whole:
        return f"has a damaged {want.role}: {blob.values.size} numbers for {show(blob.shape[:8])}"
    if not blob.fits(want.shape):
        return f"needs a {want.role} of {show(want.shape)}, but has one of {show(blob.shape)}"
    return None


def _is_meant_to_be_filled(layer: Layer, wanted: Sequence[Wanted]) -> bool:
    """Whether a layer may be absent from the weights: if it is bilinear, or frozen at constants."""
    first = wanted[0].filler
    if first is None or not fillers.is_named(first):
        return False
    if any(want.filler is None or want.filler.type != "constant" for want in wanted[1:]):
        return False
    rates = [spec.lr_mult for spec in layer.message.param]
    is_frozen = len(rates) >= len(wanted) and not any(rates)
    return bool(first.type == "bilinear" or (first.type == "constant" and is_frozen))
