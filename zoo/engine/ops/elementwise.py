"""Element-wise ops. A primitive is a formula in csrc/math/formulas.h and a gradient here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from zoo.engine import autograd, dtypes, tensors
from zoo.engine.dtypes import DType, Kind
from zoo.engine.ops import formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor

    # The gradient for one argument. It takes `g`, the result's gradient, then by name what it
    # needs of the arguments `a`, `b` and `c` and the result `y`. Only those are kept alive.
    Gradient = Callable[..., Tensor | None]
    Unary = Callable[[Tensor], Tensor]
    Binary = Callable[[Operand, Operand], Tensor]

Function = TypeVar("Function", bound=Callable[..., object])


def apply(
    op: str, operands: Sequence[Operand], dtype: DType, gradients: Sequence[Gradient | None]
) -> Tensor:
    is_integer = dtype.kind is Kind.INTEGER
    result = formula.evaluate(op, operands, dtype, is_integer)
    if not autograd.is_recording(*operands):
        return result
    values = dict(zip("abc", operands, strict=False), y=result)
    bound = []
    for value, gradient in zip(operands, gradients, strict=True):
        code = gradient.__code__ if gradient and autograd.needs_grad(value) else None
        names = code.co_varnames[1 : code.co_argcount] if code else ()
        bound.append((gradient if code else None, [_detached(values[name]) for name in names]))
    saved = [value for _, kept in bound for value in kept if isinstance(value, tensors.Tensor)]

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        return [gradient(grad, *kept) if gradient else None for gradient, kept in bound]

    return autograd.record(op, result, operands, rule, saved)


def _detached(value: Operand) -> Operand:
    return value.detach() if isinstance(value, tensors.Tensor) else value


def _typed(op: str, values: Sequence[object], real: bool = False) -> tuple[list[Operand], DType]:
    """The checked operands and the result's type, which `real` makes floating-point."""
    operands = [formula.operand(op, value) for value in values]
    dtype = formula.result_type(*operands)
    if real and not dtype.is_floating_point:
        return operands, dtypes.float32
    if dtype is dtypes.boolean and op not in ("mul", "maximum", "minimum", "where"):
        raise TypeError(f"{op}: not defined on bool. Use &, |, ^ and ~, or convert with .long().")
    return operands, dtype


def named(op: str, function: Function) -> Function:
    function.__name__ = function.__qualname__ = op
    return function


def _unary(op: str, gradient: Gradient, real: bool = True) -> Unary:
    return named(op, lambda input: apply(op, *_typed(op, [input], real), [gradient]))


def _binary(op: str, first: Gradient | None, second: Gradient | None, real: bool = False) -> Binary:
    def combine(input: Operand, other: Operand) -> Tensor:
        return apply(op, *_typed(op, [input, other], real), [first, second])

    return named(op, combine)


def _rounding(op: str) -> Unary:
    rounded = _unary(op, lambda g: g.zeros_like())

    def whole(input: Tensor) -> Tensor:
        return rounded(input) if input.is_floating_point() else input.clone()

    return named(op, whole)


def _comparison(op: str, swap: bool = False) -> Binary:
    def compare(input: Operand, other: Operand) -> Tensor:
        operands = [formula.operand(op, input), formula.operand(op, other)]
        dtype = formula.result_type(*operands)
        if dtype.itemsize == 2:  # A number is compared as the tensor would hold it.
            operands = [float(dtype.numpy.type(x)) if isinstance(x, float) else x for x in operands]
        ordered = operands[::-1] if swap else operands
        return formula.evaluate(op, ordered, dtypes.boolean, dtype.kind is Kind.INTEGER)

    return named(op, compare)


eq, ne = _comparison("eq"), _comparison("ne")
lt, le = _comparison("lt"), _comparison("le")
gt, ge = _comparison("lt", swap=True), _comparison("le", swap=True)


def as_tensor(value: Operand, beside: Tensor) -> Tensor:
    """A formula of numbers alone would not know its device."""
    if isinstance(value, tensors.Tensor):
        return value
    return beside.new_full((), value, dtype=dtypes.float32)


def _share(g: Tensor, a: Operand, b: Operand) -> Tensor:
    """The gradient for `a` of the larger of the two. Equals share it."""
    return where(lt(a, b), 0, where(eq(a, b), g * 0.5, g))


neg = _unary("neg", lambda g: -g, real=False)
sign = _unary("sign", lambda g: g.zeros_like(), real=False)
abs = _unary("abs", lambda g, a: g * sign(a), real=False)
_relu_backward = _binary("relu_backward", None, None)
relu = _unary("relu", lambda g, y: _relu_backward(g, y), real=False)
_relu6_backward = _binary("relu6_backward", None, None)
relu6 = _unary("relu6", lambda g, y: _relu6_backward(g, y))
_gelu_backward = _binary("gelu_backward", None, None)
gelu = _unary("gelu", lambda g, a: _gelu_backward(g, a))
sqrt = _unary("sqrt", lambda g, y: g / (y * 2))
exp = _unary("exp", lambda g, y: g * y)
expm1 = _unary("expm1", lambda g, y: addcmul(g, g, y))
log = _unary("log", lambda g, a: g / a)
log1p = _unary("log1p", lambda g, a: g / (a + 1))
tanh = _unary("tanh", lambda g, y: g * (1 - y * y))
sigmoid = _unary("sigmoid", lambda g, y: g * (y * (1 - y)))
erf = _unary("erf", lambda g, a: g * mul(exp(-(a * a)), 2 / math.sqrt(math.pi)))
sin: Unary = _unary("sin", lambda g, a: g * cos(a))
cos: Unary = _unary("cos", lambda g, a: -g * sin(a))
tan = _unary("tan", lambda g, y: g * (1 + y * y))
asin = _unary("asin", lambda g, a: g / sqrt((1 - a) * (1 + a)))
acos = _unary("acos", lambda g, a: -g / sqrt((1 - a) * (1 + a)))
atan = _unary("atan", lambda g, a: g / (1 + a * a))
sinh: Unary = _unary("sinh", lambda g, a: g * cosh(a))
cosh: Unary = _unary("cosh", lambda g, a: g * sinh(a))
asinh = _unary("asinh", lambda g, a: g / sqrt(a * a + 1))
acosh = _unary("acosh", lambda g, a: g / sqrt((a - 1) * (a + 1)))
atanh = _unary("atanh", lambda g, a: g / ((1 - a) * (1 + a)))
floor, ceil = _rounding("floor"), _rounding("ceil")
round, trunc = _rounding("round"), _rounding("trunc")

_add = _binary("add", lambda g: g, lambda g: g)
_sub = _binary("sub", lambda g: g, lambda g: -g)
_pow = _binary(
    "pow",
    lambda g, a, b: where(eq(as_tensor(b, g), 0), 0, g * b * pow(a, b - 1)),
    lambda g, a, y: where(eq(y, 0), 0, g * y * log(as_tensor(a, g))),
)
mul: Binary = _binary("mul", lambda g, b: g * b, lambda g, a: g * a)
div = _binary("div", lambda g, b: g / b, lambda g, b, y: -g * y / b, real=True)
floor_divide = _binary("floor_divide", lambda g: g.zeros_like(), lambda g: g.zeros_like())
remainder = _binary("remainder", lambda g: g, lambda g, a, b: -g * floor_divide(a, b))
fmod = _binary("fmod", lambda g: g, lambda g, a, b, y: g * round((y - a) / b))
maximum = _binary("maximum", _share, lambda g, b, a: _share(g, b, a))
minimum = _binary("minimum", lambda g, b, a: _share(g, b, a), _share)


def add(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    if isinstance(alpha, int | float) and alpha == 1:
        return _add(input, other)
    return addcmul(input, other, alpha)


def sub(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    if isinstance(alpha, int | float) and alpha == 1:
        return _sub(input, other)
    return addcmul(input, other, -alpha)


def addcmul(input: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    factor = tensor1 if value == 1 else mul(tensor1, value)
    gradients: list[Gradient] = [lambda g: g, lambda g, c: g * c, lambda g, b: g * b]
    return apply("addcmul", *_typed("addcmul", [input, factor, tensor2]), gradients)


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    if formula.tensor_argument("where", condition).dtype is not dtypes.boolean:
        raise TypeError(f"where: the condition must be bool, not {condition.dtype}")
    choices, dtype = _typed("where", [input, other])
    gradients = [None, lambda g, a: where(a, g, 0), lambda g, a: where(a, 0, g)]
    return apply("where", [condition, *choices], dtype, gradients)


def pow(input: Operand, exponent: Operand) -> Tensor:
    # The general formula is a slow library call.
    if isinstance(input, tensors.Tensor) and isinstance(exponent, int | float):
        if input.is_floating_point() and exponent in (1, 2, 3, 0.5, -0.5, -1):
            if exponent < 0:
                return 1 / pow(input, -exponent)
            if exponent < 2:
                return sqrt(input) if exponent == 0.5 else input.clone()
            return input * input if exponent == 2 else input * input * input
        if exponent < 0 and not formula.result_type(input, exponent).is_floating_point:
            raise ValueError(f"pow: {input.dtype} cannot be raised to the power {exponent}")
    return _pow(input, exponent)


def _bitwise(op: str, on_bool: Binary) -> Binary:
    def combine(input: Operand, other: Operand) -> Tensor:
        operands = [formula.operand(op, input), formula.operand(op, other)]
        dtype = formula.result_type(*operands)
        if dtype.is_floating_point:
            raise TypeError(f"{op}: needs integers or bool, but got {dtype}")
        return on_bool(*operands) if dtype is dtypes.boolean else apply(op, operands, dtype, [])

    return named(op, combine)


bitwise_and = _bitwise("bitwise_and", minimum)
bitwise_or = _bitwise("bitwise_or", maximum)
bitwise_xor = _bitwise("bitwise_xor", ne)
