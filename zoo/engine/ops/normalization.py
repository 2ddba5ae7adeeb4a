"""Normalisation. It has no kernels: fusion moves its sums and maps into its neighbours'."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from zoo.engine import autograd, layout
from zoo.engine.layout import Shape
from zoo.engine.ops import elementwise, formula, joining
from zoo.engine.ops.composite import widened
from zoo.engine.ops.reduction import reduce_to_dim
from zoo.engine.ops.windows import Sizes

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor


class Peers(Protocol):
    """The other workers, with whose samples these make up one batch."""

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The whole batch's mean, variance and count of values, from this worker's."""

    def means(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """The whole batch's means, from this worker's sums."""


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Operand = 0.1,
    eps: float = 1e-5,
    peers: Peers | None = None,
) -> Tensor:
    _check("batch_norm", input, [running_mean, running_var, weight, bias])
    channels, dtype, x = input.shape[1], input.dtype, input.detach()
    count = input.numel() // max(channels, 1)
    if training and count == 1 and not peers:
        raise ValueError(
            f"batch_norm: training needs more than one value a channel, but got shape {input.shape}"
        )
    if input.numel() == 0:
        return input.clone()

    def spread(per_channel: Tensor) -> Tensor:
        return per_channel.reshape(channels, *(1,) * (x.ndim - 2))

    def affine(offset: Operand, values: Tensor, factor: Tensor) -> Tensor:
        return formula.evaluate("addcmul", [offset, values, spread(factor)], dtype, False)

    with autograd.no_grad():
        if training:
            mean, variance = reduce_to_dim("moments", x, 1).unbind()
            total: Operand = count
            if peers:
                mean, variance, total = peers.moments(mean, variance)
            if running_mean is not None:
                running_mean.lerp_(mean, momentum)
            if running_var is not None:
                running_var.lerp_(variance * (total / (total - 1)), momentum)
        elif running_mean is None or running_var is None:
            raise ValueError("batch_norm: evaluation needs running_mean and running_var")
        else:
            mean, variance = running_mean.float().clone(), running_var.float()
        inverse = (variance + eps).rsqrt()
        scale = inverse if weight is None else inverse * weight
        shift = -(mean * scale) if bias is None else bias - mean * scale
        result = affine(spread(shift), x, scale)

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        bias_grad = reduce_to_dim("sum", grad, 1)
        weight_grad = reduce_to_dim("sum", grad * (x - spread(mean)), 1) * inverse
        through_statistics: Operand = 0
        if training:
            sums = weight_grad, bias_grad
            weight_mean, bias_mean = peers.means(*sums) if peers else (s / count for s in sums)
            slope = -(weight_mean * inverse * scale)
            offset = -bias_mean.mul(scale).addcmul(slope, mean)
            through_statistics = spread(offset).addcmul(x, spread(slope))
        return [
            affine(through_statistics, grad, scale) if needs[0] else None,
            weight_grad,
            bias_grad,
        ]

    return autograd.record("batch_norm", result, [input, weight, bias], rule, [x])


def _check(op: str, input: Tensor, per_channel: Sequence[Tensor | None]) -> None:
    if not input.is_floating_point():
        raise TypeError(f"{op}: needs a floating-point tensor, not {input.dtype}")
    shapes = [t.shape for t in per_channel if t is not None]
    if input.ndim < 2 or any(shape != input.shape[1:2] for shape in shapes):
        raise ValueError(
            f"{op}: input of shape {input.shape} does not have the channels of "
            f"statistics and weights of shapes {shapes}"
        )


def _affine(values: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    values = values if weight is None else values * weight.reshape(shape)
    return values if bias is None else values + bias.reshape(shape)


def _standardized(values: Tensor, dims: Sequence[int], eps: float) -> Tensor:
    centred = values - values.mean(dims, keepdim=True)
    return centred * (centred.square().mean(dims, keepdim=True) + eps).rsqrt()


def _last_dims(op: str, input: Tensor, sizes: Sizes, *weights: Tensor | None) -> Shape:
    shape = layout.integers(op, [sizes])
    found = [weight.shape for weight in weights if weight is not None]
    if not shape or any(other != shape for other in [input.shape[-len(shape) :], *found]):
        raise ValueError(
            f"{op}: normalized_shape {shape} must end the input's shape {input.shape}, "
            f"and be that of the weights {found}"
        )
    return tuple(range(-len(shape), 0))


def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    dims = _last_dims("layer_norm", input, normalized_shape, weight, bias)
    values = _standardized(widened("layer_norm", input), dims, eps)
    return _affine(values, weight, bias, input.shape[dims[0] :]).to(input.dtype)


def rms_norm(
    input: Tensor, normalized_shape: Sizes, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    dims, values = (
        _last_dims("rms_norm", input, normalized_shape, weight),
        widened("rms_norm", input),
    )
    power = values.square().mean(dims, keepdim=True) + (2.0**-23 if eps is None else eps)
    return _affine(values * power.rsqrt(), weight, None, input.shape[dims[0] :]).to(input.dtype)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    _check("group_norm", input, [weight, bias])
    batch, channels, *sizes = input.shape
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"group_norm: {num_groups} groups do not divide shape {input.shape}")
    groups = input.float().reshape(batch, num_groups, channels // num_groups, *sizes)
    values = _standardized(groups, range(2, groups.ndim), eps).reshape(input.shape)
    return _affine(values, weight, bias, (channels, *[1] * len(sizes))).to(input.dtype)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    _check("instance_norm", input, [running_mean, running_var, weight, bias])
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    if input.ndim < 3:
        raise ValueError(f"instance_norm: shape {input.shape} has no axis after the channels")
    values, axes = input.detach().float(), range(2, input.ndim)
    if running_mean is not None and len(input):
        running_mean.lerp_(values.mean(axes).mean(0), momentum)
    if running_var is not None and len(input):
        running_var.lerp_(values.var(axes).mean(0), momentum)
    return group_norm(input, input.shape[1], weight, bias, eps)


def local_response_norm(
    input: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    before: int | None = None,
) -> Tensor:
    """The window has `before` channels ahead of its centre: by default, `size // 2`."""
    _check("local_response_norm", input, [])
    ahead = size // 2 if before is None else before
    if not 0 <= ahead < size:
        raise ValueError(f"local_response_norm: a window of {size} with {ahead} before its centre")
    x, channels = input.detach(), input.shape[1]

    def window_sums(values: Tensor, ahead: int) -> Tensor:
        first, last = min(ahead, channels), min(size - 1 - ahead, channels)
        padded = joining.pad(values, [0, 0] * (x.ndim - 2) + [first, last])
        shifted = [padded.narrow(1, start, channels) for start in range(first + last + 1)]
        return functools.reduce(elementwise.add, shifted)

    def factor() -> Tensor:
        # The usual power has a form that is several times quicker.
        return (base * base.sqrt()).rsqrt() if beta == 0.75 else (base.log() * -beta).exp()

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        direct = grad.float() * factor()
        through_others = window_sums(direct * x / base, size - 1 - ahead)
        return [direct.addcmul(x * (-2 * alpha * beta / size), through_others)]

    base = window_sums(x.float().square(), ahead) * (alpha / size) + k
    result = formula.evaluate("mul", [x, factor()], x.dtype, False)
    return autograd.record("local_response_norm", result, [input], rule, [x])
