"""Batch normalisation. It has no kernel: fusion moves its sums and maps into its neighbours'."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from zoo.engine import autograd
from zoo.engine.ops import formula
from zoo.engine.ops.reduction import reduce_to_dim

if TYPE_CHECKING:
    from zoo.engine.tensors import Operand, Tensor


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Operand = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    _check(formula.tensor_argument("batch_norm", input), [running_mean, running_var, weight, bias])
    channels, dtype, x = input.shape[1], input.dtype, input.detach()
    count = input.numel() // max(channels, 1)
    if training and count == 1:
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
            if running_mean is not None:
                running_mean.lerp_(mean, momentum)
            if running_var is not None:
                running_var.lerp_(variance * (count / (count - 1)), momentum)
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
            slope = weight_grad * inverse * scale / -count
            offset = bias_grad * scale / -count - slope * mean
            through_statistics = spread(offset).addcmul(x, spread(slope))
        return [
            affine(through_statistics, grad, scale) if needs[0] else None,
            weight_grad,
            bias_grad,
        ]

    return autograd.record("batch_norm", result, [input, weight, bias], rule, [x])


def _check(input: Tensor, per_channel: Sequence[Tensor | None]) -> None:
    if not input.is_floating_point():
        raise TypeError(f"batch_norm: needs a floating-point tensor, not {input.dtype}")
    shapes = [formula.tensor_argument("batch_norm", t).shape for t in per_channel if t is not None]
    if input.ndim < 2 or any(shape != input.shape[1:2] for shape in shapes):
        raise ValueError(
            f"batch_norm: input of shape {input.shape} does not have the channels of "
            f"statistics and weights of shapes {shapes}"
        )
