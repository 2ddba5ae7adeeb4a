"""Ops that change how a tensor's memory is seen, and not the memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from zoo.engine import autograd, dispatch, layout, tensors
from zoo.engine.layout import Dims, Shape
from zoo.engine.memory import View
from zoo.engine.ops import joining

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def alias(op: str, input: Tensor, view: View, gradient: Callable[[Tensor], Tensor]) -> Tensor:
    result = autograd.record(op, tensors.Tensor.of(view), [input], lambda g, _: [gradient(g)])
    result._become_view_of(input)
    return result


def blank_with_region(whole: View, part: View) -> tuple[Tensor, Tensor]:
    """New memory laid out like `whole`, and the region of it that `part` is of `whole`."""
    memory = dispatch.allocate(
        (layout.extent(whole.shape, whole.strides),), whole.dtype, whole.device
    )
    region = memory.restrided(part.shape, part.strides, part.offset - whole.offset)
    blank = memory.restrided(whole.shape, whole.strides)
    return tensors.Tensor.of(blank), tensors.Tensor.of(region)


def rebased_step(view: Tensor, base: Tensor) -> autograd.Step:
    """The history of a view whose base has been changed in place since it was taken."""
    whole, part = base._view, view._view
    distinct = tuple(
        n if step else min(n, 1) for n, step in zip(part.shape, part.strides, strict=True)
    )

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        outside, inside = blank_with_region(whole, part._replace(shape=distinct))
        outside.zero_()
        inside.copy_(grad.sum_to_size(distinct))
        return [outside]

    return autograd.step_from("view", view, [base], rule)


def detach(input: Tensor) -> Tensor:
    return tensors.Tensor.of(input._view)


def _resolved(op: str, input: Tensor, sizes: Sequence[int | Sequence[int]]) -> Shape:
    asked = layout.integers(op, sizes)
    known = math.prod(size for size in asked if size != -1)
    shape = tuple(input.numel() // known if size == -1 and known else size for size in asked)
    if asked.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != input.numel():
        raise ValueError(f"{op}: shape {input.shape} cannot become {asked}")
    dispatch.check_size(op, shape)
    return shape


def reshape(input: Tensor, *shape: int | Sequence[int]) -> Tensor:
    old, new = input.shape, _resolved("reshape", input, shape)
    strides = layout.reshaped_strides(old, input._view.strides, new)
    if strides is None:
        return reshape(input.contiguous(), new)
    return alias("reshape", input, input._view.restrided(new, strides), lambda g: reshape(g, old))


def view(input: Tensor, *shape: int | Sequence[int]) -> Tensor:
    # Images are channels-last where PyTorch's are contiguous, so this may have to copy too.
    result = reshape(input, _resolved("view", input, shape))
    if result._view.buffer is not input._view.buffer:
        result._view.buffer.is_writable = False  # A write would never reach `input`.
    return result


def view_as(input: Tensor, other: Tensor) -> Tensor:
    return view(input, other.shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input.shape
    start, end = (layout.dim_of("flatten", dim, shape) for dim in (start_dim, end_dim))
    if start > end:
        raise ValueError(f"flatten: dimension {start_dim} comes after {end_dim} in shape {shape}")
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    dims = layout.dims_of("squeeze", dim, input.shape)
    return reshape(input, [n for d, n in enumerate(input.shape) if n != 1 or d not in dims])


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    dim = layout.dim_of("unsqueeze", dim, input.shape, extra=1)
    return reshape(input, (*input.shape[:dim], 1, *input.shape[dim:]))


def permute(input: Tensor, *dims: int | Sequence[int]) -> Tensor:
    order = [layout.dim_of("permute", d, input.shape) for d in layout.integers("permute", dims)]
    if sorted(order) != list(range(input.ndim)):
        raise ValueError(f"permute: {tuple(order)} is not an order for shape {input.shape}")
    back = sorted(range(len(order)), key=order.__getitem__)
    return alias("permute", input, input._view.permuted(order), lambda g: permute(g, back))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = (layout.dim_of("transpose", dim, input.shape) for dim in (dim0, dim1))
    return permute(input, [b if d == a else a if d == b else d for d in range(input.ndim)])


def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise ValueError(f"t: needs at most two dimensions, but got shape {input.shape}")
    return transpose(input, 0, -1)


def expand(input: Tensor, *sizes: int | Sequence[int]) -> Tensor:
    asked = layout.integers("expand", sizes)
    old = (1,) * (len(asked) - input.ndim) + input.shape
    shape = tuple(have if want == -1 else want for have, want in zip(old, asked, strict=False))
    fits = all(want >= 0 and have in (1, want) for have, want in zip(old, shape, strict=False))
    if len(asked) < input.ndim or not fits:
        raise ValueError(f"expand: shape {input.shape} cannot be expanded to {asked}")
    dispatch.check_size("expand", shape)
    return alias("expand", input, input._view.expanded(shape), lambda g: g)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return expand(input, other.shape)


def sliced(input: Tensor, dim: int, span: slice) -> Tensor:
    old = input._view
    start, stop, step = span.indices(old.shape[dim])
    if step < 0:
        raise ValueError("index: a slice's step must be positive. Use flip() to reverse.")
    size = len(range(start, stop, step))
    if size == old.shape[dim]:
        return alias("slice", input, old, lambda g: g)
    shape, strides = list(old.shape), list(old.strides)
    shape[dim], strides[dim] = size, old.strides[dim] * (step if size > 1 else 1)
    whole, order = old.shape, old.order

    def gradient(grad: Tensor) -> Tensor:
        result = tensors.Tensor.of(dispatch.allocate(whole, grad.dtype, grad.device, order)).zero_()
        sliced(result, dim, span).copy_(grad)
        return result

    skip = start * old.strides[dim] if size else 0
    return alias("slice", input, old.restrided(tuple(shape), tuple(strides), skip), gradient)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim = layout.dim_of("narrow", dim, input.shape)
    size = input.size(dim)
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: {length} from {start} overruns dimension {dim} of {input.shape}")
    return sliced(input, dim, slice(first, first + length))


def select(input: Tensor, dim: int, index: int) -> Tensor:
    if not -input.size(dim) <= index < input.size(dim):
        raise IndexError(f"index {index} is out of range for dimension {dim} of {input.shape}")
    return squeeze(narrow(input, dim, index, 1), dim)


def split(input: Tensor, sizes: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    total = input.size(dim)
    if isinstance(sizes, int) and sizes > 0:
        sizes = [min(sizes, total - start) for start in range(0, total or 1, sizes)]
    if isinstance(sizes, int) or sum(sizes) != total:
        raise ValueError(f"split: sizes {sizes} do not fit dimension {dim} of shape {input.shape}")
    places = zip(itertools.accumulate([0, *sizes]), sizes, strict=False)
    with autograd.no_grad():
        pieces = [narrow(input, dim, start, size) for start, size in places]
    if not pieces or not autograd.is_recording(input):
        return tuple(pieces)
    whole, shapes = input._view, [piece.shape for piece in pieces]
    dtype, device, order = whole.dtype, whole.device, whole.order

    def zeros(shape: Shape) -> Tensor:
        return tensors.Tensor.of(dispatch.allocate(shape, dtype, device, order)).zero_()

    # One gradient for all: each piece's own would be as large as the whole.
    def rule(grads: Sequence[Tensor | None]) -> list[Tensor]:
        pairs = zip(grads, shapes, strict=True)
        return [joining.cat([zeros(shape) if g is None else g for g, shape in pairs], dim)]

    return tuple(autograd.record_several("split", pieces, [input], rule, is_lasting=True))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks < 1:
        raise ValueError(f"chunk: cannot cut shape {input.shape} into {chunks} pieces")
    return split(input, max(-(-input.size(dim) // chunks), 1), dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(squeeze(piece, dim) for piece in split(input, [1] * input.size(dim), dim))
