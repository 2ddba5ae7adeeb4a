"""An ONNX graph, built one operator at a time. A value is known by its name."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from zoo.convert.graph.file import OnnxFile, tensor_header
from zoo.convert.graph.sizes import Axis, Shape, Size, free_axes

OPSET = 17  # The libraries' default is newer than many runtimes accept.
IR_VERSION = 8


@dataclass(frozen=True, eq=False)
class Weight:
    """A trainable tensor, which becomes an initializer. Fixed tensors become Constant nodes."""

    name: str
    array: NDArray[Any]


class Port(NamedTuple):
    """An input or output: the name that users see, and the value in the graph."""

    name: str
    value: str
    shape: Shape
    dtype: DTypeLike = np.float32


# A number is a float32 scalar, a list is a vector of int64 sizes, and None is an input left out.
Operand = str | Weight | NDArray[Any] | np.generic | float | Sequence[int] | None


class Graph:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.scope = ""  # New values are named after it.
        self.fixed: set[Axis] = set()  # The free axes that turned out to allow only one size.
        self._taken = set(reserved)
        self._uses: Counter[str] = Counter()
        self._nodes: list[onnx.NodeProto] = []
        self._weights: dict[Weight, str] = {}
        self._known: dict[object, str] = {}

    def op(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        return self.op_with_outputs(1, operator, *inputs, **attributes)[0]

    def op_with_outputs(
        self, count: int, operator: str, *inputs: Operand, **attributes: Any
    ) -> list[str]:
        names = [self.value(operand) for operand in inputs]
        outputs = [self.fresh(f"{self.scope}/{operator}") for _ in range(count)]
        settings = {key: self._attribute(value) for key, value in attributes.items()}
        self._nodes.append(helper.make_node(operator, names, outputs, outputs[0], **settings))
        return outputs

    def value(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Weight):
            if operand not in self._weights:
                self._weights[operand] = self.fresh(operand.name)
            return self._weights[operand]
        if isinstance(operand, np.ndarray | np.generic):
            return self._constant(np.asarray(operand))
        if isinstance(operand, int | float):
            return self.scalar(operand, np.float32)
        return self._vector(operand)

    def fix(self, *sizes: int) -> Shape:
        """These sizes as plain integers. The inputs' axes behind them can no longer vary."""
        self.fixed |= free_axes(*sizes)
        return tuple(map(int, sizes))

    def scalar(self, number: float, dtype: DTypeLike) -> str:
        if isinstance(number, Size):
            return self.cast(self.op("Squeeze", [number], [0]), dtype)
        with np.errstate(over="ignore"):
            return self._constant(np.asarray(number).astype(dtype))

    def cast(self, value: Operand, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=_element_type(dtype))

    def full(self, shape: Sequence[int], number: float, dtype: DTypeLike = np.float32) -> str:
        fill = numpy_helper.from_array(np.full(1, number, dtype))
        return self.op("ConstantOfShape", shape, value=fill)

    def count_to(self, end: int, dtype: DTypeLike = np.int64) -> str:
        return self.op("Range", *(self.scalar(number, dtype) for number in (0, end, 1)))

    def reshape(self, value: Operand, old: Sequence[int], new: Sequence[int]) -> str:
        """Reshape, with ONNX's 0 (keep) and -1 (the rest) in place of run-time arithmetic."""
        sizes = [
            0 if isinstance(size, Size) and axis < len(old) and size is old[axis] else size
            for axis, size in enumerate(new)
        ]
        varying = [axis for axis, size in enumerate(sizes) if isinstance(size, Size)]
        if len(varying) == 1:
            sizes[varying[0]] = -1
        return self.op("Reshape", value, sizes)

    def unsqueeze(self, value: Operand, axes: Iterable[int]) -> str:
        listed = list(axes)
        return self.op("Unsqueeze", value, listed) if listed else self.value(value)

    def reduce(self, operator: str, value: Operand, axes: Iterable[int], keep: bool) -> str:
        """A Reduce operator, over one axis or more."""
        if operator == "ReduceSum":  # The only one whose axes are an input in this opset.
            return self.op(operator, value, list(axes), keepdims=int(keep))
        return self.op(operator, value, axes=list(axes), keepdims=int(keep))

    def finish(
        self,
        title: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        names: Mapping[str, str] | None = None,
    ) -> OnnxFile:
        """The model that computes `outputs`. `names` offers better names for inner values."""
        renamed: dict[str, str] = {}
        computed = {name for node in self._nodes for name in node.output}
        for port in outputs:
            is_free = port.value in computed and port.value not in renamed
            renamed[port.value if is_free else self.op("Identity", port.value)] = port.name
        needed = set(renamed)
        nodes = []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        ports = {port.name for port in (*inputs, *outputs)}
        for value, name in (names or {}).items():
            if value in computed and name not in ports:
                renamed.setdefault(value, name)
        for node in nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        arrays = {name: weight.array for weight, name in self._weights.items() if name in needed}
        headers = [tensor_header(name, array) for name, array in arrays.items()]
        graph = helper.make_graph(
            nodes[::-1], title, [*map(_declared, inputs)], [*map(_declared, outputs)], headers
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="zoo"
        )
        return OnnxFile(model, arrays)

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._taken.add(name)
        return name

    def _attribute(self, value: Any) -> Any:
        """An attribute is written in the file, so a size in one cannot vary."""
        if isinstance(value, list | tuple):
            return [self._attribute(item) for item in value]
        return self.fix(value)[0] if isinstance(value, int) else value

    def _constant(self, array: NDArray[Any]) -> str:
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = self.op("Constant", value=numpy_helper.from_array(array))
        return self._known[key]

    def _vector(self, sizes: Sequence[int]) -> str:
        parts = []
        for varies, run in groupby(sizes, lambda size: isinstance(size, Size)):
            if varies:
                parts += [self._computed(size) for size in run if isinstance(size, Size)]
            else:
                parts.append(self._constant(np.array(list(run), np.int64)))
        if not parts:
            return self._constant(np.empty(0, np.int64))
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def _computed(self, size: Size) -> str:
        source = size.source
        if not isinstance(source, Axis):
            return self.op(source.operator, [source.left], [source.right])
        if source not in self._known:
            start = source.number
            self._known[source] = self.op("Shape", source.value, start=start, end=start + 1)
        return self._known[source]


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(port: Port) -> onnx.ValueInfoProto:
    sizes = [size.label if isinstance(size, Size) else size for size in port.shape]
    return helper.make_tensor_value_info(port.name, _element_type(port.dtype), sizes)
