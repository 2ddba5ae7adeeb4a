"""Copies: to another type or layout, and into an existing tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Concatenate, ParamSpec

from zoo.engine import autograd, dispatch, layout, tensors
from zoo.engine.dtypes import DType
from zoo.engine.layout import CHANNELS_LAST_ORDER, MemoryFormat
from zoo.engine.ops import creation, formula, views

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor

P = ParamSpec("P")


def _copy(input: Tensor, dtype: DType, order: Sequence[int] | None) -> Tensor:
    result = dispatch.allocate(input.shape, dtype, order)
    formula.convert(result, input)
    return autograd.record("copy", tensors.Tensor.of(result), [input], lambda grad, _: [grad])


def dense(input: Tensor, dtype: DType, order: Sequence[int] | None = None) -> Tensor:
    """The tensor with this type and layout, copied only if need be."""
    is_ready = input.dtype is dtype and input._view.is_dense(order)
    return input if is_ready else _copy(input, dtype, order)


def clone(input: Tensor) -> Tensor:
    return _copy(input, input.dtype, input._view.order)


def to(
    input: Tensor,
    target: DType | str | None = None,
    dtype: DType | None = None,
    *,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    if isinstance(target, str) and target != "cpu":
        raise ValueError(f"to: the only device is 'cpu', not {target!r}")
    wanted = dtype or (None if isinstance(target, str) else target) or input.dtype
    wanted = creation.checked_type("to", wanted)
    if memory_format:
        return dense(input, wanted, _order(input, memory_format))
    return input if wanted is input.dtype else _copy(input, wanted, input._view.order)


def _order(input: Tensor, memory_format: MemoryFormat) -> Sequence[int] | None:
    if memory_format is MemoryFormat.CONTIGUOUS:
        return None
    if input.ndim != 4:
        raise ValueError(f"channels_last: needs four dimensions, but got shape {input.shape}")
    return CHANNELS_LAST_ORDER


def contiguous(input: Tensor, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> Tensor:
    return dense(input, input.dtype, _order(input, memory_format))


def is_contiguous(input: Tensor, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> bool:
    has_format = memory_format is MemoryFormat.CONTIGUOUS or input.ndim == 4
    return has_format and input._view.is_dense(_order(input, memory_format))


def copy_(input: Tensor, source: Operand) -> Tensor:
    """Overwrite the tensor's values. Every other in-place op ends here."""
    source, target = formula.operand("copy_", source), input._view
    if any(size > 1 and not step for size, step in zip(target.shape, target.strides, strict=True)):
        raise ValueError(f"copy_: the elements of an expanded tensor {target.shape} share memory")
    if isinstance(source, tensors.Tensor):
        if layout.broadcast_shapes("copy_", [target.shape, source.shape]) != target.shape:
            raise ValueError(f"copy_: shape {source.shape} does not fit into {target.shape}")
        if source._view != target and source._view.may_overlap(target):
            source = clone(source)
    root = input if input._base is None else input._base
    is_recorded = input.is_floating_point() and autograd.is_recording(root, source)
    if is_recorded and root.is_leaf and root.requires_grad:
        raise RuntimeError(
            f"a leaf of shape {root.shape} that requires a gradient cannot be changed in place, "
            "except under no_grad()"
        )
    target.buffer.mark_changed("copy_")
    formula.convert(target, source)
    if is_recorded:
        whole = root._view._replace(buffer=None)  # type: ignore[arg-type]

        def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
            if whole[1:] == target[1:]:
                return [None, grad]
            outside, inside = views.blank_with_region(whole, target)
            outside.copy_(grad)
            taken = clone(inside)
            inside.zero_()
            return [outside, taken]

        root._step = autograd.Step("copy_", root, [root, source], rule)
    return input


def in_place(
    op: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The form of `op` that leaves its result in its first argument."""

    def change(input: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        if autograd.is_recording(input, *args, *kwargs.values()):
            # The gradient may need the old value, under any of its names.
            old = clone(input)
            given = [old if arg is input else arg for arg in args]
            result = op(old, *given, **kwargs)  # type: ignore[arg-type]
        else:
            result = op(input, *args, **kwargs)
        if result.dtype.kind > input.dtype.kind:
            raise TypeError(f"a {result.dtype} result cannot be stored in place in {input.dtype}")
        return copy_(input, result)

    return change


def zero_(input: Tensor) -> Tensor:
    return copy_(input, 0)
