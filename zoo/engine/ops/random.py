"""Random draws. Each depends on the seed, the number of draws before it, and its position."""

from __future__ import annotations

import math
import operator
import os
import secrets
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Unpack

import numpy as np

from zoo.engine import dispatch, dtypes, layout
from zoo.engine.ops import creation, exchange
from zoo.engine.ops.creation import Options, Size

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

# The bits in each type's significand.
_PRECISION = {dtypes.bfloat16: 8, dtypes.float16: 11}

# Two threads must not make the same draw.
_turn = threading.Lock()
os.register_at_fork(
    before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
)


@cache
def _state() -> Tensor:
    """The seed and the count of draws: a tensor, so that replays advance it too."""
    return exchange.from_numpy(np.array([secrets.randbits(63), 0], np.int64))


def manual_seed(seed: int) -> None:
    set_rng_state(creation.tensor([operator.index(seed) % 2**63, 0]))


def get_rng_state() -> Tensor:
    return _state().clone()


def set_rng_state(state: Tensor) -> None:
    if (state.shape, state.dtype) != ((2,), dtypes.int64):
        raise ValueError("set_rng_state: expected a tensor that get_rng_state returned")
    _state().copy_(state)


def _draw(result: Tensor) -> Tensor:
    """Fill new float32 memory from [0, 1), or new int64 memory from [0, 2**63)."""
    if result.numel() == 0:
        return result
    with _turn:
        dispatch.launch(
            "random",
            reads=(_state()._view,),
            writes=(result._view,),
            count=result.numel(),
            integer=result.dtype is dtypes.int64,
        )
        _state()[1:].add_(1)
    return result


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    dtype = creation.chosen_type("rand", options, input.dtype)
    if not dtype.is_floating_point:
        raise TypeError(f"rand: needs a floating-point type, not {dtype}. Use randint.")
    values = _draw(creation.empty_like(input, dtype=dtypes.float32))
    if dtype in _PRECISION:  # Rounding to nearest could reach 1.
        values = (values * 2 ** _PRECISION[dtype]).floor() / 2 ** _PRECISION[dtype]
    return values.to(dtype).requires_grad_(options.get("requires_grad", False))


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    dtype = creation.chosen_type("randn", options, input.dtype)
    if not dtype.is_floating_point:
        raise TypeError(f"randn: needs a floating-point type, not {dtype}")
    # Box and Muller's transform.
    radius = (-2 * (1 - rand_like(input, dtype=dtypes.float32)).log()).sqrt()
    values = radius * (rand_like(input, dtype=dtypes.float32) * math.tau).cos()
    return values.to(dtype).requires_grad_(options.get("requires_grad", False))


def rand(*size: Size, **options: Unpack[Options]) -> Tensor:
    return rand_like(creation.empty(*size), **options)


def randn(*size: Size, **options: Unpack[Options]) -> Tensor:
    return randn_like(creation.empty(*size), **options)


def randint(
    low: int,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`; `high` itself is never drawn."""
    if size is None and isinstance(high, Sequence):
        high, size = None, high
    start, end = layout.integers("randint", (0, low) if high is None else (low, high))
    if size is None or start >= end:
        raise ValueError(f"randint: needs a size and a range, but got {size} and [{start}, {end})")
    dtype = creation.chosen_type("randint", options, dtypes.int64)
    if dtype.kind is dtypes.Kind.INTEGER:
        limits = np.iinfo(dtype.numpy)
        if start < limits.min or end - 1 > limits.max:
            raise ValueError(f"randint: the range [{start}, {end}) does not fit in {dtype}")
    values = _draw(creation.empty(size, dtype=dtypes.int64)) % (end - start) + start
    return creation.tensor(values, **options)


def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    keys = exchange.host_array("randperm", _draw(creation.empty(n, dtype=dtypes.int64)))
    return creation.tensor(np.argsort(keys), **options)


def bernoulli(input: Tensor) -> Tensor:
    return (rand_like(input, dtype=dtypes.float32) < input).to(input.dtype)


def bernoulli_(input: Tensor, p: float = 0.5) -> Tensor:
    return input.copy_(rand_like(input, dtype=dtypes.float32) < p)


def uniform_(input: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return input.copy_(rand_like(input).float() * (high - low) + low)


def normal_(input: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return input.copy_(randn_like(input) * std + mean)
