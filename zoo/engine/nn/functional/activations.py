"""Activations, written as plain element-wise chains for a plan to fuse."""

import math
from collections.abc import Callable, Sequence

from zoo.engine import autograd, dtypes, ops
from zoo.engine.ops import elementwise
from zoo.engine.tensors import Tensor


def _check_floats(name: str, input: Tensor) -> None:
    if not input.is_floating_point():
        raise TypeError(f"{name}: needs a floating-point tensor, not {input.dtype}")


def _activate(
    name: str, input: Tensor, formula: Callable[[Tensor], Tensor], inplace: bool = False
) -> Tensor:
    """Apply `formula` in float32, so that a 16-bit result is rounded only once."""
    _check_floats(name, input)
    if inplace:
        # The gradient needs the old values, which the write below destroys.
        return input.copy_(formula(input.clone().float()))
    return formula(input.float()).to(input.dtype)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else input.relu()


def _between(x: Tensor, low: float, high: float) -> Tensor:
    """Like `clamp`, but with no gradient at the bounds themselves."""
    return x.masked_fill(x <= low, low).masked_fill(x >= high, high)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}")
    return _activate("hardtanh", input, lambda x: _between(x, min_val, max_val), inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    _check_floats("relu6", input)
    output = elementwise.relu6(input)
    return input.copy_(output) if inplace else output


def _hardsigmoid(x: Tensor) -> Tensor:
    return (_between(x, -3.0, 3.0) + 3) / 6


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate("hardsigmoid", input, _hardsigmoid, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate("hardswish", input, lambda x: x * _hardsigmoid(x), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    def formula(x: Tensor) -> Tensor:
        return ops.where(x > 0, x, x * negative_slope)

    return _activate("leaky_relu", input, formula, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    if weight.ndim > 1 or weight.numel() not in (1, *input.shape[1:2]):
        raise ValueError(f"prelu: weight of shape {weight.shape} for input of shape {input.shape}")
    slopes = weight.reshape([-1, *[1] * (input.ndim - 2)] if input.ndim else ())
    return _activate("prelu", input, lambda x: ops.where(x > 0, x, x * slopes))


def _elu(x: Tensor, alpha: float, width: float = 1) -> Tensor:
    # The branch not taken must stay finite, or its zero gradient becomes NaN.
    positive = x > 0
    below = x.masked_fill(positive, 0.0)
    return ops.where(positive, x, (below if width == 1 else below / width).expm1() * alpha)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _activate("elu", input, lambda x: _elu(x, alpha), inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    if alpha == 0:
        raise ValueError("celu: alpha cannot be 0")
    return _activate("celu", input, lambda x: _elu(x, alpha, alpha), inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate(
        "selu", input, lambda x: _elu(x, 1.6732632423543772) * 1.0507009873554805, inplace
    )


def softsign(input: Tensor) -> Tensor:
    return _activate("softsign", input, lambda x: x / (1 + x.abs()))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    def formula(x: Tensor) -> Tensor:
        kept = x.detach()
        scaled = kept * beta
        linear = scaled > threshold
        values = ops.where(linear, kept, scaled.masked_fill(linear, 0.0).exp().log1p() / beta)

        # The chain's own gradient takes fourteen passes.
        def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
            scaled = kept * beta
            return [ops.where(scaled > threshold, grad, grad * scaled.sigmoid())]

        return autograd.record("softplus", values, [x], rule, [kept])

    return _activate("softplus", input, formula)


def logsigmoid(input: Tensor) -> Tensor:
    return _activate("logsigmoid", input, lambda x: -softplus(-x))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}')
    if approximate == "none":
        _check_floats("gelu", input)
        return elementwise.gelu(input)

    def formula(x: Tensor) -> Tensor:
        # As a sigmoid, because 1 + tanh cancels for negative inputs.
        return x * (x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi)).sigmoid()

    return _activate("gelu", input, formula)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate("silu", input, lambda x: x * x.sigmoid(), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate("mish", input, lambda x: x * softplus(x).tanh(), inplace)


def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def softmax(input: Tensor, dim: int) -> Tensor:
    return input.softmax(dim)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    return input.log_softmax(dim)


def check_probability(name: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {p}")
    return p


def _drop(name: str, input: Tensor, p: float, like: Tensor, inplace: bool) -> Tensor:
    """Zero each part of `input` that an element of `like` broadcasts to, with probability `p`."""
    # Draws go sample by sample, so that a sample's mask does not depend on the others in its batch.
    order = sorted(range(like.ndim), key=lambda dim: (dim > 0, -like.stride(dim)))
    draws = ops.rand([like.shape[dim] for dim in order], device=like.device)
    dropped = like.empty_like(dtype=dtypes.boolean)
    dropped.permute(order).copy_(draws < p)
    scale = 1 / (1 - p) if p < 1 else 0.0
    return _activate(name, input, lambda x: (x * scale).masked_fill(dropped, 0.0), inplace)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    check_probability("dropout: p", p)
    return _drop("dropout", input, p, input, inplace) if training and p else input


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels."""
    check_probability("dropout2d: p", p)
    if input.ndim != 4:
        raise ValueError(f"dropout2d: needs an input of shape (N, C, H, W), not {input.shape}")
    return _drop("dropout2d", input, p, input[:, :, :1, :1], inplace) if training and p else input
