"""Every op, as a function. Each is declared once, with its shape rule and its gradient."""

# fmt: off
# isort: off
from zoo.engine.ops.public import published
from zoo.engine.ops.composite import (
    addcdiv, allclose, bitwise_not, clamp, clip, equal, isclose, isfinite, isinf, isnan, lerp,
    log_softmax, logical_and, logical_not, logical_or, logsumexp, masked_fill, mean, norm,
    reciprocal, rsqrt, softmax, square, std, tril, triu, var,
)
from zoo.engine.ops.convolution import conv2d
from zoo.engine.ops.copying import clone
from zoo.engine.ops.creation import (
    arange, empty, empty_like, eye, full, full_like, linspace, ones, ones_like, tensor, zeros,
    zeros_like,
)
from zoo.engine.ops.einstein import einsum
from zoo.engine.ops.elementwise import (
    abs, acos, acosh, add, addcmul, asin, asinh, atan, atanh, bitwise_and, bitwise_or, bitwise_xor,
    ceil, cos, cosh, div, eq, erf, exp, expm1, floor, floor_divide, fmod, ge, gt, le, log, log1p,
    lt, maximum, minimum, mul, ne, neg, pow, relu, remainder, round, sigmoid, sign, sin, sinh, sqrt,
    sub, tan, tanh, trunc, where,
)
from zoo.engine.ops.exchange import from_dlpack, from_numpy
from zoo.engine.ops.indexing import flip, gather, index_select, nonzero, scatter, scatter_add
from zoo.engine.ops.joining import cat, pad, repeat_interleave, roll, stack
from zoo.engine.ops.normalization import (
    batch_norm, group_norm, instance_norm, layer_norm, local_response_norm, rms_norm,
)
from zoo.engine.ops.pooling import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d,
    adaptive_max_pool2d, adaptive_max_pool3d, avg_pool, avg_pool1d, avg_pool2d, avg_pool3d,
    max_pool, max_pool1d, max_pool2d, max_pool3d,
)
from zoo.engine.ops.products import bmm, dot, linear, matmul, mm
from zoo.engine.ops.random import (
    bernoulli, get_rng_state, manual_seed, rand, rand_like, randint, randn, randn_like, randperm,
    set_rng_state,
)
from zoo.engine.ops.reduction import (
    all, amax, amin, any, argmax, argmin, cumprod, cumsum, max, min, prod, sum,
)
from zoo.engine.ops.resampling import interpolate
from zoo.engine.ops.sequences import recurrent
from zoo.engine.ops.sorting import argsort, sort, topk
from zoo.engine.ops.spatial import conv, conv_transpose
from zoo.engine.ops.views import (
    chunk, flatten, narrow, permute, reshape, select, split, squeeze, t, transpose, unbind,
    unsqueeze,
)

__all__ = [
    "abs", "acos", "acosh", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "add", "addcdiv",
    "addcmul", "all", "allclose", "amax", "amin", "any", "arange", "argmax", "argmin", "argsort",
    "asin", "asinh", "atan", "atanh", "avg_pool", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "batch_norm", "bernoulli", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "bmm",
    "cat", "ceil", "chunk", "clamp", "clip", "clone", "conv", "conv2d", "conv_transpose", "cos",
    "cosh", "cumprod", "cumsum", "div", "dot", "einsum", "empty", "empty_like", "eq", "equal",
    "erf", "exp", "expm1", "eye", "flatten", "flip", "floor", "floor_divide", "fmod", "from_dlpack",
    "from_numpy", "full", "full_like", "gather", "ge", "get_rng_state", "group_norm", "gt",
    "index_select", "instance_norm", "interpolate", "isclose", "isfinite", "isinf", "isnan",
    "layer_norm", "le", "lerp", "linear", "linspace", "local_response_norm", "log", "log1p",
    "log_softmax", "logical_and", "logical_not", "logical_or", "logsumexp", "lt", "manual_seed",
    "masked_fill", "matmul", "max", "max_pool", "max_pool1d", "max_pool2d", "max_pool3d", "maximum",
    "mean", "min", "minimum", "mm", "mul", "narrow", "ne", "neg", "nonzero", "norm", "ones",
    "ones_like", "pad", "permute", "pow", "prod", "rand", "rand_like", "randint", "randn",
    "randn_like", "randperm", "reciprocal", "recurrent", "relu", "remainder", "repeat_interleave",
    "reshape", "rms_norm", "roll", "round", "rsqrt", "scatter", "scatter_add", "select",
    "set_rng_state", "sigmoid", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt", "square",
    "squeeze", "stack", "std", "sub", "sum", "t", "tan", "tanh", "tensor", "topk", "transpose",
    "tril", "triu", "trunc", "unbind", "unsqueeze", "var", "where", "zeros", "zeros_like",
]
globals().update(published(globals(), __all__))
