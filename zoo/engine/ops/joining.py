"""Larger tensors from smaller ones."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from zoo.engine import autograd, dispatch, dtypes, layout
from zoo.engine import tensors as tensor_module
from zoo.engine.ops import formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    shapes = [formula.tensor_argument("cat", piece).shape for piece in tensors]
    dim = layout.dim_of("cat", dim, shapes[0] if shapes else ())
    rests = {(len(shape), shape[:dim], shape[dim + 1 :]) for shape in shapes}
    if len(rests) != 1 or not shapes[0]:
        raise ValueError(f"cat: shapes {shapes} cannot be joined along dimension {dim}")
    sizes = [shape[dim] for shape in shapes]
    shape = (*shapes[0][:dim], sum(sizes), *shapes[0][dim + 1 :])
    dtype = functools.reduce(dtypes.promote_types, (piece.dtype for piece in tensors))
    order = max(tensors, key=lambda piece: piece.numel())._view.order
    result = tensor_module.Tensor.of(dispatch.allocate(shape, dtype, tensors[0].device, order))
    for piece, start in zip(tensors, itertools.accumulate([0, *sizes]), strict=False):
        formula.convert(result.narrow(dim, start, piece.shape[dim])._view, piece)
    return autograd.record("cat", result, tensors, lambda grad, _: grad.split(sizes, dim))


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    shapes = [formula.tensor_argument("stack", piece).shape for piece in tensors]
    if len(set(shapes)) != 1:
        raise ValueError(f"stack: needs tensors of one shape, but got {shapes}")
    return cat([piece.unsqueeze(dim) for piece in tensors], dim)


def repeat(input: Tensor, *repeats: int | Sequence[int]) -> Tensor:
    counts = layout.integers("repeat", repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise ValueError(f"repeat: counts {counts} do not suit shape {input.shape}")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    spaced = input.reshape([n for _, size in pairs for n in (1, size)])
    copies = spaced.expand([n for pair in pairs for n in pair]).clone()
    return copies.reshape([count * size for count, size in pairs])


def repeat_interleave(input: Tensor, repeats: int, dim: int | None = None) -> Tensor:
    if dim is None:
        return repeat_interleave(input.flatten(), repeats, 0)
    dim = layout.dim_of("repeat_interleave", dim, input.shape)
    counts = [repeats if d == dim + 1 else 1 for d in range(input.ndim + 1)]
    return repeat(input.unsqueeze(dim + 1), counts).flatten(dim, dim + 1)


def roll(input: Tensor, shifts: int | Sequence[int], dims: layout.Dims = None) -> Tensor:
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape(input.shape)
    steps, axes = layout.integers("roll", [shifts]), layout.integers("roll", [dims])
    if not axes or len(steps) != len(axes):
        raise ValueError(f"roll: needs a shift for each dimension, but got {shifts} for {dims}")
    for step, dim in zip(steps, axes, strict=True):
        size = input.shape[layout.dim_of("roll", dim, input.shape)]
        wrapped = step % (size or 1)
        input = cat(input.split([size - wrapped, wrapped], dim)[::-1], dim)
    return input


def pad(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """Add (before, after) to each dimension, starting from the last. Negative amounts crop."""
    amounts = layout.integers("pad", [pad])
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise ValueError(f"pad: {amounts} is not a list of pairs for shape {input.shape}")
    result = input.clone() if not any(amount > 0 for amount in amounts) else input
    for place, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        dim = input.ndim - 1 - place
        start = max(-before, 0)
        kept = result.narrow(dim, start, result.shape[dim] - start - max(-after, 0))
        filler = input.new_full((), value)
        first, last = (
            filler.expand(*kept.shape[:dim], max(size, 0), *kept.shape[dim + 1 :])
            for size in (before, after)
        )
        result = cat([first, kept, last], dim) if before > 0 or after > 0 else kept
    return result
