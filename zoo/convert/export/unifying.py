"""One graph from several recordings, made at different sizes.

A model computes its sizes in Python, where no tracer sees them. So it is recorded at several, and
an integer that differs between the recordings is explained by the tensors' sizes, or refused.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.convert.export.recording import Call, Recording, tensors_in
from zoo.convert.export.rules import RULES, Op, require
from zoo.convert.export.values import Inexpressible, Value
from zoo.convert.graph import Graph, Size, Weight, free_axes
from zoo.convert.graph.sizes import Axis
from zoo.engine import Tensor, nn
from zoo.engine.memory import View
from zoo.engine.ops import copying, views

Series = tuple[int, ...]  # One size, as each recording had it.


class Unifier:
    def __init__(self, model: nn.Module, recordings: Sequence[Recording], graph: Graph) -> None:
        self._graph, self._recordings = graph, recordings
        self._values: dict[Tensor, Value] = {}  # By the first recording's tensors.
        self._sizes: dict[Series, Size] = {}
        self._scopes = {id(module): name for name, module in model.named_modules()}
        self._parameters = {id(t._view): name for name, t in model.named_parameters()}
        self._buffers = {id(t._view): name for name, t in model.named_buffers()}

    def add_input(self, index: int, name: str, labels: dict[int, str]) -> Value:
        tensors = [recording.inputs[index] for recording in self._recordings]
        for axis, label in labels.items():
            series = tuple(tensor.shape[axis] for tensor in tensors)
            self._sizes.setdefault(series, Size.of_axis(series[0], Axis(name, axis), label))
        value = self._described(tensors)
        value.stored, self._values[tensors[0]] = name, value
        return value

    def add_calls(self) -> None:
        first, *others = (recording.calls for recording in self._recordings)
        for index, call in enumerate(first):
            try:
                twins = [calls[index] for calls in others if index < len(calls)]
                is_same = all(twin.code is call.code for twin in twins)
                require(is_same and len(twins) == len(others), _OTHER_STEPS)
                self._add_call([call, *twins])
                require(not self._graph.fixed, "it needs to know a size that is meant to be free")
            except Inexpressible as error:
                raise Inexpressible(f"at {call.place}, {error}") from error
        require(all(len(calls) == len(first) for calls in others), _OTHER_STEPS)

    def unified(self, versions: Sequence[Any]) -> Any:
        """One argument or result, from what each recording had in its place."""
        first = versions[0]
        require(all(type(version) is type(first) for version in versions), _OTHER_STEPS)
        if isinstance(first, Tensor):
            return self._values.get(first) or self._outsider(versions)
        if isinstance(first, View) or callable(first):  # The engine's own business.
            return None
        if isinstance(first, tuple | list):
            require(len(set(map(len, versions))) == 1, _OTHER_STEPS)
            return tuple(self.unified(items) for items in zip(*versions, strict=True))
        if isinstance(first, dict):
            require(all(version.keys() == first.keys() for version in versions), _OTHER_STEPS)
            return {key: self.unified([version[key] for version in versions]) for key in first}
        if isinstance(first, slice):
            return slice(*self.unified([(span.start, span.stop, span.step) for span in versions]))
        if isinstance(first, np.ndarray):
            require(all(_same(first, version) for version in versions), _OTHER_VALUES)
            return first
        first = first.item() if isinstance(first, np.generic) else first
        if all(version == first or version != version for version in versions):
            return first
        is_whole = isinstance(first, int | float) and all(n % 1 == 0 for n in versions)
        size = self._explained(tuple(map(int, versions))) if is_whole else None
        require(size is not None, f"it is given {first!r}, which changes with a free size")
        return size

    def _add_call(self, calls: Sequence[Call]) -> None:
        call, graph = calls[0], self._graph
        graph.scope = self._scopes.get(id(call.layer), "")
        arguments = self.unified([twin.arguments for twin in calls])
        tensors = list(zip(*(tensors_in(twin.result) for twin in calls), strict=True))
        results = [self._described(versions) for versions in tensors]
        written = RULES[call.code].write(Op(graph, call.name, results), **arguments)
        given = next(tensors_in(call.arguments), None)
        if call.result is given:  # It worked in place, or had nothing to do.
            if isinstance(written, str) and written != self._values[given].name:
                self._values[given].write(written)
            return
        if callable(written):
            assert given is not None
            if call.result._view.buffer is given._view.buffer:
                results[0].base, results[0].from_base = self._values[given], written
            else:
                results[0].stored = written(self._values[given].name)
        else:
            names = [written] if isinstance(written, str) else written
            for value, name in zip(results, names, strict=True):
                value.stored = name
        for value, versions in zip(results, tensors, strict=True):
            self._values[versions[0]] = value
            self._anchor(value, versions)

    def _described(self, tensors: Sequence[Tensor]) -> Value:
        """A value of the tensors' shape. A size that cannot be explained yet is None."""
        require(len({tensor.ndim for tensor in tensors}) == 1, _OTHER_STEPS)
        dtype = tensors[0].dtype
        require(dtype.itemsize != 2, f"it computes in {dtype}, and exports are float32")
        shape: Any = tuple(
            series[0] if len(set(series)) == 1 else self._explained(series)
            for series in zip(*(tensor.shape for tensor in tensors), strict=True)
        )
        return Value(self._graph, shape, np.dtype(dtype.numpy))

    def _anchor(self, value: Value, tensors: Sequence[Tensor]) -> None:
        """Let a new size, such as a strided convolution gives, be read from the value itself."""
        for axis, series in enumerate(zip(*(tensor.shape for tensor in tensors), strict=True)):
            if len(set(series)) > 1 and series not in self._sizes:
                free = free_axes(*self._sizes.values())
                self._sizes[series] = Size(series[0], Axis(value.name, axis), free)
        value.shape = self._described(tensors).shape

    def _explained(self, series: Series) -> int | None:
        """A size that takes these values: `a * n + b`, where n is a known size or a product.

        No division is tried: rounding makes different ones agree on a few sizes.
        """
        if series in self._sizes:
            return self._sizes[series]
        for known, size in self._candidates():
            rise, run = series[-1] - series[0], known[-1] - known[0]
            if run and rise % run == 0:
                slope, offset = rise // run, series[0] - rise // run * known[0]
                if series == tuple(slope * n + offset for n in known):
                    return size * slope + offset
        return None

    def _candidates(self) -> Iterator[tuple[Series, int]]:
        yield from self._sizes.items()
        for count in (2, 3):
            for factors in combinations_with_replacement(self._sizes, count):
                product = math.prod(self._sizes[series] for series in factors)
                yield tuple(map(math.prod, zip(*factors, strict=True))), product

    def _outsider(self, tensors: Sequence[Tensor]) -> Value:
        """A tensor that no op made: a weight, a buffer or a constant."""
        first = tensors[0]
        require(first._view.buffer.trace is None, "it uses a tensor that an unknown op made")
        array = first.cpu().numpy()
        is_same = (other is first or _same(array, other.cpu().numpy()) for other in tensors)
        require(all(is_same), _OTHER_VALUES)
        value = self._values[first] = self._described(tensors)
        name = self._parameters.get(id(first._view))
        value.stored = array if name is None else Weight(name, array)
        value.title = name or self._buffers.get(id(first._view), "")
        return value


def check_size_one(recordings: Sequence[Recording], single: Recording, label: str) -> None:
    """Refuse a model that computes something else where the free size `label` is 1.

    That recording cannot join the others, since `squeeze` and the engine's views rightly take
    other steps in it. So only the arithmetic is compared, with the settings that never vary.
    """
    every = (filter(_computes, recording.calls) for recording in (single, *recordings))
    for call, *usual in zip_longest(*every):
        if call is None or usual[0] is None or not _is_like(call, usual):
            place = (call or usual[0]).place
            raise Inexpressible(f"at {place}, it takes other steps when the free size {label} is 1")


def _computes(call: Call) -> bool:
    return call.code.co_filename != views.__file__ and call.code is not copying._copy.__code__


def _is_like(call: Call, usual: Sequence[Call]) -> bool:
    if (call.code, call.name, call.layer) != (usual[0].code, usual[0].name, usual[0].layer):
        return False
    settings = (_settings(each.arguments) for each in (call, *usual))
    return all(own in others or len(set(others)) > 1 for own, *others in zip_longest(*settings))


def _settings(value: Any) -> Iterator[str]:
    if isinstance(value, tuple | dict) and not isinstance(value, View):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _settings(item)
    elif isinstance(value, int | float | str):
        yield repr(value)


_OTHER_STEPS = "it takes other steps when a free size changes"
_OTHER_VALUES = "it is given values, computed in Python, that change with a free size or each call"


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()
