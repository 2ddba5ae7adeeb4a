"""Copies: to another type or layout, and into an existing tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from zoo.engine import autograd, devices, dispatch, layout, tensors
from zoo.engine.dtypes import DType
from zoo.engine.layout import CHANNELS_LAST_ORDER, MemoryFormat
from zoo.engine.memory import View
from zoo.engine.ops import creation, exchange, formula, views

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor

P = ParamSpec("P")


def _copy(input: Tensor, dtype: DType, order: Sequence[int] | None) -> Tensor:
    result = dispatch.allocate(input.shape, dtype, input.device, order)
    formula.convert(result, input)
    return autograd.record("copy", tensors.Tensor.of(result), [input], lambda grad, _: [grad])


def dense(input: Tensor, dtype: DType, order: Sequence[int] | None = None) -> Tensor:
    """The tensor with this type and layout, copied only if need be."""
    is_ready = input.dtype is dtype and input._view.is_dense(order)
    return input if is_ready else _copy(input, dtype, order)


def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    order = formula.tensor_argument("clone", input)._view.order
    return _copy(input, input.dtype, _order(input, memory_format) if memory_format else order)


def to(
    input: Tensor,
    target: Tensor | DType | str | None = None,
    dtype: DType | None = None,
    *,
    device: str | None = None,
    non_blocking: bool = False,  # An upload never waits for the GPU, and a download must.
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """The tensor with a type, on a device, or like another tensor; copied only if need be."""
    if isinstance(target, str):
        device, target = target, None
    elif isinstance(target, tensors.Tensor):
        device = target.device
    input = exchange.moved(input, devices.resolve("to", device, input.device))
    model = input if target is None else target
    wanted = creation.checked_type(
        "to", dtype or (model.dtype if isinstance(model, tensors.Tensor) else model)
    )
    if memory_format:
        return dense(input, wanted, _order(input, memory_format))
    return input if wanted is input.dtype else _copy(input, wanted, input._view.order)


def _order(input: Tensor, memory_format: MemoryFormat) -> Sequence[int] | None:
    if memory_format is MemoryFormat.CONTIGUOUS:
        return None
    if memory_format is not MemoryFormat.CHANNELS_LAST:
        raise TypeError(f"memory_format: {memory_format!r} is not a memory format")
    if input.ndim != 4:
        raise ValueError(f"channels_last: needs four dimensions, but got shape {input.shape}")
    return CHANNELS_LAST_ORDER


def contiguous(input: Tensor, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> Tensor:
    return dense(input, input.dtype, _order(input, memory_format))


def is_contiguous(input: Tensor, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> bool:
    has_format = memory_format is MemoryFormat.CONTIGUOUS or input.ndim == 4
    return has_format and input._view.is_dense(_order(input, memory_format))


def copy_(input: Tensor, source: Operand, *, op: str = "copy_") -> Tensor:
    """Overwrite the tensor's values. Every other in-place `op` ends here."""
    source, target = formula.operand(op, source), input._view
    is_shared = (n > 1 and not step for n, step in zip(target.shape, target.strides, strict=True))
    if 0 in target.strides and any(is_shared) and target.size:
        raise ValueError(f"{op}: the elements of an expanded tensor {target.shape} share memory")
    if isinstance(source, tensors.Tensor):
        shapes = [target.shape, source.shape]
        if source.shape != target.shape and layout.broadcast_shapes(op, shapes) != target.shape:
            raise ValueError(f"{op}: shape {source.shape} does not fit into {target.shape}")
        if source.device != input.device:
            source = exchange.moved(source, input.device)
        elif source._view != target and source._view.may_overlap(target):
            source = clone(source)
    root = input if input._base is None else input._base
    is_recorded = input.is_floating_point() and autograd.is_recording(root, source)
    if is_recorded and root.is_leaf and root.requires_grad:
        raise RuntimeError(
            f"{op}: a leaf of shape {root.shape} that requires a gradient cannot be changed in "
            "place, except under no_grad()"
        )
    if is_recorded and root.requires_grad and not input.requires_grad:
        raise RuntimeError(f"{op}: a view taken under no_grad() can be changed only there")
    target.buffer.mark_changed(op)
    formula.convert(target, source)
    if is_recorded:
        root._step = autograd.step_from(op, root, [root, source], _overwriting(root._view, target))
    return input


def _overwriting(whole: View, part: View) -> autograd.Rule:
    """The rule that splits a gradient between the old values and those written over `part`."""
    if whole == part:
        return lambda grad, _: [None, grad]

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        outside, inside = views.blank_with_region(whole, part)
        outside.copy_(grad)
        taken = clone(inside)
        inside.zero_()
        return [outside, taken]

    return rule


def in_place(
    op: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The form of `op` that leaves its result in its first argument."""
    name = f"{op.__name__}_"

    def change(input: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        # The gradient may need the old value, under any of its names.
        old = clone(input) if autograd.is_recording(input, *args, *kwargs.values()) else input
        given: Any = [old if arg is input else arg for arg in args]
        result = op(old, *given, **kwargs)
        if result.dtype.kind > input.dtype.kind:
            raise TypeError(f"{name}: a {result.dtype} result cannot be stored in {input.dtype}")
        return copy_(input, result, op=name)

    change.__name__ = change.__qualname__ = name
    return change


def zero_(input: Tensor) -> Tensor:
    return copy_(input, 0)
