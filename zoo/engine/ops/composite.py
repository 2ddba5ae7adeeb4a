"""Ops written wholly in other ops. Their gradients and their fusion come for free."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from zoo.engine import dtypes, layout
from zoo.engine.layout import Dims
from zoo.engine.ops import creation, formula
from zoo.engine.ops import elementwise as ew

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor


def square(input: Tensor) -> Tensor:
    return input * input


def reciprocal(input: Tensor) -> Tensor:
    return 1 / input


def rsqrt(input: Tensor) -> Tensor:
    return 1 / input.sqrt()


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    return ew.add(input, tensor1 / tensor2, alpha=value)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return ew.addcmul(input, end - input, weight)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("clamp: give min, max or both")
    # A value on a bound keeps its whole gradient, which `maximum` would halve.
    for bound, is_beyond in ((min, ew.lt), (max, ew.gt)):
        if bound is not None:
            replaced = is_beyond(input, bound)
            if not isinstance(bound, int | float) or math.isnan(bound):
                replaced = replaced | isnan(ew.as_tensor(bound, input))
            input = ew.where(replaced, bound, input)
    return input


clip = clamp


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    if not input.is_floating_point():  # Promotion to float32 would round large integers.
        value = input.new_empty(()).copy_(value)
    return ew.where(mask, value, input).to(input.dtype)


def _diagonals(op: str, input: Tensor) -> Tensor:
    """How far each element of a matrix lies above the main diagonal."""
    if input.ndim < 2:
        raise ValueError(f"{op}: needs at least two dimensions, but got shape {input.shape}")
    rows, columns = (creation.arange(size, device=input.device) for size in input.shape[-2:])
    return columns - rows[:, None]


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return masked_fill(input, _diagonals("tril", input) > diagonal, 0)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return masked_fill(input, _diagonals("triu", input) < diagonal, 0)


def isnan(input: Tensor) -> Tensor:
    return input != input


def isinf(input: Tensor) -> Tensor:
    return input.float().abs() == math.inf


def isfinite(input: Tensor) -> Tensor:
    return input.float().abs() < math.inf


def logical_not(input: Tensor) -> Tensor:
    return input == 0


def logical_and(input: Tensor, other: Tensor) -> Tensor:
    return input.bool() & other.bool()


def logical_or(input: Tensor, other: Tensor) -> Tensor:
    return input.bool() | other.bool()


def bitwise_not(input: Tensor) -> Tensor:
    return input ^ (True if input.dtype is dtypes.boolean else -1)


def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool((input == other).all())


def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    a, b = input.float(), other.float()
    return (a == b) | ((a - b).abs() <= atol + rtol * b.abs()) & isfinite(b)


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(isclose(input, other, rtol, atol).all())


def widened(op: str, input: Tensor) -> Tensor:
    if not formula.tensor_argument(op, input).is_floating_point():
        raise TypeError(f"{op}: needs a floating-point tensor, not {input.dtype}. Call .float().")
    return input.float()


def mean(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    total = widened("mean", input).sum(layout.dims_of("mean", dim, input.shape), keepdim)
    return (total / (input.numel() // (total.numel() or 1))).to(input.dtype)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):  # PyTorch's short form, var(unbiased).
        return var(input, None, dim, keepdim, correction=correction)
    values, dim = widened("var", input), layout.dims_of("var", dim, input.shape)
    total = square(values - mean(values, dim, keepdim=True)).sum(dim, keepdim)
    count = input.numel() // (total.numel() or 1) - (unbiased if correction is None else correction)
    return (total / max(count, 0)).to(input.dtype)


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    variance = var(widened("std", input), dim, unbiased, keepdim, correction=correction)
    return _root(variance, 2).to(input.dtype)


def norm(input: Tensor, p: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if p <= 0:
        raise ValueError(f"norm: p must be positive, not {p}")
    sizes = widened("norm", input).abs()
    result = sizes.amax(dim, keepdim) if p == math.inf else _root((sizes**p).sum(dim, keepdim), p)
    return result.to(input.dtype)


def _root(input: Tensor, degree: float) -> Tensor:
    """A root whose gradient at zero is zero, not infinite."""
    is_zero = input == 0
    return masked_fill(masked_fill(input, is_zero, 1) ** (1 / degree), is_zero, 0)


def _below_peak(op: str, input: Tensor, dim: Dims) -> tuple[Tensor, Tensor]:
    """The values less their largest, so that no exponential overflows, and that largest."""
    values = widened(op, input)
    dims = layout.dims_of(op, dim, input.shape)
    peak = values.detach().amax(dims, True) if input.numel() else values.detach().sum(dims, True)
    peak = masked_fill(peak, isinf(peak), 0)
    return values - peak, peak


def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    shifted, peak = _below_peak("logsumexp", input, dim)
    total = shifted.exp().sum(dim, keepdim)
    return (total.log() + peak.reshape(total.shape)).to(input.dtype)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    shifted, _ = _below_peak("log_softmax", input, dim)
    return (shifted - shifted.exp().sum(dim, keepdim=True).log()).to(input.dtype)


def softmax(input: Tensor, dim: int) -> Tensor:
    weights = _below_peak("softmax", input, dim)[0].exp()
    return (weights / weights.sum(dim, keepdim=True)).to(input.dtype)
