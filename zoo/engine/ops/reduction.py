"""Sums, extremes and their kin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from zoo.engine import autograd, dispatch, dtypes, layout, tensors
from zoo.engine.dtypes import DType
from zoo.engine.graph import Expr, Loop, Node, Sink
from zoo.engine.layout import Dims, Shape
from zoo.engine.ops import copying, elementwise, formula, joining

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

_KINDS = ("sum", "prod", "amax", "amin", "argmax", "argmin")  # In the kernel's order.
# Narrower rows would leave a stage's vectors mostly empty.
_FEWEST_COLUMNS = 8


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


def reduce_to_dim(kind: Literal["sum", "moments"], input: Tensor, dim: int) -> Tensor:
    """Reduce every dimension but `dim`, in a form that fuses. It records no gradient.

    The result is float32: [size] for a sum, and [2, size] for the mean and the variance.
    """
    size = input.shape[dim]
    result = dispatch.allocate(
        (size,) if kind == "sum" else (2, size), dtypes.float32, input.device
    )
    order = [*(d for d in input._view.order if d != dim), dim]
    values = dispatch.looped(input._view, order)
    strides = [0] * len(values.shape)
    if size != 1:
        strides[-1] = 1
    sink = Sink(kind, result.restrided(values.shape, tuple(strides)), Expr("load", view=values))
    dispatch.submit(Node("map", Loop(values.shape, size), [sink]))
    return tensors.Tensor.of(result)


def _widened(input: Tensor) -> Tensor:
    return input.to(dtypes.float32 if input.is_floating_point() else dtypes.int64)


def _reduce(op: str, input: Tensor, dims: Shape) -> Tensor:
    """Reduce a float32 or int64 tensor, keeping `dims` with size 1. It records no gradient."""
    shape = tuple(1 if d in dims else n for d, n in enumerate(input.shape))
    dtype = dtypes.int64 if op.startswith("arg") else input.dtype
    if input.numel() == 0:
        if op not in ("sum", "prod") and 0 not in shape:
            raise ValueError(f"{op}: shape {input.shape} has nothing to choose from along {dims}")
        return input.new_full(shape, int(op == "prod"), dtype=dtype)
    order = input._view.order
    moving = [d for d in order if input.shape[d] != 1]
    kept = [d for d in moving if d not in dims]
    is_wide = kept and kept == moving[-1:] and input.shape[kept[0]] >= _FEWEST_COLUMNS
    if op == "sum" and dtype is dtypes.float32 and is_wide:
        return reduce_to_dim("sum", input, kept[0]).reshape(shape)

    # The kernel wants the reduced dimensions side by side in memory.
    places = [place for place, d in enumerate(moving) if d in dims] or [len(moving)]
    inner = moving[places[-1] + 1 :]
    if places[-1] - places[0] >= len(places):
        order, inner = (*(d for d in order if d not in dims), *dims), []
    values = copying.dense(input.detach(), input.dtype, order)
    result = dispatch.allocate(shape, dtype, input.device, order)
    inner_size = math.prod(shape[d] for d in inner)
    dispatch.launch(
        "reduce",
        reads=(values._view,),
        writes=(result,),
        kind=_KINDS.index(op),
        integer=input.dtype is dtypes.int64,
        sizes=(result.size // inner_size, input.numel() // result.size, inner_size),
    )
    return tensors.Tensor.of(result)


def _dropped(result: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return result if keepdim else result.squeeze(dims)


def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    values, shape = _widened(formula.tensor_argument("sum", input).to(dtype)), input.shape
    dims = layout.dims_of("sum", dim, shape)
    total = _reduce("sum", values.detach(), dims).detach()
    autograd.record("sum", total, [values], lambda grad, _: [grad.expand(shape)])
    narrow = input.dtype if input.is_floating_point() else None
    return _dropped(total, dims, keepdim).to(dtype or narrow)


def sum_to_size(input: Tensor, size: Sequence[int]) -> Tensor:
    """Undo broadcasting from `size`."""
    shape = tuple(size)
    if input.shape == shape:
        return input
    if layout.broadcast_shapes("sum_to_size", [input.shape, shape]) != input.shape:
        raise ValueError(f"sum_to_size: shape {shape} does not broadcast to {input.shape}")
    padded = (1,) * (input.ndim - len(shape)) + shape
    dims = [d for d, n in enumerate(padded) if n != input.shape[d]]
    return (sum(_widened(input), dims, keepdim=True) if dims else input).reshape(shape)


def _running(op: str, input: Tensor, dim: int, combine: elementwise.Binary) -> Tensor:
    dim = layout.dim_of(op, dim, input.shape)
    totals, size = _widened(input).clone(), input.size(dim) if input.ndim else 1
    # Each round doubles the number of terms in a total.
    for reach in (2**n for n in range((size - 1).bit_length() if size else 0)):
        later = combine(
            totals.narrow(dim, reach, size - reach), totals.narrow(dim, 0, size - reach)
        )
        totals = joining.cat([totals.narrow(dim, 0, reach), later], dim)
    return totals.to(input.dtype if input.is_floating_point() else None)


def cumsum(input: Tensor, dim: int) -> Tensor:
    return _running("cumsum", input, dim, elementwise.add)


def cumprod(input: Tensor, dim: int) -> Tensor:
    return _running("cumprod", input, dim, elementwise.mul)


def prod(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    values, dims = _widened(input), layout.dims_of("prod", dim, input.shape)

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        # The product of the others, without dividing by a zero.
        is_zero = values == 0
        factors = values.masked_fill(is_zero, 1)
        others_are_nonzero = is_zero.sum(dims, keepdim=True) == is_zero
        others = _reduce("prod", factors, dims) / factors
        return [elementwise.where(others_are_nonzero, grad * others, 0)]

    result = autograd.record("prod", _reduce("prod", values, dims), [values], rule, [values])
    return _dropped(result, dims, keepdim).to(input.dtype if input.is_floating_point() else None)


def _extreme(op: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    values, dims = _widened(input), layout.dims_of(op, dim, input.shape)
    result = _reduce(op, values, dims)
    best = result.detach()

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        ties = (values == best).float()
        return [ties * (grad / ties.sum(dims, keepdim=True))]

    autograd.record(op, result, [values], rule, [values, best])
    return _dropped(result, dims, keepdim).to(input.dtype)


def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("amax", input, dim, keepdim)


def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("amin", input, dim, keepdim)


def _position(op: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    values = _widened(input.detach())
    if dim is None:
        return _reduce(op, values.flatten(), (0,)).reshape((1,) * input.ndim if keepdim else ())
    dims = layout.dims_of(op, layout.dim_of(op, dim, input.shape), input.shape)
    return _dropped(_reduce(op, values, dims), dims, keepdim)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmax", input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmin", input, dim, keepdim)


def _extreme_along(op: str, input: Tensor, dim: int, keepdim: bool) -> Picked:
    indices = _position(op, input, dim, keepdim=True)
    pair = input.gather(dim, indices), indices
    return Picked(*(part if keepdim else part.squeeze(dim) for part in pair))


def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest of all; (values, indices) along a dimension; or the larger of two tensors."""
    if isinstance(dim, tensors.Tensor):
        return elementwise.maximum(input, dim)
    return amax(input) if dim is None else _extreme_along("argmax", input, dim, keepdim)


def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest of all; (values, indices) along a dimension; or the smaller of two tensors."""
    if isinstance(dim, tensors.Tensor):
        return elementwise.minimum(input, dim)
    return amin(input) if dim is None else _extreme_along("argmin", input, dim, keepdim)


def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return sum(input.bool().float(), dim, keepdim) > 0


def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return ~any(input == 0, dim, keepdim)
