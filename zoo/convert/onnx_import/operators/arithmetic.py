"""Element-wise operators: arithmetic, logic, casts and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.graph import Array
from zoo.convert.onnx_import.registry import Context, Described, operator
from zoo.convert.onnx_import.values import (
    HOST_TYPES,
    Value,
    engine_type,
    is_real,
    operands,
    to_tensor,
    type_of,
)
from zoo.engine import Tensor, modes
from zoo.engine.nn import functional


def _unary(name: str, op: Callable[[Tensor], Tensor], host: Any = None) -> None:
    @operator(name, "elementwise", host=host)
    def apply(x: Tensor) -> Tensor:
        return op(x)


def _chained(name: str, op: Callable[[Any, Any], Tensor], host: Any) -> None:
    """An operator of two inputs, or of any number that it combines in turn."""

    @operator(name, "elementwise", host=lambda *inputs: functools.reduce(host, inputs))
    def apply(*inputs: Value, context: Context) -> Value:
        return functools.reduce(lambda a, b: op(*operands(context.device, a, b)), inputs)


def _divide_arrays(a: Array, b: Array) -> Any:
    return a / b if is_real(a) else (a - np.fmod(a, b)) // b


def _divide(a: Any, b: Any) -> Tensor:
    """Integers round towards zero."""
    if is_real(a if isinstance(a, Tensor) else b):
        return engine.div(a, b)
    return engine.floor_divide(engine.sub(a, engine.fmod(a, b)), b)


_UNARY: list[tuple[str, Any, Any]] = [
    ("Abs", engine.abs, np.abs),
    ("Acos", engine.acos, np.arccos),
    ("Acosh", engine.acosh, np.arccosh),
    ("Asin", engine.asin, np.arcsin),
    ("Asinh", engine.asinh, np.arcsinh),
    ("Atan", engine.atan, np.arctan),
    ("Atanh", engine.atanh, np.arctanh),
    ("BitwiseNot", engine.bitwise_not, np.invert),
    ("Ceil", engine.ceil, np.ceil),
    ("Cos", engine.cos, np.cos),
    ("Cosh", engine.cosh, np.cosh),
    ("Erf", lambda x: x.erf().to(x.dtype), None),
    ("Exp", engine.exp, np.exp),
    ("Expm1", engine.expm1, np.expm1),
    ("Floor", engine.floor, np.floor),
    ("HardSwish", functional.hardswish, None),
    ("IsNaN", engine.isnan, np.isnan),
    ("Log", engine.log, np.log),
    ("Log1p", engine.log1p, np.log1p),
    ("Mish", functional.mish, None),
    ("Neg", engine.neg, np.negative),
    ("Not", engine.logical_not, np.logical_not),
    ("Reciprocal", engine.reciprocal, np.reciprocal),
    ("Relu", engine.relu, None),
    ("Round", engine.round, np.round),
    ("Sigmoid", engine.sigmoid, None),
    ("Sign", engine.sign, np.sign),
    ("Sin", engine.sin, np.sin),
    ("Sinh", engine.sinh, np.sinh),
    ("Softplus", functional.softplus, None),
    ("Softsign", functional.softsign, None),
    ("Sqrt", engine.sqrt, np.sqrt),
    ("Tan", engine.tan, np.tan),
    ("Tanh", engine.tanh, np.tanh),
]
_CHAINED: list[tuple[str, Any, Any]] = [
    ("Add", engine.add, np.add),
    ("And", engine.bitwise_and, np.logical_and),
    ("BitwiseAnd", engine.bitwise_and, np.bitwise_and),
    ("BitwiseOr", engine.bitwise_or, np.bitwise_or),
    ("BitwiseXor", engine.bitwise_xor, np.bitwise_xor),
    ("Div", _divide, _divide_arrays),
    ("Equal", engine.eq, np.equal),
    ("Greater", engine.gt, np.greater),
    ("GreaterOrEqual", engine.ge, np.greater_equal),
    ("Less", engine.lt, np.less),
    ("LessOrEqual", engine.le, np.less_equal),
    ("Max", engine.maximum, np.maximum),
    ("Min", engine.minimum, np.minimum),
    ("Mul", engine.mul, np.multiply),
    ("Or", engine.bitwise_or, np.logical_or),
    ("Sub", engine.sub, np.subtract),
    ("Sum", engine.add, np.add),
    ("Xor", engine.bitwise_xor, np.logical_xor),
]
for _row in _UNARY:
    _unary(*_row)
for _row in _CHAINED:
    _chained(*_row)


@operator("Mean", "elementwise")
def mean(*inputs: Tensor) -> Tensor:
    return functools.reduce(engine.add, inputs) / len(inputs)


@operator("Mod", "elementwise", host=lambda a, b, fmod=0: np.fmod(a, b) if fmod else a % b)
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return engine.fmod(a, b) if fmod else engine.remainder(a, b)


@operator("Pow", "elementwise", host=lambda a, b: np.power(a, b).astype(a.dtype))
def power(base: Value, exponent: Value, *, context: Context) -> Tensor:
    x = to_tensor(base, context.device)
    if is_real(x):
        return engine.pow(*operands(context.device, x, exponent)).to(x.dtype)
    # float32 would round a large integer result.
    n = to_tensor(exponent, context.device)
    is_whole = (n >= 0) & (n == n.trunc())
    exact = engine.pow(x.long(), n.long().clamp(min=0))
    return engine.where(is_whole, exact, engine.pow(x.float(), n.float()).long()).to(x.dtype)


@operator("Where", "elementwise", host=np.where)
def where(condition: Tensor, x: Value, y: Value, *, context: Context) -> Tensor:
    return engine.where(condition, *operands(context.device, x, y))


@operator("IsInf", "elementwise")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x == math.inf) & bool(detect_positive) | (x == -math.inf) & bool(detect_negative)


@operator("Clip", "elementwise")
def clip(x: Tensor, min: Value | None = None, max: Value | None = None) -> Tensor:
    if min is None and max is None:
        return x
    # Before opset 11 the bounds are attributes, and so already numbers.
    bounds = [b.item() if isinstance(b, np.ndarray) else b for b in (min, max)]
    return x.clamp(*bounds).to(x.dtype)


def _converted(x: Value, name: str) -> Value:
    if isinstance(x, Tensor):
        return x.to(engine_type(name))
    if not HOST_TYPES.issuperset((name, x.dtype.name)):
        raise TypeError(f"there is no conversion from {x.dtype} to {name}")
    with np.errstate(all="ignore"):
        return x.astype(name, copy=False)


# `saturate` and `round_mode` matter only to 8-bit floats, which are refused.
@operator("Cast", "elementwise")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return _converted(x, type_of(to))


@operator("CastLike")
def cast_like(x: Value, like: Described, *, saturate: int = 1, round_mode: str = "up") -> Value:
    is_narrowed = like.dtype is modes.current.autocast  # The file meant float32.
    return _converted(x, "float32" if is_narrowed else like.dtype.name)


@operator("LeakyRelu", "elementwise")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


@operator("PRelu", "elementwise")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return engine.where(x > 0, x, x * slope).to(x.dtype)


@operator("ThresholdedRelu", "elementwise")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return engine.where(x > alpha, x, 0)


@operator("Elu", "elementwise")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


@operator("Selu", "elementwise")
def selu(x: Tensor, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Tensor:
    return functional.elu(x, alpha) * gamma


@operator("Celu", "elementwise")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.celu(x, alpha)


@operator("HardSigmoid", "elementwise")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return functional.hardtanh(x * alpha + beta, 0.0, 1.0)


@operator("Gelu", "elementwise")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return functional.gelu(x, approximate)


@operator("Swish", "elementwise")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.silu(x) if alpha == 1 else x * (x * alpha).sigmoid()


@operator("Shrink", "elementwise")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    if not is_real(x):
        raise TypeError(f"{x.dtype} is not supported")
    return engine.where(x < -lambd, x + bias, engine.where(x > lambd, x - bias, 0))
