"""Operators that work along axes: reductions, running sums and softmax."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.operators.shapes import flatten
from zoo.convert.onnx_import.registry import Ints, operator
from zoo.convert.onnx_import.values import axis_of, is_real, to_tensor
from zoo.engine import Tensor, modes
from zoo.engine.nn import functional

# It reduces some dimensions, and keeps them with size 1.
Reducer = Callable[[Tensor, Ints], Tensor]


def _sum(x: Tensor, dims: Ints) -> Tensor:
    return x.sum(dims, True)


def average(x: Tensor, dims: Ints) -> Tensor:
    if not is_real(x):
        total = _sum(x, dims)
        return total.sign() * (total.abs() // math.prod(x.shape[dim] for dim in dims))
    if x.ndim == 4 and sorted(dims) == [2, 3] and x.numel():
        return functional.adaptive_avg_pool2d(x, 1)
    return x.mean(dims, True)


def _extreme(x: Tensor, dims: Ints, is_max: bool) -> Tensor:
    if x.numel():
        return x.amax(dims, True) if is_max else x.amin(dims, True)
    limits: tuple[float, float] = (-math.inf, math.inf) if is_real(x) else (False, True)
    if "int" in x.dtype.name:
        limits = np.iinfo(x.dtype.name).min, np.iinfo(x.dtype.name).max
    shape = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    return x.new_full(shape, limits[0] if is_max else limits[1])


def _register(name: str, reducer: Reducer) -> None:
    @operator(name)
    def reduce(
        x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        everything = [] if noop_with_empty_axes else range(x.ndim)
        dims = [axis_of(axis, x.ndim) for axis in axes or everything]
        if not dims:  # The steps around the reduction, such as L1's absolute value, still apply.
            return reducer(x[None], [0])[0].to(x.dtype)
        result = reducer(x, dims).to(x.dtype)
        return result if keepdims else result.squeeze(dims)


def _widened(x: Tensor) -> Tensor:
    return x.float() if is_real(x) else x.long()


_register("ReduceL1", lambda x, dims: _sum(x.abs(), dims))
_register("ReduceL2", lambda x, dims: x.norm(2, dims, True))
_register("ReduceLogSum", lambda x, dims: _sum(x.float(), dims).log())
_register("ReduceLogSumExp", lambda x, dims: x.logsumexp(dims, True))
_register("ReduceMax", lambda x, dims: _extreme(x, dims, is_max=True))
_register("ReduceMean", average)
_register("ReduceMin", lambda x, dims: _extreme(x, dims, is_max=False))
_register("ReduceProd", lambda x, dims: x.prod(dims, True))
_register("ReduceSum", _sum)
_register("ReduceSumSquare", lambda x, dims: _sum(_widened(x).square(), dims))


def _register_position(name: str, position: Callable[[Tensor, int, bool], Tensor]) -> None:
    @operator(name)
    def find(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.size(axis) - 1 - position(x.flip(axis), axis, bool(keepdims))
        return position(x, axis, bool(keepdims))


_register_position("ArgMax", engine.argmax)
_register_position("ArgMin", engine.argmin)


def _register_running(name: str, running: Callable[[Tensor, int], Tensor], neutral: int) -> None:
    @operator(name)
    def accumulate(x: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        terms = x.flip(axis) if reverse else x
        if exclusive and x.numel():
            terms = functional.pad(terms, [0, 0] * (x.ndim - 1 - axis) + [1, -1], value=neutral)
        totals = running(terms, axis).to(x.dtype)
        return totals.flip(axis) if reverse else totals


_register_running("CumSum", engine.cumsum, 0)
_register_running("CumProd", engine.cumprod, 1)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, x.ndim)
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return (x.argmax(axis, True) == to_tensor(places, x.device)).to(x.dtype)


def _softmax(x: Tensor, axis: int) -> Tensor:
    if x.dtype is not engine.float16 or modes.current.autocast or not x.numel():
        return functional.softmax(x, axis)
    # In a float16 model, ONNX's definition rounds after each of these steps.
    weights = (x.float() - x.detach().amax(axis, True)).half().float().exp().half()
    return weights / weights.float().sum(axis, True).half()


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The peak's term of 1 stays out of the sum, where it would swallow the small ones."""
    if not x.numel():
        return x
    shifted = x.float() - x.detach().amax(axis, True)
    is_peak = shifted == 0
    others = engine.where(is_peak, shifted, shifted.exp()).sum(axis, True)
    return (shifted - (others + (is_peak.float().sum(axis, True) - 1)).log1p()).to(x.dtype)


def _register_normaliser(name: str, normalise: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name)
    def over_trailing_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        rows: Any = flatten(x, axis=axis)
        return normalise(rows, 1).reshape(x.shape)

    @operator(name, since=13)
    def over_one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return normalise(x, axis)


_register_normaliser("Softmax", _softmax)
_register_normaliser("LogSoftmax", _log_softmax)
_register_normaliser("Hardmax", _hardmax)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    length = x.norm(p, axis, True)
    return x / length.masked_fill(length == 0, 1)
