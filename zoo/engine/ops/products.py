"""Matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from zoo.engine import amp, autograd, devices, dispatch, dtypes, layout, tensors
from zoo.engine.dtypes import DType
from zoo.engine.ops import elementwise, formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def _launch(left: Tensor, right: Tensor, precision: DType, dtype: DType) -> Tensor:
    batch = layout.broadcast_shapes("matmul", [left.shape[:-2], right.shape[:-2]])
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    result = tensors.Tensor.of(dispatch.allocate((*batch, rows, columns), dtype, left.device))
    if result.numel() == 0 or depth == 0:
        return result.zero_()
    factors, transposed = [], []
    for factor in (left, right):
        view = factor._view.expanded((*batch, *factor.shape[-2:]))
        # Read each factor along its memory; the kernel turns it round in cache.
        transposed.append(
            view.shape[-2] > 1 and (view.shape[-1] == 1 or view.strides[-2] < view.strides[-1])
        )
        factors.append(view.permuted([*range(len(batch)), -1, -2]) if transposed[-1] else view)
    dispatch.launch(
        "matmul",
        inputs=factors,
        output=result._view,
        flops=2 * result.numel() * depth,
        sizes=(math.prod(batch), rows, columns, depth),
        transposed=transposed,
        precision=precision,
    )
    return result


def _product(left: Tensor, right: Tensor, precision: DType) -> Tensor:
    """The product of two matrices, or of two batches of them."""
    if left.ndim > 2 and right.ndim == 2:  # One tall product is quicker than many short ones.
        tall = _product(left.flatten(0, -2), right, precision)
        return tall.reshape(*left.shape[:-1], right.shape[1])
    a, b = left.detach(), right.detach()
    types = a.dtype, b.dtype
    if a.device == "cuda":  # Its kernels take one type, so convert once for all three products.
        a, b = (x if 0 in x.stride() else x.to(devices.gpu_type(precision)) for x in (a, b))

    def gradient(first: Tensor, second: Tensor, like: Tensor, dtype: DType) -> Tensor:
        if like.stride(-2) < like.stride(-1):  # Match the factor's layout.
            return _launch(second.mT, first.mT, precision, dtype).mT
        return _launch(first, second, precision, dtype)

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        return [
            gradient(grad, b.mT, a, types[0]) if needs[0] else None,
            gradient(a.mT, grad, b, types[1]) if needs[1] else None,
        ]

    saved = [kept for kept, other in ((a, right), (b, left)) if other.requires_grad]
    return autograd.record(
        "matmul", _launch(a, b, precision, precision), [left, right], rule, saved
    )


def _integer_product(left: Tensor, right: Tensor) -> Tensor:
    """Exact, and so without the floating-point kernel: all terms, a few million at a time."""
    rows, columns = left.long().unsqueeze(-1), right.long().unsqueeze(-3)
    *outer, _, width = layout.broadcast_shapes("matmul", [rows.shape, columns.shape])
    most = max(2**22 // max(math.prod(outer) * width, 1), 1)
    pieces = zip(rows.split(most, -2), columns.split(most, -2), strict=True)
    return functools.reduce(elementwise.add, ((a * b).sum(-2) for a, b in pieces)).to(left.dtype)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    types = [formula.tensor_argument("matmul", x).dtype for x in (input, other)]
    is_integer = types[0] is types[1] and types[0].kind is dtypes.Kind.INTEGER
    precision = types[0] if is_integer else amp.product_type("matmul", *types)
    if not input.ndim or not other.ndim or input.shape[-1] != other.shape[-2:][0]:
        raise ValueError(f"matmul: shapes {input.shape} and {other.shape} cannot be multiplied")
    layout.broadcast_shapes(
        f"matmul of {input.shape} and {other.shape}", [input.shape[:-2], other.shape[:-2]]
    )
    left = input.unsqueeze(0) if input.ndim == 1 else input
    right = other.unsqueeze(1) if other.ndim == 1 else other
    result = _integer_product(left, right) if is_integer else _product(left, right, precision)
    result = result.squeeze(-2) if input.ndim == 1 else result
    return result.squeeze(-1) if other.ndim == 1 else result


def _of_rank(op: str, rank: int, input: Tensor, other: Tensor) -> Tensor:
    if (input.ndim, other.ndim) != (rank, rank) or input.shape[:-2] != other.shape[:-2]:
        raise ValueError(f"{op}: shapes {input.shape} and {other.shape} do not suit. Use matmul.")
    return matmul(input, other)


def dot(input: Tensor, other: Tensor) -> Tensor:
    return _of_rank("dot", 1, input, other)


def mm(input: Tensor, other: Tensor) -> Tensor:
    return _of_rank("mm", 2, input, other)


def bmm(input: Tensor, other: Tensor) -> Tensor:
    return _of_rank("bmm", 3, input, other)


def add_bias(product: Tensor, bias: Tensor) -> Tensor:
    """The sum in the product's type, which a float32 bias would otherwise widen."""
    return elementwise.apply("add", [product, bias], product.dtype, [lambda g: g, lambda g: g])


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    given = [input, weight] if bias is None else [input, weight, bias]
    precision = amp.product_type(
        "linear", *(formula.tensor_argument("linear", x).dtype for x in given)
    )
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"linear: input of shape {input.shape} does not suit weight {weight.shape}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"linear: bias of shape {bias.shape} does not suit weight {weight.shape}")
    rows = input.reshape(math.prod(input.shape[:-1]), weight.shape[1])
    result = _product(rows, weight.t(), precision)
    result = result if bias is None else add_bias(result, bias)
    return result.reshape(*input.shape[:-1], weight.shape[0])
