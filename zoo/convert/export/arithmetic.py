"""Element-wise ops, activations and reductions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.convert.export.rules import Op, axes_of, require, rule
from zoo.convert.export.values import Value, typed
from zoo.engine import ops
from zoo.engine.nn import functional
from zoo.engine.ops import formula, random, reduction

_SAME_NAME = """abs acos acosh add asin asinh atan atanh ceil cos cosh div erf exp floor log mul neg
    pow round sigmoid sign sin sinh sqrt sub tan tanh where"""
_OPERATORS = {name: name.capitalize() for name in _SAME_NAME.split()}
_OPERATORS |= {"maximum": "Max", "minimum": "Min", "eq": "Equal", "lt": "Less", "le": "LessOrEqual"}
_ON_BOOL = {"maximum": "Or", "minimum": "And", "mul": "And", "ne": "Xor"}
_COMPOSED: dict[str, Callable[..., str]] = {
    "addcmul": lambda to, a, b, c: to("Add", a, to("Mul", b, c)),
    "expm1": lambda to, a: to("Sub", to("Exp", a), 1),
    "gelu": lambda to, a: to("Mul", to("Mul", a, _erf_gate(to, a)), 0.5),
    "log1p": lambda to, a: to("Log", to("Add", a, 1)),
    "ne": lambda to, a, b: to("Not", to("Equal", a, b)),
    "trunc": lambda to, a: to("Mul", to("Sign", a), to("Floor", to("Abs", a))),
}


@rule(formula.evaluate)
def elementwise(
    to: Op, op: str, operands: tuple[Value | float, ...], dtype: object, is_integer: bool
) -> str:
    """Computed in float32 or int64, as the engine does: runtimes have those for every operator."""
    if op in _ON_BOOL and all(isinstance(x, Value) and x.dtype == bool for x in operands):
        return to(_ON_BOOL[op], *operands)
    working = np.int64 if is_integer else np.float32
    types: list[Any] = [bool if op == "where" else working, working, working]
    names = [typed(to.graph, x, kind) for x, kind in zip(operands, types, strict=False)]
    if op in _OPERATORS:
        value = to(_OPERATORS[op], *names)
    elif op in _COMPOSED:
        value = _COMPOSED[op](to, *names)
    elif op == "relu":
        value = to("Max", *names, np.int64(0)) if is_integer else to("Relu", *names)
    else:
        require(op in ("fmod", "remainder", "floor_divide"), "opset 17 has no such operator")
        value = _division(to, op, names[0], names[1], is_integer)
    return to.as_result(value, bool if op in ("eq", "ne", "lt", "le") else working)


def _erf_gate(to: Op, a: str) -> str:
    return to("Add", to("Erf", to("Div", a, 2**0.5)), 1)


def _division(to: Op, op: str, a: str, b: str, is_integer: bool) -> str:
    if is_integer and op != "fmod":
        rest = to("Mod", a, b)
    else:
        rest = to("Mod", a, b, fmod=1)
        if op != "fmod":  # The remainder takes the divisor's sign.
            is_opposed = to("Less", to("Mul", rest, to("Sign", b)), 0)
            rest = to("Where", is_opposed, to("Add", rest, b), rest)
    if op != "floor_divide":
        return rest
    quotient = to("Div", to("Sub", a, rest), b)
    return quotient if is_integer else to("Round", quotient)


def _has_number_bounds(input: Any, **bounds: object) -> bool:
    are_numbers = all(isinstance(bound, int | float | None) for bound in bounds.values())
    return bool(input.is_floating_point() and are_numbers)


@rule(ops.clamp, applies=_has_number_bounds)
def clamp(to: Op, input: Value, min: float | None, max: float | None) -> str:
    # A bound that is left out would be the largest finite number.
    return to("Clip", input, -np.inf if min is None else min, np.inf if max is None else max)


@rule(functional.hardtanh, functional.relu6)
def hardtanh(to: Op, input: Value, inplace: bool, min_val: float = 0, max_val: float = 6) -> str:
    return to("Clip", input, min_val, max_val)


@rule(functional.leaky_relu)
def leaky_relu(to: Op, input: Value, negative_slope: float, inplace: bool) -> str:
    return to("LeakyRelu", input, alpha=float(negative_slope))


@rule(functional.elu)
def elu(to: Op, input: Value, alpha: float, inplace: bool) -> str:
    return to("Elu", input, alpha=float(alpha))


@rule(functional.hardsigmoid)
def hardsigmoid(to: Op, input: Value, inplace: bool) -> str:
    return to("HardSigmoid", input, alpha=1 / 6, beta=0.5)


@rule(functional.hardswish)
def hardswish(to: Op, input: Value, inplace: bool) -> str:
    return to("HardSwish", input)


@rule(functional.softplus, applies=lambda input, beta, threshold: beta == 1 and threshold >= 20)
def softplus(to: Op, input: Value, beta: float, threshold: float) -> str:
    return to("Softplus", input)


@rule(ops.softmax, ops.log_softmax, applies=lambda input, dim: input.ndim and isinstance(dim, int))
def softmax(to: Op, input: Value, dim: int) -> str:
    return to("Softmax" if to.name == "softmax" else "LogSoftmax", input, axis=dim)


@rule(random._draw, applies=lambda result: result.is_floating_point())
def draw(to: Op, result: Value) -> str:
    return to("RandomUniformLike", result)


def _widened(value: Value) -> tuple[str, type]:
    dtype = np.float32 if value.dtype.kind == "f" else np.int64
    return value.as_type(dtype), dtype


@rule(ops.sum, ops.mean, ops.prod, ops.amax, ops.amin, applies=lambda dtype=None, **_: not dtype)
def reduce(to: Op, input: Value, dim: Any, keepdim: bool, dtype: None = None) -> str:
    value, working = _widened(input)
    if axes := axes_of(input, dim):
        operator = "Reduce" + to.name.removeprefix("a").capitalize()
        value = to.graph.reduce(operator, value, axes, keepdim)
    return to.as_result(value, working)


@rule(reduction._position, applies=lambda input, **_: input.ndim)
def position(to: Op, op: str, input: Value, dim: int | None, keepdim: bool) -> str:
    operator, (value, _) = "ArgMax" if op == "argmax" else "ArgMin", _widened(input)
    if dim is None:
        return to("Reshape", to(operator, to("Reshape", value, [-1])), to.shape)
    return to(operator, value, axis=dim, keepdims=int(keepdim))


@rule(ops.cumsum, applies=lambda input, dim: input.ndim)
def cumsum(to: Op, input: Value, dim: int) -> str:
    return to("CumSum", _widened(input)[0], np.int64(dim))


@rule(ops.argsort, applies=lambda input, **_: input.ndim)
def argsort(to: Op, input: Value, dim: int, descending: bool) -> str:
    operands = _widened(input)[0], [input.shape[dim]]
    return to.graph.op_with_outputs(2, "TopK", *operands, axis=dim, largest=int(descending))[1]
