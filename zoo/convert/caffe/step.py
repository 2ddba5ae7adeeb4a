"""What a layer's rule is given: its bottoms, its weights, and the graph to add to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from zoo.convert.caffe import schema
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.prototxt import Layer
from zoo.convert.caffe.schema import Message
from zoo.convert.caffe.weights import Wanted, WeightStore
from zoo.convert.graph import Graph, Shape, Size, Weight
from zoo.convert.graph.sizes import is_always_equal

MAX_SETTING = 1e30
_BOUNDS = ("min", "max", "threshold", "confidence_threshold")  # These may be infinite.


@dataclass(frozen=True)
class Blob:
    value: str
    shape: Shape
    # After a BatchNorm: the same normalisation with a gain and an offset, for a Scale to join.
    scaled: Callable[[Weight | str, Weight | str | None], str] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass
class Step:
    layer: Layer
    bottoms: list[Blob]
    graph: Graph
    store: WeightStore
    complaints: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_weights: bool = False

    @property
    def x(self) -> Blob:
        return self.bottoms[0]

    @property
    def is_training(self) -> bool:
        """Whether the layer's own `phase` makes it act as in training, even in a deployed net."""
        return schema.choice(self.layer.message, "phase") == "TRAIN"

    def settings(self, name: str) -> Message:
        settings = getattr(self.layer.message, f"{name}_param")
        for setting, value in settings.ListFields():
            if setting.type == setting.TYPE_FLOAT:
                limit = math.inf if setting.name in _BOUNDS else MAX_SETTING
                for number in [value] if isinstance(value, float) else value:
                    fault = f"has {setting.name}: {number:g}, which is out of range"
                    require(abs(number) <= limit, fault)
        return settings

    def like(self, value: str) -> Blob:
        return Blob(value, self.x.shape)

    def image(self, blob: Blob | None = None) -> Shape:
        shape = (blob or self.x).shape
        require(len(shape) == 4, f"needs a bottom with 4 axes, not {show(shape)}")
        return shape

    def channels(self) -> int:
        require(self.x.rank >= 2, f"needs a bottom with 2 axes or more, not {show(self.x.shape)}")
        return self.graph.fix(self.x.shape[1])[0]

    def axis(self, axis: int) -> int:
        rank = self.x.rank
        require(-rank <= axis < rank, f"names axis {axis} of a bottom of {show(self.x.shape)}")
        return axis % rank

    def common(self, first: Shape, second: Shape, fault: str) -> Shape:
        """Two shapes that Caffe needs to be equal, as one. If either side is fixed, both are."""
        require(first == second, fault)
        return tuple(
            a if isinstance(a, Size) and isinstance(b, Size) else self.graph.fix(a, b)[0]
            for a, b in zip(first, second, strict=True)
        )

    def reshaped(self, blob: Blob, shape: Sequence[int]) -> Blob:
        is_same = is_always_equal(blob.shape, tuple(shape))
        value = blob.value if is_same else self.graph.reshape(blob.value, blob.shape, shape)
        return Blob(value, tuple(shape))

    def stored(self, *wanted: Wanted) -> list[Weight]:
        fixed = [replace(want, shape=self.graph.fix(*want.shape)) for want in wanted]
        weights, complaints = self.store.take(self.layer, fixed)
        self.complaints += complaints
        self.has_weights = True
        return weights

    def weights(self, *wanted: Wanted) -> list[Weight | str]:
        """The layer's blobs as operands. One that is shared in another shape is reshaped."""
        return [
            weight
            if weight.array.shape == want.shape
            else self.graph.op("Reshape", weight, self.graph.fix(*want.shape))
            for weight, want in zip(self.stored(*wanted), wanted, strict=True)
        ]

    def weight_and_bias(
        self, settings: Message, shape: Shape, fan_in: int
    ) -> tuple[Weight | str, Weight | str | None]:
        wanted = [Wanted("weight", shape, settings.weight_filler, fan_in=int(fan_in))]
        if settings.bias_term:
            wanted.append(Wanted("bias", (settings.num_output,), settings.bias_filler))
        weight, *bias = self.weights(*wanted)
        return weight, bias[0] if bias else None


Convert = Callable[[Step], Blob | Sequence[Blob]]
MANY = 2**31


@dataclass(frozen=True)
class Rule:
    convert: Convert
    bottoms: tuple[int, int]  # The least and the most.
    tops: tuple[int, int]
    shares_memory: bool  # In Caffe, its tops are views of its bottom.


RULES: dict[str, Rule] = {}


def rule(
    *types: str,
    bottoms: int | tuple[int, int] = 1,
    tops: int | tuple[int, int] = 1,
    shares_memory: bool = False,
) -> Callable[[Convert], Convert]:
    """Register the function that converts layers of these types."""

    def register(convert: Convert) -> Convert:
        ranges = [(count, count) if isinstance(count, int) else count for count in (bottoms, tops)]
        RULES.update(dict.fromkeys(types, Rule(convert, ranges[0], ranges[1], shares_memory)))
        return convert

    return register
