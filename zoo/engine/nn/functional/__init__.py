"""Layers, activations and losses as functions, under PyTorch's names."""

# fmt: off
# isort: off
from zoo.engine.nn.functional.activations import (
    celu, dropout, dropout2d, elu, gelu, hardsigmoid, hardswish, hardtanh, leaky_relu, log_softmax,
    logsigmoid, mish, prelu, relu, relu6, selu, sigmoid, silu, softmax, softplus, softsign, tanh,
)
from zoo.engine.nn.functional.layers import (
    channel_shuffle, conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d,
    embedding, normalize, pad, pixel_shuffle, scaled_dot_product_attention,
)
from zoo.engine.nn.functional.losses import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss,
    nll_loss, one_hot,
)
from zoo.engine.ops import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d,
    adaptive_max_pool2d, adaptive_max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d, batch_norm,
    group_norm, instance_norm, interpolate, layer_norm, linear, local_response_norm, max_pool1d,
    max_pool2d, max_pool3d, rms_norm,
)
from zoo.engine.ops.public import published

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "celu",
    "channel_shuffle", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "cross_entropy", "dropout", "dropout2d", "elu", "embedding", "gelu",
    "group_norm", "hardsigmoid", "hardswish", "hardtanh", "instance_norm", "interpolate", "l1_loss",
    "layer_norm", "leaky_relu", "linear", "local_response_norm", "log_softmax", "logsigmoid",
    "max_pool1d", "max_pool2d", "max_pool3d", "mish", "mse_loss", "nll_loss", "normalize",
    "one_hot", "pad", "pixel_shuffle", "prelu", "relu", "relu6", "rms_norm",
    "scaled_dot_product_attention", "selu", "sigmoid", "silu", "softmax", "softplus", "softsign",
    "tanh",
]
globals().update(published(globals(), __all__))
