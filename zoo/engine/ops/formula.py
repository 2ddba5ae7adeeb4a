"""Launching one element-wise formula, with broadcasting and type promotion but no gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.engine import dispatch, dtypes, layout, tensors
from zoo.engine.dtypes import DType, Kind
from zoo.engine.graph import Expr, Loop, Node, Sink
from zoo.engine.memory import View

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor


def operand(op: str, value: Any) -> Operand:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError(f"{op}: {value} does not fit in 64 bits")
    if not isinstance(value, tensors.Tensor | int | float):
        raise TypeError(f"{op}: expected a tensor or a number, but got {type(value).__name__}")
    return value


def tensor_argument(op: str, value: object) -> Tensor:
    if not isinstance(value, tensors.Tensor):
        raise TypeError(f"{op}: expected a tensor, but got {type(value).__name__}")
    return value


def result_type(*operands: Operand) -> DType:
    """As in PyTorch, numbers and 0-d tensors matter only if they are of a higher kind."""
    ranks: list[DType | None] = [None, None, None]
    for value in operands:
        if isinstance(value, tensors.Tensor):
            rank, dtype = (0 if value.shape else 1), value.dtype
        else:
            rank, dtype = 2, dtypes.of_number(value)
        ranks[rank] = dtypes.promote_types(ranks[rank] or dtype, dtype)
    return max((dtype for dtype in ranks if dtype), key=lambda dtype: dtype.kind)


def evaluate(op: str, operands: Sequence[Operand], dtype: DType, is_integer: bool) -> Tensor:
    """A new tensor of `dtype` that holds the formula `op`, laid out like its largest operand."""
    views = [value._view for value in operands if isinstance(value, tensors.Tensor)]
    shape = layout.broadcast_shapes(op, [view.shape for view in views])
    expanded = [view.expanded(shape) for view in views]
    model = min(expanded, key=lambda view: view.strides.count(0), default=None)
    result = dispatch.allocate(shape, dtype, model.order if model else None)
    write(result, op, operands, is_integer)
    return tensors.Tensor.of(result)


def write(target: View, op: str, operands: Sequence[Operand], is_integer: bool) -> None:
    """Store the formula `op` of operands that broadcast to the target and do not overlap it."""
    if 0 in target.shape:
        return
    order = target.order
    args = [
        Expr("load", view=dispatch.looped(value._view.expanded(target.shape), order))
        if isinstance(value, tensors.Tensor)
        else _constant(value)
        for value in operands
    ]
    stored = dispatch.looped(target, order)
    sink = Sink("store", stored, args[0] if op == "copy" else Expr(op, *args))
    dispatch.submit(Node("map", Loop(stored.shape), [sink], is_integer=is_integer))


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
