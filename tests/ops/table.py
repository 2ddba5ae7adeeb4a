"""The table of ops. One row here tests a new op: see `Row`, and test_table.py for the checks."""
# ruff: noqa: E501 (a row reads best on one line)

import math
import operator

import numpy as np
from ops import definitions
from ops import reference as ref
from ops.rows import (
    ANY,
    BITS,
    INTEGERS,
    NUMBERS,
    Row,
    each,
    exactly,
    few,
    fraction,
    index,
    mask,
    nonzero,
    positive,
    special,
    statistic,
    unrepeated,
)

from zoo import engine

# fmt: off
ONE = [[()], [(0, 3)], [(2, 3, 5, 7)], [(3, 1031)]]
TWO = [[(), (1,)], [(0, 3), (3,)], [(2, 17, 3, 5), (17, 1, 1)], [(5, 1), (1, 7)], [(3, 1031)] * 2]
THREE = [[(), (), ()], [(2, 17, 3, 5), (17, 1, 1), (5,)], [(3, 257)] * 3]
MASKED = [[mask(), (), ()], [mask(0, 3), (0, 3), ()], [mask(5, 1), (3, 5, 67), ()]]
BLOCK = [[(2, 11, 3, 5)]]
FULL = [*BLOCK, [(1, 1, 1, 1)], [(7, 2, 1, 263)]]
IMAGES = [[(2, 19, 7, 9)], [(1, 1, 5, 5)], [(3, 8, 6)], [(0, 2, 6, 6)]]
LINES_AND_BOXES = [(2, 3, 8), (2, 2, 4, 3, 3)]

ONE_DIM = [{}, {"dim": 1}, {"dim": -1, "keepdim": True}]
DIMS = [*ONE_DIM, {"dim": (0, 2, 3)}, {"dim": (0, 2), "keepdim": True}]
WINDOWS = [
    {"kernel_size": 2},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": (3, 2), "stride": (1, 3), "padding": (0, 1), "ceil_mode": True},
]
KEYS = each(
    "key", 1, np.s_[..., -1], np.s_[:, 2:9:3, None], np.s_[1, 20:], [1, 1, 0],
    np.s_[:, [0, -1, 4], [2, 2, 0]], np.s_[[[0], [1]], :, [2, 0, 1]],
)


def same(op, function, inputs, options=({},), types=ANY, **more):
    """A row for an expression that NumPy and the engine spell alike."""
    return Row(op, function, inputs, options, types, call=function, **more)


def method(op, reference, inputs, *arguments, types=ANY):
    return Row(op, reference, inputs, types=types, call=lambda *x: getattr(x[0], op)(*x[1:], *arguments))


def einsum(equation, *shapes):
    return Row("einsum", lambda *x: np.einsum(equation, *x), [shapes], call=lambda *x: engine.einsum(equation, *x))


def recurrent(cell, gates, states=1):
    def call(x, state, *rest, **settings):
        output, final = engine.recurrent(x, state.unbind(), *rest[:4], lengths=(*rest[4:], None)[0], **settings)
        return output, *final

    plain = [(4, 3, 2), (states, 3, 5), (gates * 5, 2), (gates * 5, 5)]
    inputs = [plain, [*plain, (gates * 5,), (gates * 5,), exactly(2, 4, 0)]]
    options = [{"cell": cell}, {"cell": cell, "reverse": True}]
    return Row("recurrent", definitions.recurrent, inputs, options, values=fraction, call=call)


def assign(x, value, key):
    x = x.copy() if isinstance(x, np.ndarray) else x.contiguous().clone()
    x[key] = value
    return x


ROWS = [
    # Element-wise.
    Row("abs", np.abs, ONE, types=NUMBERS),
    Row("neg", np.negative, ONE, types=NUMBERS),
    Row("sign", np.sign, ONE, types=NUMBERS),
    Row("relu", lambda x: np.maximum(x, 0), ONE, types=NUMBERS),
    Row("square", np.square, ONE, types=NUMBERS),
    Row("ceil", np.ceil, ONE, types=NUMBERS),
    Row("floor", np.floor, ONE, types=NUMBERS),
    Row("round", np.round, ONE, types=NUMBERS),
    Row("trunc", np.trunc, ONE, types=NUMBERS),
    Row("exp", np.exp, ONE),
    Row("expm1", np.expm1, ONE),
    Row("sin", np.sin, ONE),
    Row("cos", np.cos, ONE),
    *(Row(op, getattr(np, op), ONE[:3], values=fraction) for op in ("tan", "asin", "acos", "atanh")),
    *(Row(op, getattr(np, op), ONE[:3]) for op in ("atan", "sinh", "cosh", "asinh")),
    Row("acosh", np.acosh, ONE[:3], values=lambda *given: positive(*given) + 1),
    Row("tanh", np.tanh, ONE),
    Row("sigmoid", ref.sigmoid, ONE),
    Row("erf", ref.erf, ONE),
    Row("log", np.log, ONE, values=positive),
    Row("log1p", np.log1p, ONE, values=positive),
    Row("sqrt", lambda x: np.sqrt(x.astype(float)), ONE, types=NUMBERS, values=positive),
    Row("rsqrt", lambda x: x**-0.5, ONE, values=positive),
    Row("reciprocal", lambda x: 1 / x, ONE, types=NUMBERS, values=nonzero),
    Row("add", lambda a, b, alpha: a + alpha * b, TWO, each("alpha", 1, 3), NUMBERS),
    Row("sub", lambda a, b, alpha: a - alpha * b, TWO, each("alpha", 1, 3), NUMBERS),
    Row("mul", np.multiply, TWO, types=ANY),
    Row("div", np.divide, TWO, types=NUMBERS, values=nonzero),
    Row("floor_divide", np.floor_divide, TWO, types=NUMBERS, values=nonzero),
    Row("remainder", np.remainder, TWO, types=NUMBERS, values=nonzero),
    Row("fmod", np.fmod, TWO[:4], types=NUMBERS, values=nonzero),
    Row("maximum", np.maximum, TWO, types=ANY),
    Row("minimum", np.minimum, TWO, types=ANY),
    Row("pow", np.power, TWO, types=NUMBERS, values=positive),
    Row("pow", lambda x, exponent: x**exponent, BLOCK, each("exponent", 0, 1, 2, 3, 0.5, -0.5, -1, 2.5), values=positive),
    Row("addcmul", lambda a, b, c, value: a + value * b * c, THREE, each("value", 1, 2), NUMBERS),
    Row("addcdiv", lambda a, b, c, value: a + value * b / c, THREE, each("value", -0.5), values=nonzero),
    Row("lerp", lambda a, b, weight: a + weight * (b - a), THREE),
    Row("clamp", lambda x, min=None, max=None: np.clip(x, min, max), ONE, [{"min": 0}, {"min": 1, "max": 9}], NUMBERS),
    Row("clamp", np.clip, THREE),
    Row("clip", lambda x, max: np.minimum(x, max), BLOCK, each("max", 0.5)),
    Row("where", np.where, MASKED, types=ANY),
    Row("masked_fill", lambda m, x, v: np.where(m, v, x), MASKED, types=ANY, call=lambda m, x, v: x.masked_fill(m, v)),
    same("operators", lambda a, b: (2 - a) * -b / 4 + 1 / a + 2**b + abs(a) % 8, TWO, types=NUMBERS[:3], values=nonzero),

    # Comparisons and logic.
    *(Row(op, getattr(operator, op), TWO, types=ANY, values=few) for op in ("eq", "ne", "lt", "le", "gt", "ge")),
    *(Row(op, getattr(np, op), ONE, values=special) for op in ("isnan", "isinf", "isfinite")),
    *(Row(op, getattr(np, op), TWO, types=BITS) for op in ("bitwise_and", "bitwise_or", "bitwise_xor")),
    *(Row(op, getattr(np, op), TWO, types=ANY, values=few) for op in ("logical_and", "logical_or")),
    Row("isclose", np.isclose, TWO, [{}, {"atol": 1.5}], values=special),
    Row("bitwise_not", np.invert, ONE, types=BITS),
    Row("logical_not", np.logical_not, ONE, types=ANY, values=few),

    # Reductions.
    Row("sum", ref.along(np.sum), [*FULL, [(2, 0, 3, 1)]], DIMS, ANY),
    Row("sum", ref.along(np.sum), [[(5003, 17)], [(3, 20011)]], each("dim", None, 0, 1)),
    Row("sum", ref.along(np.sum), [[()]], each("dim", None, 0), ANY),
    Row("mean", ref.along(np.mean), FULL, DIMS),
    Row("var", ref.along(np.var, ddof=1), BLOCK, DIMS),
    Row("var", lambda x, unbiased: x.var(), FULL, each("unbiased", False)),
    Row("var", np.var, BLOCK, call=lambda x: x.var(False)),
    Row("std", ref.along(np.std, ddof=1), BLOCK, DIMS),
    Row("prod", ref.along(np.prod), [[(2, 3, 1, 2)], [(2, 0, 3, 1)]], DIMS, NUMBERS, nonzero),
    Row("prod", ref.along(np.prod), [[(9, 3)]], ONE_DIM, values=few),
    Row("norm", ref.norm, BLOCK, [*DIMS, *each("p", 1, 3, math.inf)]),
    Row("amax", ref.along(np.max), FULL, DIMS, ANY),
    Row("amin", ref.along(np.min), FULL, DIMS, ANY),
    Row("argmax", ref.along(np.argmax), FULL, ONE_DIM, ANY),
    Row("argmin", ref.along(np.argmin), FULL, ONE_DIM, ANY),
    Row("argmax", ref.along(np.argmax), BLOCK, ONE_DIM, values=special),
    Row("max", ref.extreme(np.max, np.argmax), FULL, ONE_DIM, NUMBERS),
    Row("min", ref.extreme(np.min, np.argmin), FULL, ONE_DIM, NUMBERS),
    Row("any", ref.along(np.any), [[(9, 2)], [(0, 2)]], ONE_DIM, ANY, few),
    Row("all", ref.along(np.all), [[(9, 2)], [(0, 2)]], ONE_DIM, ANY, few),
    Row("cumsum", lambda x, dim: x.cumsum(dim), [*FULL, [(2, 0)]], each("dim", 1, -1), ANY),
    Row("cumprod", lambda x, dim: x.cumprod(dim), [[(2, 5, 3)]], each("dim", 1, -1), NUMBERS, nonzero),
    Row("logsumexp", ref.logsumexp, FULL, [{"dim": 1}, {"dim": -1, "keepdim": True}]),
    Row("log_softmax", ref.log_softmax, [*FULL, [(0, 4)]], each("dim", 1, -1)),
    Row("softmax", lambda x, dim: np.exp(ref.log_softmax(x, dim)), [*FULL, [(4, 0)]], each("dim", 1, -1)),
    Row("sort", ref.sort, BLOCK, [{}, {"dim": 1, "descending": True}], ANY),
    Row("argsort", lambda x, **o: ref.sort(x, **o)[1], BLOCK, each("descending", False, True), ANY, few),
    Row("argsort", lambda x: np.argsort(x, stable=True), [[(3, 7)], [(1,)], [(0, 2)]], values=special),
    Row("topk", ref.topk, BLOCK, [{"k": 2}, {"k": 11, "dim": 1, "largest": False}], NUMBERS),

    # Views, copies and joins.
    Row("clone", np.copy, ONE, types=ANY),
    method("contiguous", np.copy, BLOCK, engine.channels_last),
    method("reshape", lambda x: x.reshape(6, -1, 1), [*BLOCK, [(3, 2)]], 6, -1, 1),
    method("view", lambda x: x.reshape(2, -1), BLOCK, 2, -1),
    method("view_as", lambda x, model: x.reshape(model.shape), [[(2, 6), mask(3, 4)]]),
    method("permute", lambda x: x.transpose(2, 0, 3, 1), BLOCK, 2, 0, -1, 1),
    method("expand", lambda x: np.broadcast_to(x, (4, 3, 5)), [[(3, 1)]], 4, -1, 5),
    method("expand_as", lambda x, model: np.broadcast_to(x, model.shape), [[(3, 1), mask(2, 3, 4)]]),
    method("repeat", lambda x: np.tile(x, (2, 1, 3)), [[(3, 5)], [(0, 2)], [()]], 2, 1, 3),
    method("transpose", lambda x: x.swapaxes(1, 3), BLOCK, 1, -1),
    Row("t", np.transpose, [[()], [(3,)], [(37, 41)]], types=ANY),
    Row("flatten", lambda x, start_dim: x.reshape(*x.shape[:start_dim], -1), FULL, each("start_dim", 0, 1), ANY),
    Row("squeeze", lambda x, dim: x.squeeze(dim), [[(1, 3, 1, 2)]], each("dim", None, -2), ANY),
    Row("unsqueeze", lambda x, dim: np.expand_dims(x, dim), ONE, each("dim", 0, -1), ANY),
    method("narrow", lambda x: x[:, 7:10], BLOCK, 1, -4, 3),
    method("select", lambda x: x[:, :, 2], BLOCK, 2, -1),
    method("split", lambda x: np.split(x, [4, 8], 1), BLOCK, 4, 1),
    method("split", lambda x: np.split(x, [1, 1], -1), BLOCK, [1, 0, 4], -1),
    method("chunk", lambda x: np.split(x, [6], 1), BLOCK, 2, 1),
    method("unbind", lambda x: list(np.moveaxis(x, 2, 0)), BLOCK, 2),
    Row("cat", lambda *x, dim: np.concatenate(x, dim), [[(2, 3, 5), (2, 0, 5), (2, 17, 5)]], each("dim", 1, -2), ANY, call=lambda *x, dim: engine.cat(x, dim)),
    Row("stack", lambda *x, dim: np.stack(x, dim), [[(), ()], [(3, 5)] * 3], each("dim", 0, -1), ANY, call=lambda *x, dim: engine.stack(x, dim)),
    Row("pad", ref.pad, BLOCK, [{"pad": (1, 2)}, {"pad": (-1, 0, 2, -2, 0, 3), "value": 1}], ANY),
    Row("flip", lambda x, dims: np.flip(x, dims), [*BLOCK, [(0, 2)]], each("dims", (), (1,), (0, -1)), ANY),
    Row("roll", lambda x, shifts, dims=None: np.roll(x, shifts, dims), [*BLOCK, [(2, 0)]], [{"shifts": 4}, {"shifts": (2, -13), "dims": (0, 1)}], ANY),
    Row("repeat_interleave", lambda x, repeats, dim: x.repeat(repeats, dim), BLOCK, [{"repeats": 3, "dim": dim} for dim in (None, 1, -1)], ANY),
    Row("tril", lambda x, diagonal: np.tril(x, diagonal), BLOCK, each("diagonal", 0, -1), ANY),
    Row("triu", lambda x, diagonal: np.triu(x, diagonal), BLOCK, each("diagonal", 0, 2), ANY),

    # Indexing.
    same("getitem", lambda x, key: x[key], BLOCK, KEYS),
    same("getitem", lambda x, i: x[:, i], [[(3, 7, 2), index(7, 4, 5)], [(3, 7), index(7, 0)]]),
    same("getitem", lambda x, m: x[m], [[(3, 7, 2), mask(3, 7)]], traceable=False),
    same("setitem", assign, [[(2, 11, 3, 5), ()]], KEYS[:4] + KEYS[5:]),
    same("setitem", assign, [[(4, 5), (5,)], [(4, 5), (1, 2, 1)]], each("key", np.s_[1::2], [3, 0])),
    same("setitem", assign, [[(4, 5), (), mask(4)]]),
    Row("index_select", lambda x, i, dim: x.take(i, dim), [[(5, 5, 6), index(5, 9, dtype=np.int32)]], each("dim", 0, 1, -1), ANY, call=lambda x, i, dim: engine.index_select(x, dim, i)),
    Row("gather", ref.gather, [[(5, 6, 7), index(5, 4, 6, 3)]], each("dim", 0, 1, 2), ANY, call=lambda x, i, dim: engine.gather(x, dim, i)),
    Row("scatter", ref.scatter, [[(5, 6, 7), unrepeated(1, 4, 5, 7), (5, 5, 8)]], each("dim", 1), ANY, call=lambda x, i, src, dim: engine.scatter(x, dim, i, src)),
    Row("scatter_add", lambda *x, dim: ref.scatter(*x, dim, add=True), [[(5, 6, 7), index(5, 4, 6, 3), (4, 6, 3)]], each("dim", 0, 1, 2), NUMBERS, call=lambda x, i, src, dim: engine.scatter_add(x, dim, i, src)),
    Row("nonzero", np.argwhere, ONE[1:], types=INTEGERS, values=few, traceable=False),

    # Products.
    Row("matmul", np.matmul, [
        [(1, 1), (1, 1)], [(7,), (7,)], [(7,), (2, 7, 3)], [(2, 3, 7), (7,)], [(3, 0), (0, 2)],
        [(0, 3), (3, 2)], [(2, 1, 5, 7), (3, 7, 11)], [(2, 3, 13), (13, 17)], [(5, 1), (1, 67)],
        [(13, 601), (601, 1)], [(131, 263), (263, 71)], [(1, 37), (37, 523)],
    ]),
    Row("matmul", np.matmul, [[(7,), (2, 7, 3)], [(3, 0), (0, 2)], [(2, 1, 5, 7), (3, 7, 2)]], types=INTEGERS),
    einsum("bij, bjk -> bki", (2, 3, 4), (2, 4, 5)),
    einsum("...ij,j...", (2, 1, 3, 4), (4, 5)),
    einsum("iij,jk,kl->l", (3, 3, 2), (1, 4), (4, 2)),
    einsum("ba,c", (2, 3), (4,)),
    einsum("ii", (3, 3)),
    Row("dot", np.dot, [[(131,), (131,)]]),
    Row("mm", np.matmul, [[(5, 7), (7, 3)]]),
    Row("bmm", np.matmul, [[(3, 5, 7), (3, 7, 2)]]),
    Row("linear", lambda x, w, b=0: x @ w.T + b, [
        [(7,), (3, 7)], [(0, 7), (3, 7), (3,)], [(2, 5, 64), (10, 64), (10,)], [(37, 19), (131, 19), (131,)],
    ]),

    # Images. test_convolution.py has the large shapes.
    Row("conv2d", ref.conv2d, [[(2, 3, 7, 9), (5, 3, 3, 3), (5,)], [(3, 7, 5), (1, 3, 1, 2)], [(0, 3, 7, 7), (2, 3, 3, 3)]], [
        {}, {"stride": 2, "padding": 1}, {"stride": (3, 1), "padding": (0, 4), "dilation": (2, 1)},
    ]),
    Row("conv2d", ref.conv2d, [[(3, 6, 5, 5), (9, 2, 2, 3), (9,)]], each("groups", 3)),
    Row("conv2d", ref.conv2d, [[(1, 9, 5, 3), (11, 9, 3, 3)], [(3, 17, 11, 7), (16, 17, 3, 3), (16,)]], each("padding", 1)),
    Row("max_pool2d", ref.max_pool2d, IMAGES, [*WINDOWS, {"kernel_size": 3, "stride": 1, "padding": 1, "dilation": 2}]),
    Row("avg_pool2d", ref.avg_pool2d, IMAGES, [*WINDOWS, {**WINDOWS[2], "count_include_pad": False}]),
    Row("adaptive_max_pool2d", ref.adaptive(ref.largest), IMAGES, each("output_size", 1, (3, 7))),
    Row("adaptive_avg_pool2d", ref.adaptive(ref.average), IMAGES, each("output_size", 1, (3, 7))),
    # A broadcast input has no variance, and a smaller eps would then magnify rounding 300 times.
    Row("batch_norm", ref.batch_norm, [
        [(7, 3), statistic(3), statistic(3)],
        [(5, 1, 3), statistic(1), statistic(1), (1,), (1,)],
        [(3, 19, 5, 7), statistic(19), statistic(19), (19,), (19,)],
        [(2, 5, 3, 1, 4), statistic(5), statistic(5), (5,), (5,)],
    ], [{"training": False}, {"training": True, "eps": 1e-3}], call=lambda x, mean, var, *rest, **options: engine.batch_norm(x, mean.clone(), var.clone(), *rest, **options)),
    Row("layer_norm", definitions.layer_norm, [[(2, 3, 9), (9,), (9,)], [(0, 9), (9,), (9,)], [(2, 3, 4), (3, 4), (3, 4)]], call=lambda x, w, b: engine.layer_norm(x, w.shape, w, b)),
    Row("rms_norm", definitions.rms_norm, [[(2, 3, 9), (9,)]], call=lambda x, w: engine.rms_norm(x, 9, w)),
    Row("group_norm", definitions.group_norm, [[(2, 6, 3, 2), (6,), (6,)]], each("groups", 1, 2), call=lambda x, w, b, groups: engine.group_norm(x, groups, w, b)),
    Row("instance_norm", definitions.group_norm, [[(2, 3, 7), (3,), (3,)]], call=lambda x, w, b: engine.instance_norm(x, None, None, w, b)),
    Row("local_response_norm", definitions.local_response_norm, [[(2, 9, 3, 2)], [(0, 2, 3)], [(2, 1, 3)]], [{"size": 5, "alpha": 2}, {"size": 4, "alpha": 1, "beta": 0.4, "k": 2, "before": 1}]),
    Row("interpolate", definitions.interpolate, [[(2, 3, 4, 5)]], [{"size": (8, 3)}, {"size": (7, 2), "mode": "bilinear"}, {"size": 6, "mode": "bilinear", "align_corners": True}]),

    # One to three axes, and padding that differs before and after.
    Row("conv", definitions.conv, [[(2, 4, 7), (6, 2, 3), (6,)], [(0, 4, 5, 5, 5), (2, 2, 1, 2, 1)], [(2, 4, 5, 3, 4), (2, 2, 3, 2, 1), (2,)]], [{"groups": 2}, {"groups": 2, "stride": 2, "padding": 1, "dilation": 2}]),
    Row("conv", definitions.conv, [[(1, 2, 4, 5), (3, 2, 2, 3)]], each("padding", [(0, 1), (3, 1)])),
    Row("conv_transpose", definitions.conv_transpose, [[(2, 4, 5), (4, 3, 3), (6,)], [(0, 2, 3, 3), (2, 1, 2, 2)], [(2, 4, 3, 2, 4), (4, 2, 3, 2, 1), (4,)]], [{"groups": 2}, {"groups": 2, "stride": 2, "padding": 1, "dilation": 2}]),
    Row("conv_transpose", definitions.conv_transpose, [[(2, 3, 4, 3), (3, 2, 4, 1), (2,)]], [{"stride": 3, "padding": sides} for sides in ([(2, 1), (0, -2)], [(-1, 3), (4, -1)], [(5, 0), (1, -4)])]),
    Row("max_pool", definitions.max_pool, [[(2, 3, 6, 5)]], [{"kernel_size": 3, "stride": 2, "padding": [(2, 0), (0, 2)]}]),
    Row("avg_pool", definitions.avg_pool, [[(2, 3, 6, 5)]], [{"kernel_size": 2, "padding": [(1, 0), (0, 2)], "dilation": 2, "ceil_mode": True, "count_include_pad": counted} for counted in (False, True)]),
    *(Row(f"{kind}_pool{len(shape) - 2}d", getattr(definitions, f"{kind}_pool"), [[shape]], [{"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}]) for kind in ("max", "avg") for shape in LINES_AND_BOXES),
    *(Row(f"adaptive_{kind}_pool{len(shape) - 2}d", definitions.adaptive_pool(reduce), [[shape]], each("output_size", 2)) for kind, reduce in (("max", np.max), ("avg", np.mean)) for shape in LINES_AND_BOXES),

    # Sequences. test_recurrent.py has the large shapes.
    recurrent("tanh", 1),
    recurrent("relu", 1),
    recurrent("gru", 3),
    recurrent("lstm", 4, states=2),
]
# fmt: on
