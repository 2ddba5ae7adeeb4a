"""Matrix products, normalisations and dropout."""

from typing import Literal

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.registry import Context, operator
from zoo.convert.onnx_import.values import Value, axis_of, is_real
from zoo.engine import Tensor
from zoo.engine.nn import functional

# Statistics are always taken in float32, and a file may not ask for more.
StashType = Literal[1, 10, 16]


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, weight = a.mT if transA and a.ndim > 1 else a, b if transB else b.mT
    c = c if beta else None
    if alpha == beta == 1 and is_real(a) and (c is None or c.shape == weight.shape[:1]):
        return functional.linear(a, weight, c)
    product = a @ weight.mT
    result = product if alpha == 1 else product * alpha
    if c is not None:
        result = result + (c if beta == 1 else c * beta)
    return result.to(product.dtype)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    result = engine.einsum(equation, *inputs)
    return result if is_real(result) else result.to(inputs[0].dtype)


@operator("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
    outputs: int,
    context: Context,
) -> Tensor | tuple[Tensor, ...]:
    shape, x = x.shape, x if x.ndim > 1 else x[:, None]
    is_asked = bool(training_mode) or outputs > 1  # Before opset 14, more outputs meant training.
    learns = is_asked if context.follows_nodes else mean in context.learning
    training = context.training and learns and mean not in context.frozen
    updated = [mean, variance]
    if training and outputs > 1:  # ONNX's running variance is the biased one.
        dims = [0, *range(2, x.ndim)]
        batch = x.float().mean(dims), x.float().var(dims, unbiased=False)
        updated = [
            old.lerp(new.detach(), 1 - momentum).to(old.dtype)
            for old, new in zip(updated, batch, strict=True)
        ]
    # Statistics that are not the module's own, such as a graph's inputs, are never changed.
    own = (mean, variance) if not training or mean in context.learning else (None, None)
    peers = context.peers(x) if context.peers and training else None
    y = functional.batch_norm(
        x, own[0], own[1], scale, bias, training, 1 - momentum, epsilon, peers
    )
    return (y.reshape(shape), *updated)[:outputs]


def _affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    return (x * scale if bias is None else engine.addcmul(bias, x, scale)).to(x.dtype)


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: StashType = 1,
    outputs: int,
) -> Tensor | tuple[Tensor, ...]:
    axis = axis_of(axis, x.ndim)
    shape = x.shape[axis:]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        y = functional.layer_norm(x, shape, scale, bias, epsilon)
    else:
        y = _affine(functional.layer_norm(x, shape, eps=epsilon), scale, bias)
    if outputs == 1:
        return y
    dims, wide = list(range(axis, x.ndim)), x.float()
    return y, wide.mean(dims, True), (wide.var(dims, False, True) + epsilon).rsqrt()


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: StashType = 1
) -> Tensor:
    return functional.rms_norm(x, x.shape[axis_of(axis, x.ndim) :], eps=epsilon) * scale


@operator("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return functional.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization")
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: StashType = 1,
) -> Tensor:
    if len(scale) != x.shape[1]:  # Opset 18 has one scale for each group.
        scale, bias = (t.repeat_interleave(x.shape[1] // num_groups) for t in (scale, bias))
    return functional.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    return functional.local_response_norm(x, size, alpha, beta, bias, before=(size - 1) // 2)


@operator("Dropout", "elementwise")
def dropout(
    x: Tensor,
    ratio: float = 0.5,
    training_mode: int = 0,
    *,
    seed: int | None = None,
    outputs: int,
    context: Context,
) -> Value | tuple[Value, ...]:
    if not (context.training and ratio and (training_mode or not context.follows_nodes)):
        return (x, np.broadcast_to(True, x.shape))[:outputs]
    if seed is not None and training_mode:
        raise ValueError("the random numbers of its seed cannot be reproduced. Remove the seed")
    if outputs == 1:
        return functional.dropout(x, ratio)
    factors = functional.dropout(engine.ones_like(x), ratio)
    return x * factors, factors != 0
