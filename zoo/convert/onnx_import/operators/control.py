"""Branches, loops and sequences. They run in Python, so a plan holds the path that was taken."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.operators import shapes
from zoo.convert.onnx_import.registry import Context, Described, Ints, operator
from zoo.convert.onnx_import.values import Value, axis_of, to_array

Body = Callable[[Sequence[Any]], list[Any]]

MOST_ROUNDS = 100_000


def _round(body: Body, inputs: Sequence[Any], context: Context) -> list[Any]:
    if next(context.rounds) >= MOST_ROUNDS:
        raise ValueError(f"the model's loops did not end within {MOST_ROUNDS:,} rounds")
    return body(inputs)


def _stacked(values: Sequence[Value], axis: int, context: Context) -> Value:
    if not values:
        raise ValueError("it ran no rounds, so the shape of what it collects is unknown")
    pieces = [shapes.unsqueeze(value, [axis]) for value in values]
    return shapes.concat(*pieces, axis=axis, context=context)


@operator("If")
def branch(condition: Array, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple((then_branch if condition.item() else else_branch)([]))


@operator("Loop")
def loop(
    limit: int | None, condition: Array | None, *initial: Value, body: Body, context: Context
) -> tuple[Any, ...]:
    state: list[Any] = list(initial)
    rounds: list[list[Value]] = []
    going: Any = np.array(True) if condition is None else condition
    while (limit is None or len(rounds) < limit) and (condition is None or to_array(going).item()):
        going, *results = _round(body, [np.array(len(rounds), np.int64), going, *state], context)
        state = results[: len(state)]
        rounds.append(results[len(state) :])
    return *state, *(_stacked(values, 0, context) for values in zip(*rounds, strict=True))


@operator("Scan", since=9)
def scan(
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
    context: Context,
) -> tuple[Any, ...]:
    def setting(listed: Ints | None, place: int) -> int:
        return listed[place] if listed else 0

    state, columns = list(inputs[:-num_scan_inputs]), []
    for place, x in enumerate(inputs[-num_scan_inputs:]):
        axis = axis_of(setting(scan_input_axes, place), x.ndim)
        steps = range(x.shape[axis])[:: -1 if setting(scan_input_directions, place) else 1]
        columns.append(map(partial(shapes.along, x, axis), steps))
    rounds = []
    for row in zip(*columns, strict=True):
        results = _round(body, [*state, *row], context)
        state = results[: len(state)]
        rounds.append(results[len(state) :])
    for place, values in enumerate(zip(*rounds, strict=True)):
        ordered = values[::-1] if setting(scan_output_directions, place) else values
        state.append(_stacked(ordered, setting(scan_output_axes, place), context))
    return tuple(state)


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Value]:
    return []


@operator("SequenceConstruct")
def sequence_construct(*inputs: Value) -> list[Value]:
    return list(inputs)


@operator("SequenceAt")
def sequence_at(sequence: list[Value], position: int) -> Value:
    return sequence[position]


@operator("SequenceLength")
def sequence_length(sequence: Described) -> Array:
    return np.array(len(sequence), np.int64)


@operator("SequenceInsert")
def sequence_insert(sequence: list[Value], x: Value, position: int | None = None) -> list[Value]:
    if position is None:
        return [*sequence, x]
    if abs(position) > len(sequence):
        raise IndexError(f"a sequence of {len(sequence)} has no position {position}")
    return [*sequence[:position], x, *sequence[position:]]


@operator("SequenceErase")
def sequence_erase(sequence: list[Value], position: int = -1) -> list[Value]:
    rest = list(sequence)
    del rest[position]
    return rest


@operator("SplitToSequence")
def split_to_sequence(
    x: Value, split: Array | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Value]:
    axis = axis_of(axis, x.ndim)
    if split is None and not keepdims:
        return [shapes.along(x, axis, place) for place in range(x.shape[axis])]
    if split is not None and split.ndim:
        return list(shapes.split(x, split.tolist(), axis=axis, outputs=len(split)))
    each = 1 if split is None else split.item()
    return [shapes.along(x, axis, slice(i, i + each)) for i in range(0, x.shape[axis], each)]


@operator("ConcatFromSequence")
def concat_from_sequence(
    sequence: list[Value], *, axis: int, new_axis: int = 0, context: Context
) -> Value:
    if new_axis:
        return _stacked(sequence, axis, context)
    return shapes.concat(*sequence, axis=axis, context=context)
