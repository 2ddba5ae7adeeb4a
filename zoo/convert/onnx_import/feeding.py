"""Checking a call's arguments against the graph's inputs, and fitting its batch to theirs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo import engine
from zoo.convert.onnx_import import batching
from zoo.convert.onnx_import.graph import Port
from zoo.convert.onnx_import.registry import Context
from zoo.convert.onnx_import.values import engine_type, to_tensor
from zoo.engine import Tensor


def arguments(
    ports: Sequence[Port], listed: Sequence[Any], named: Mapping[str, Any], device: str
) -> list[Tensor]:
    """The arguments as tensors, in the order and of the types that the graph declares."""
    later = [port.name for port in ports[len(listed) :]]
    if len(listed) > len(ports) or set(later) != named.keys():
        given = f"{len(listed)} by position" + (f" and {', '.join(named)}" if named else "")
        raise ValueError(f"it takes {'; '.join(map(str, ports)) or 'no inputs'}, but got {given}")
    values = [*listed, *(named[name] for name in later)]
    return [_typed(port, value, device) for port, value in zip(ports, values, strict=True)]


def _typed(port: Port, value: Any, device: str) -> Tensor:
    wanted = engine_type(port.dtype)
    tensor = value if isinstance(value, Tensor) else engine.tensor(value, device=device)
    given = tensor.dtype
    if given is wanted or (given.is_floating_point and wanted is engine.float32):
        return tensor  # The 16-bit images of mixed precision stay as they are.
    is_wider = (given.kind, given.itemsize) > (wanted.kind, wanted.itemsize)
    if is_wider and not wanted.is_floating_point:
        raise ValueError(f"the input {port} cannot hold every {given}. Convert it first")
    return tensor.to(wanted)


def count_runs(ports: Sequence[Port], tensors: Sequence[Tensor]) -> int:
    """How many of the graph's fixed batches the tensors fill, or 0 if they fit it as they are."""
    misfits = [
        (port, tensor)
        for port, tensor in zip(ports, tensors, strict=True)
        if not _fits(port, tensor)
    ]
    if not misfits:
        return 0
    if all(_fits(port, tensor, first=1) for port, tensor in misfits):
        batches = {(port.shape[0], len(tensor)) for port, tensor in misfits if port.shape}
        (fixed, given), rank = min(batches), misfits[0][1].ndim
        # A first size other than 1 may as well be the length of a sequence, except in images.
        if len(batches) == 1 and len(misfits) == len(ports) and given and (fixed == 1 or rank > 3):
            return -(-given // int(fixed or 1))
    port, tensor = misfits[0]
    raise ValueError(
        f"the input {port} got shape {list(tensor.shape)}. Give it that shape, or export the "
        "model with free sizes"
    )


def _fits(port: Port, tensor: Tensor, first: int = 0) -> bool:
    if port.shape is None:
        return True
    pairs = zip(port.shape[first:], tensor.shape[first:], strict=False)
    is_equal = all(fixed == size for fixed, size in pairs if isinstance(fixed, int))
    return is_equal and len(port.shape) == tensor.ndim


def as_samples(port: Port, tensor: Tensor, runs: int) -> batching.Samples:
    assert port.shape is not None and isinstance(port.shape[0], int)
    rows = runs * port.shape[0]
    if rows != len(tensor):  # The last batch is filled up with the first samples again.
        tensor = tensor.index_select(0, to_tensor(np.arange(rows) % len(tensor), tensor.device))
    return batching.Samples(tensor.reshape(runs, port.shape[0], *tensor.shape[1:]))


def as_batch(value: Any, fixed: int, given: int, context: Context) -> Tensor:
    """Join the runs' results along their first axis that has the fixed batch size."""
    stacked = batching.stacked(value, context)
    shape = stacked.shape[1:]
    if fixed not in shape:
        if fixed > 1:
            raise ValueError(f"its output of shape {list(shape)} needs a batch of {fixed}")
        return stacked
    axis = shape.index(fixed)
    order = [*range(1, axis + 1), 0, *range(axis + 1, stacked.ndim)]
    return stacked.permute(order).flatten(axis, axis + 1).narrow(axis, 0, given)
