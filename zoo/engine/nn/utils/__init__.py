"""Operations on the gradients of many parameters."""

import math
from collections.abc import Iterable

from zoo.engine import ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.nn.utils import rnn as rnn
from zoo.engine.tensors import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else parameters
    return [param.grad for param in params if param.grad is not None]


def clear_grads(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        for param in parameters:
            param.grad = None
        return
    with no_grad():
        for grad in _gradients(parameters):
            grad.zero_()


def _norm(tensors: list[Tensor], order: float) -> Tensor:
    values = [tensor.float() for tensor in tensors]
    if order == math.inf:
        return ops.stack([value.abs().amax() for value in values]).amax()
    if order == 2:
        return ops.stack([(value * value).sum() for value in values]).sum().sqrt()
    return ops.stack([(value.abs() ** order).sum() for value in values]).sum() ** (1 / order)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Shrink the gradients, seen as one vector, to at most `max_norm`; return their norm before."""
    order = float(norm_type)
    if not (max_norm >= 0 and order > 0):
        raise ValueError(
            "clip_grad_norm_: max_norm must be at least 0 and norm_type above 0, "
            f"not {max_norm} and {norm_type}"
        )
    grads = _gradients(parameters)
    if not grads:
        return ops.zeros(())
    with no_grad(), tracing.scope(phase="update"):
        norm = _norm(grads, order)
        factor = (max_norm / (norm + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(factor)
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, not {clip_value}")
    with no_grad(), tracing.scope(phase="update"):
        for grad in _gradients(parameters):
            grad.clamp_(-clip_value, clip_value)
