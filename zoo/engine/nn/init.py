"""Initialisers. Each fills a tensor in place, outside autograd, and returns it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from zoo.engine import ops
from zoo.engine.autograd import no_grad
from zoo.engine.tensors import Tensor

_GAINS = {
    "linear": 1.0,
    **{f"conv{kind}{rank}d": 1.0 for kind in ("", "_transpose") for rank in (1, 2, 3)},
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}
_is_skipped = ContextVar("is_skipped", default=False)


@contextmanager
def skipped() -> Iterator[None]:
    """Leave out the random initialisers, for a model whose weights are about to be loaded."""
    token = _is_skipped.set(True)
    try:
        yield
    finally:
        _is_skipped.reset(token)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(
            f"calculate_gain: unknown nonlinearity {nonlinearity!r}; "
            f"choose from leaky_relu, {', '.join(_GAINS)}"
        )
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    with no_grad():
        return tensor if _is_skipped.get() else tensor.uniform_(a, b)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    with no_grad():
        return tensor if _is_skipped.get() else tensor.normal_(mean, std)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """A normal distribution limited to [a, b]. The bounds are values, not multiples of `std`."""
    if not (std > 0 and a < b):
        raise ValueError(f"trunc_normal_: needs std > 0 and a < b, not std={std}, a={a}, b={b}")
    if _is_skipped.get():
        return tensor
    low, high = (a - mean) / std, (b - mean) / std
    # Rejection from a uniform draw over where the density is at least exp(-18) of its peak:
    # it accepts one draw in 18 or more, however far into a tail the interval lies.
    peak = min(max(0.0, low), high)
    reach = math.hypot(peak, 6)
    low, high = max(low, -reach), min(high, reach)
    values = np.empty(tensor.numel())
    filled = 0
    while filled < values.size:
        position, chance = ops.rand(2, values.size - filled).numpy().astype(np.float64)
        drawn = low + (high - low) * position
        accepted = drawn[chance <= np.exp((peak**2 - drawn**2) / 2)]
        values[filled : filled + accepted.size] = accepted
        filled += accepted.size
    return _assign(tensor, mean + std * values)


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Orthonormal rows or columns, with all dimensions but the first flattened (Saxe et al.)."""
    columns, _ = _fans("orthogonal_", tensor)
    if _is_skipped.get():
        return tensor
    rows = tensor.shape[0]
    tall = ops.randn(max(rows, columns), min(rows, columns)).numpy().astype(np.float64)
    q, r = np.linalg.qr(tall)
    q *= np.sign(np.diag(r))  # Without this, QR's sign convention would bias the distribution.
    return _assign(tensor, gain * (q.T if rows < columns else q))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Convolution weights that pass on as many of each group's channels as they can."""
    if not 3 <= tensor.ndim <= 5 or groups < 1 or len(tensor) % groups:
        raise ValueError(f"dirac_: shape {tensor.shape} is not a convolution's, in {groups} groups")
    values = np.zeros(tensor.shape, np.float32)
    identity = np.eye(len(tensor) // groups, tensor.shape[1])
    centre = tuple(size // 2 for size in tensor.shape[2:])
    values.transpose(*range(2, tensor.ndim), 0, 1)[centre] = np.tile(identity, (groups, 1))
    return _assign(tensor, values)


def _assign(tensor: Tensor, values: np.ndarray) -> Tensor:
    with no_grad():
        return tensor.copy_(ops.tensor(values.astype(np.float32).reshape(tensor.shape)))


def _fans(name: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"{name}: needs at least two dimensions, not shape {tensor.shape}")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def _xavier_std(name: str, tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(name, tensor)), 1))


def _kaiming_std(name: str, tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _fans(name, tensor), strict=True))
    if mode not in fans:
        raise ValueError(f'{name}: mode must be "fan_in" or "fan_out", not {mode!r}')
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fans[mode], 1))


def _centred_uniform_(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _centred_uniform_(tensor, _xavier_std("xavier_uniform_", tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return normal_(tensor, std=_xavier_std("xavier_normal_", tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    std = _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return _centred_uniform_(tensor, std)


def kaiming_normal_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return normal_(tensor, std=_kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity))
