"""Random draws. Each depends on the seed, the number of draws before it, and its position."""

from __future__ import annotations

import math
import operator
import secrets
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Unpack, get_args

import numpy as np

from zoo.engine import dispatch, dtypes, layout, modes, tracing
from zoo.engine.devices import Device
from zoo.engine.ops import creation, exchange
from zoo.engine.ops.creation import Options, Size

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

# The bits in each type's significand.
_PRECISION = {dtypes.bfloat16: 8, dtypes.float16: 11}


class _Generator:
    """The seed and the count of draws: a tensor, so that replays advance it too.

    There is one sequence for both devices. Its state goes to whichever is about to draw.
    """

    def __init__(self) -> None:
        self._states = {"cpu": exchange.from_numpy(np.array([secrets.randbits(63), 0], np.int64))}
        self._holder: Device = "cpu"
        self._handovers = {device: partial(self._hand_to, device) for device in get_args(Device)}

    def state(self, device: Device | None = None) -> Tensor:
        device = device or self._holder
        if device not in self._states:
            with tracing.suspended():
                self._states[device] = self._states["cpu"].to(device)
        tracing.precede(self._handovers[device])
        return self._states[device]

    def _hand_to(self, device: Device) -> None:
        if device != self._holder:
            self._states[device].copy_(self._states[self._holder])
            self._holder = device


_generator = cache(_Generator)


def batch_rows(start: int, count: int) -> modes.using:
    """Draw, for `count` samples, what those from `start` on would get as part of a larger batch."""
    return modes.using(batch_rows=(start, count))


def manual_seed(seed: int) -> None:
    set_rng_state(creation.tensor([operator.index(seed) % 2**63, 0]))


def get_rng_state() -> Tensor:
    """A copy of the generator's state: on the CPU, unless a function is being traced."""
    state = _generator().state().clone()
    return state if tracing.is_tracing() else state.cpu()


def set_rng_state(state: Tensor) -> None:
    if (state.shape, state.dtype) != ((2,), dtypes.int64):
        raise ValueError("set_rng_state: expected a tensor that get_rng_state returned")
    _generator().state(state.device).copy_(state)


def _draw(result: Tensor) -> Tensor:
    """Fill new float32 memory from [0, 1), or new int64 memory from [0, 2**63)."""
    if result.numel() == 0:
        return result
    start, rows = modes.current.batch_rows or (0, 0)
    with dispatch.turn:
        state = _generator().state(result.device)
        dispatch.launch(
            "random",
            reads=(state._view,),
            writes=(result._view,),
            count=result.numel(),
            first=start * (result.numel() // rows) if rows and result.numel() % rows == 0 else 0,
            integer=result.dtype is dtypes.int64,
        )
        state[1:].add_(1)
    return result


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    dtype = creation.chosen_type("rand", options, input.dtype)
    if not dtype.is_floating_point:
        raise TypeError(f"rand: needs a floating-point type, not {dtype}. Use randint.")
    values = _draw(creation.empty_like(input, dtype=dtypes.float32, device=options.get("device")))
    if dtype in _PRECISION:  # Rounding to nearest could reach 1.
        values = (values * 2 ** _PRECISION[dtype]).floor() / 2 ** _PRECISION[dtype]
    return values.to(dtype).requires_grad_(options.get("requires_grad", False))


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    dtype = creation.chosen_type("randn", options, input.dtype)
    if not dtype.is_floating_point:
        raise TypeError(f"randn: needs a floating-point type, not {dtype}")
    # Box and Muller's transform.
    uniform = partial(rand_like, input, dtype=dtypes.float32, device=options.get("device"))
    values = (-2 * (1 - uniform()).log()).sqrt() * (uniform() * math.tau).cos()
    return values.to(dtype).requires_grad_(options.get("requires_grad", False))


def rand(*size: Size, **options: Unpack[Options]) -> Tensor:
    return rand_like(creation.empty(*size, device=options.get("device")), **options)


def randn(*size: Size, **options: Unpack[Options]) -> Tensor:
    return randn_like(creation.empty(*size, device=options.get("device")), **options)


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
    bits = _draw(creation.empty(size, dtype=dtypes.int64, device=options.get("device")))
    return creation.tensor(bits % (end - start) + start, **options)


def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    keys = _draw(creation.empty(n, dtype=dtypes.int64, device=options.get("device")))
    return creation.tensor(keys.argsort(), **options)


def bernoulli(input: Tensor) -> Tensor:
    return (rand_like(input, dtype=dtypes.float32) < input).to(input.dtype)


def bernoulli_(input: Tensor, p: float = 0.5) -> Tensor:
    return input.copy_(rand_like(input, dtype=dtypes.float32) < p)


def uniform_(input: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return input.copy_(rand_like(input).float() * (high - low) + low)


def normal_(input: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return input.copy_(randn_like(input) * std + mean)
