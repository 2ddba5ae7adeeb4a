"""Picking elements out and putting them back: `[]`, gather and scatter."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.engine import autograd, dispatch, dtypes, layout, tensors
from zoo.engine.devices import Device
from zoo.engine.dtypes import Kind
from zoo.engine.ops import copying, creation, exchange, formula, views

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor


def _launch(
    kernel: str, table: Tensor, dim: int, index: Tensor, picked: Tensor, accumulate: bool = False
) -> None:
    """Move elements between two contiguous tensors that differ only along `dim`."""
    if picked.numel() == 0:
        return
    shape = picked.shape
    sizes = (math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]))
    indices = index.long().reshape(sizes)._view
    source, target = (table, picked) if kernel == "gather" else (picked, table)
    dispatch.launch(
        kernel,
        reads=(source._view, indices),
        writes=(target._view,),
        dtype=table.dtype.code,
        length=table.shape[dim],
        sizes=sizes,
        index_strides=indices.strides,
        accumulate=accumulate,
    )


def _check_index(op: str, input: Tensor, dim: int, index: Tensor) -> int:
    dim = layout.dim_of(op, dim, input.shape)
    if formula.tensor_argument(op, index).dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"{op}: indices must be int64 or int32, not {index.dtype}")
    sizes = enumerate(zip(index.shape, input.shape, strict=False))
    if index.ndim != input.ndim or any(want > have for d, (want, have) in sizes if d != dim):
        raise ValueError(f"{op}: indices of shape {index.shape} do not suit shape {input.shape}")
    return dim


def _corner(input: Tensor, shape: Sequence[int], but: int | None = None) -> Tensor:
    for dim, size in enumerate(shape):
        if dim != but and size != input.shape[dim]:
            input = input.narrow(dim, 0, size)
    return input


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    dim = _check_index("gather", input, dim, index)
    if input.ndim == 0:
        return gather(input.reshape(1), 0, index.reshape(1)).reshape(())
    table = _corner(input, index.shape, but=dim).contiguous()
    result, shape = input.new_empty(index.shape), table.shape
    _launch("gather", table, dim, index, result)

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        return [scatter_add(creation.zeros(shape, device=grad.device), dim, index, grad.float())]

    return autograd.record("gather", result, [table], rule, [index])


def _scatter(op: str, input: Tensor, dim: int, index: Tensor, src: Operand) -> Tensor:
    dim = _check_index(op, input, dim, index)
    if input.ndim == 0:
        flat = src.reshape(1) if isinstance(src, tensors.Tensor) else src
        return _scatter(op, input.reshape(1), 0, index.reshape(1), flat).reshape(())
    if not isinstance(src, tensors.Tensor):
        src = input.new_full(index.shape, src)
    if src.ndim != index.ndim or any(a > b for a, b in zip(index.shape, src.shape, strict=True)):
        raise ValueError(f"{op}: values of shape {src.shape} do not cover indices {index.shape}")
    table = _corner(input, index.shape, but=dim)
    if table.shape != input.shape:
        result = input.clone()
        _corner(result, table.shape).copy_(_scatter(op, table, dim, index, src))
        return result
    picked = copying.dense(_corner(src, index.shape), input.dtype)
    result = input.new_empty(input.shape).copy_(input.detach())
    _launch("scatter", result, dim, index, picked, accumulate=op == "scatter_add")

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        rest = grad if op == "scatter_add" or not needs[0] else scatter(grad, dim, index, 0)
        return [rest, gather(grad, dim, index) if needs[1] else None]

    return autograd.record(op, result, [input, picked], rule, [index])


def scatter(input: Tensor, dim: int, index: Tensor, src: Operand) -> Tensor:
    return _scatter("scatter", input, dim, index, src)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scatter("scatter_add", input, dim, index, src)


def _along(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """A list of indices, repeated across the other dimensions of `input`."""
    column = index.reshape([index.numel() if d == dim else 1 for d in range(input.ndim)])
    return column.expand([index.numel() if d == dim else n for d, n in enumerate(input.shape)])


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    dim = layout.dim_of("index_select", dim, input.shape)
    if formula.tensor_argument("index_select", index).ndim > 1:
        raise ValueError(f"index_select: indices must be a list, not of shape {index.shape}")
    # Pick along the memory, so that the layout stays and no copy comes first.
    order = input._view.order
    if order == tuple(range(input.ndim)):
        return gather(input, dim, _along(input, dim, index))
    picked = index_select(input.permute(order), order.index(dim), index)
    return picked.permute([order.index(d) for d in range(input.ndim)])


def flip(input: Tensor, dims: int | Sequence[int]) -> Tensor:
    flipped = layout.dims_of("flip", dims, input.shape) if layout.integers("flip", [dims]) else ()
    for dim in flipped:
        backwards = creation.arange(input.shape[dim] - 1, -1, -1, device=input.device)
        input = index_select(input, dim, backwards)
    return input if flipped else input.clone()


def nonzero(input: Tensor) -> Tensor:
    return creation.tensor(np.argwhere(exchange.host_array("nonzero", input)), device=input.device)


def _as_index(entry: Any, device: Device) -> Any:
    if isinstance(entry, tensors.Tensor):
        return exchange.moved(entry, device)
    if isinstance(entry, list | tuple | range | np.ndarray):
        return creation.tensor(entry, dtype=None if np.size(entry) else dtypes.int64, device=device)
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return entry
    if isinstance(entry, bool) or not hasattr(entry, "__index__"):
        raise IndexError(f"index: {entry!r} is not an integer, slice, None, ..., list or tensor")
    return operator.index(entry)


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, tensors.Tensor) and entry.dtype.kind is Kind.BOOL


def _apply_basic(input: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the key's integers and slices select, and index tensors for its dimensions."""
    entries = [
        _as_index(entry, input.device) for entry in (key if isinstance(key, tuple) else (key,))
    ]
    used = sum(e.ndim if _is_mask(e) else e is not None and e is not Ellipsis for e in entries)
    if used > input.ndim or sum(entry is Ellipsis for entry in entries) > 1:
        raise IndexError(f"index: too many indices for shape {input.shape}")
    result, dim = views.alias("index", input, input._view, lambda grad: grad), 0
    picks: dict[int, Tensor] = {}
    for entry in entries:
        if entry is Ellipsis:
            dim += input.ndim - used
        elif isinstance(entry, int):
            result = result.select(dim, entry)
        elif _is_mask(entry):
            if not entry.ndim or entry.shape != result.shape[dim : dim + entry.ndim]:
                raise IndexError(f"index: a mask of shape {entry.shape} for shape {input.shape}")
            picks.update(enumerate(nonzero(entry).unbind(1), dim))
            dim += entry.ndim
        else:
            if isinstance(entry, tensors.Tensor):
                picks[dim] = entry
            else:
                result = (
                    result.unsqueeze(dim) if entry is None else views.sliced(result, dim, entry)
                )
            dim += 1
    return result, picks


def _flattened(input: Tensor, picks: dict[int, Tensor]) -> tuple[Tensor, int, Tensor, layout.Shape]:
    """Reduce several index tensors to one list of positions along one dimension.

    Returns a view with the indexed dimensions side by side, the first one's place, the positions
    within them, and the shape of what they select.
    """
    dims = list(picks)
    # As in NumPy, indexed dimensions that are apart move to the front.
    first = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    others = [dim for dim in range(input.ndim) if dim not in picks]
    grouped = input.permute([*others[:first], *dims, *others[first:]])
    layout.broadcast_shapes("index", [index.shape for index in picks.values()])
    positions = picks[dims[0]]
    if len(dims) > 1:
        positions = input.new_zeros((), dtype=dtypes.int64)
        for dim, index in picks.items():
            # Picking from a count checks each index, and makes negative ones positive.
            checked = creation.arange(input.shape[dim], device=input.device)[index]
            positions = positions * input.shape[dim] + checked
    shape = (*grouped.shape[:first], *positions.shape, *grouped.shape[first + len(dims) :])
    return grouped, first, positions.flatten(), shape


def getitem(input: Tensor, key: Any) -> Tensor:
    selected, picks = _apply_basic(input, key)
    if not picks:
        return selected
    grouped, dim, positions, shape = _flattened(selected, picks)
    return index_select(grouped.flatten(dim, dim + len(picks) - 1), dim, positions).reshape(shape)


def _fitted(value: Operand, shape: layout.Shape) -> Operand:
    """The value broadcast to `shape`. Spare leading dimensions of size 1 are dropped."""
    if not isinstance(value, tensors.Tensor):
        return value
    if layout.broadcast_shapes("index", [value.shape, shape]) != (
        padded := (1,) * (value.ndim - len(shape)) + shape
    ):
        raise ValueError(f"index: values of shape {value.shape} do not fit into {shape}")
    return value.expand(padded).reshape(shape)


def setitem(input: Tensor, key: Any, value: Operand) -> None:
    value = formula.operand("index", value)
    if _is_mask(key) and key.shape == input.shape[: key.ndim] and not getattr(value, "ndim", 0):
        # This needs no count of the mask's elements, so it can be traced.
        input.masked_fill_(key.reshape(key.shape + (1,) * (input.ndim - key.ndim)), value)
        return
    selected, picks = _apply_basic(input, key)
    if not picks:
        selected.copy_(_fitted(value, selected.shape))
        return
    grouped, dim, positions, shape = _flattened(selected, picks)
    table = grouped.flatten(dim, dim + len(picks) - 1)
    index = _along(table, dim, positions)
    value = _fitted(value, shape)
    if isinstance(value, tensors.Tensor):
        value = value.reshape(index.shape)
    grouped.copy_(scatter(table, dim, index, value).reshape(grouped.shape))
