"""Launching one element-wise formula, with broadcasting and type promotion but no gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from zoo.engine import devices, dispatch, dtypes, layout, modes, tensors
from zoo.engine.devices import Configuration, Device
from zoo.engine.dtypes import DType, Kind
from zoo.engine.graph import Expr, Loop, Node, Sink
from zoo.engine.layout import Shape
from zoo.engine.lowering import lower
from zoo.engine.memory import Buffer, View

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor

# All that a kernel depends on: a tensor's shape, strides and type, or a number and its sign.
Form = tuple[Any, ...]


def operand(op: str, value: Any) -> Operand:
    if isinstance(value, tensors.Tensor):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError(f"{op}: {value} does not fit in 64 bits")
    if not isinstance(value, (int, float)):
        raise TypeError(f"{op}: expected a tensor or a number, but got {type(value).__name__}")
    return value


def tensor_argument(op: str, value: object) -> Tensor:
    if not isinstance(value, tensors.Tensor):
        raise TypeError(f"{op}: expected a tensor, but got {type(value).__name__}")
    return value


def result_type(*operands: Operand) -> DType:
    """As in PyTorch, numbers and 0-d tensors matter only if they are of a higher kind."""
    return _promoted(
        *[
            (0 if x._view.shape else 1, x._view.dtype)
            if isinstance(x, tensors.Tensor)
            else (2, dtypes.of_number(x))
            for x in operands
        ]
    )


@cache
def _promoted(*ranked: tuple[int, DType]) -> DType:
    ranks: list[DType | None] = [None, None, None]
    for rank, dtype in ranked:
        ranks[rank] = dtypes.promote_types(ranks[rank] or dtype, dtype)
    return max((dtype for dtype in ranks if dtype), key=lambda dtype: dtype.kind)


def evaluate(op: str, operands: Sequence[Operand], dtype: DType, is_integer: bool) -> Tensor:
    """A new tensor of `dtype` that holds the formula `op`, laid out like its largest operand."""
    shape, order = _result_layout(op, tuple([_form(value) for value in operands]))
    result = dispatch.allocate(shape, dtype, _device(operands), order)
    write(result, op, operands, is_integer)
    return tensors.Tensor.of(result)


def _device(operands: Sequence[Operand]) -> Device:
    for value in operands:
        if isinstance(value, tensors.Tensor):
            return value._view.buffer.device
    return "cpu"


def write(target: View, op: str, operands: Sequence[Operand], is_integer: bool) -> None:
    """Store the formula `op` of operands that broadcast to the target and do not overlap it."""
    if 0 in target.shape:
        return
    values = [value._view if isinstance(value, tensors.Tensor) else value for value in operands]
    if modes.current.trace:
        dispatch.submit(_node(op, is_integer, target, *values))
        return
    # Lowering costs several times what a small op does, so eager mode remembers it.
    forms = (target[2:], *map(_form, operands))
    kernel, positions = _lowered(op, is_integer, forms, devices.configuration(target.buffer.device))
    given: list[Any] = [target, *values]
    dispatch.run(op, kernel, [given[position] for position in positions])


def _form(value: Operand) -> Form:
    if isinstance(value, tensors.Tensor):
        return value._view[2:]
    return value, math.copysign(1, value)  # Only the sign tells -0.0 from 0.0.


def _stand_in(form: Form, device: Device = "cpu") -> View | float:
    return View(Buffer(0, device), 0, *form) if len(form) == 3 else cast(float, form[0])


@lru_cache(maxsize=4096)
def _result_layout(op: str, forms: tuple[Form, ...]) -> tuple[Shape, Shape | None]:
    views = [view for view in map(_stand_in, forms) if isinstance(view, View)]
    shape = layout.broadcast_shapes(op, [view.shape for view in views])
    expanded = [view.expanded(shape) for view in views]
    model = min(expanded, key=lambda view: view.strides.count(0), default=None)
    return shape, model.order if model else None


@lru_cache(maxsize=4096)
def _lowered(
    op: str, is_integer: bool, forms: tuple[Form, ...], configuration: Configuration
) -> tuple[devices.Kernel, list[int]]:
    """The kernel for a target and operands of these forms, and which of them it takes, in order."""
    values: list[Any] = [_stand_in(form, configuration[0]) for form in forms]
    kernel, views = lower(_node(op, is_integer, *values))
    buffers = [getattr(value, "buffer", None) for value in values]
    return kernel, [buffers.index(view.buffer) for view in views]


def _node(op: str, is_integer: bool, target: View, *values: View | float) -> Node:
    order = target.order
    args = [
        Expr("load", view=dispatch.looped(value.expanded(target.shape), order))
        if isinstance(value, View)
        else _constant(value)
        for value in values
    ]
    stored = dispatch.looped(target, order)
    sink = Sink("store", stored, args[0] if op == "copy" else Expr(op, *args))
    return Node("map", Loop(stored.shape), [sink], is_integer=is_integer)


def _constant(value: float) -> Expr:
    if value == 0 and math.copysign(1, value) < 0:  # Caches would take -0.0 for its equal, 0.0.
        return Expr("neg", Expr("constant"))
    return Expr("constant", value=value)


def convert(target: View, source: Operand) -> None:
    """Store `source` as the target's type. Fusion keeps the rounding, since it was asked for."""
    given, dtype = result_type(source), target.dtype
    is_integer = given.kind is Kind.INTEGER and not dtype.is_floating_point
    if given is not dtype and dtype is dtypes.boolean:
        write(target, "ne", (source, 0), is_integer)
    elif given is not dtype and dtype in (dtypes.bfloat16, dtypes.float16):
        write(target, f"round_{dtype.name}", (source,), is_integer)
    else:
        write(target, "copy", (source,), is_integer)
