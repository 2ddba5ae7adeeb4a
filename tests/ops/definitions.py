"""Layers by their definitions, in plain NumPy and for any number of axes."""

import itertools
import math

import numpy as np
from ops.reference import sigmoid


def _axes(value, rank):
    return np.broadcast_to(value, rank).tolist()


def _sides(padding, rank):
    listed = padding if isinstance(padding, list | tuple) else [padding] * rank
    return [_axes(pair, 2) for pair in listed]


def _spread(per_channel, like):
    return per_channel.reshape(-1, *[1] * (like.ndim - 2))


def _taps(kernel, counts, stride, dilation):
    """Each tap of a kernel, and the positions that it meets in `counts` windows."""
    steps, gaps = _axes(stride, len(kernel)), _axes(dilation, len(kernel))
    for tap in itertools.product(*map(range, kernel)):
        spans = zip(tap, counts, steps, gaps, strict=True)
        yield (
            (..., *tap),
            (..., *(slice(t * g, t * g + (n - 1) * s + 1, s) for t, n, s, g in spans)),
        )


def conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    kernel = np.array(w.shape[2:])
    x = np.pad(x, [(0, 0), (0, 0), *_sides(padding, len(kernel))])
    counts = (x.shape[2:] - (kernel - 1) * dilation - 1) // stride + 1
    parts = []
    for inputs, filters in zip(np.split(x, groups, 1), np.split(w, groups), strict=True):
        taps = _taps(kernel, counts, stride, dilation)
        parts.append(sum(np.einsum("ni...,oi->no...", inputs[at], filters[t]) for t, at in taps))
    y = np.concatenate(parts, 1)
    return y if bias is None else y + _spread(bias, y)


def conv_transpose(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    kernel = np.array(w.shape[2:])
    sizes = (np.array(x.shape[2:]) - 1) * stride + (kernel - 1) * dilation + 1
    y = np.zeros((len(x), w.shape[1] * groups, *sizes))
    pieces = np.split(x, groups, 1), np.split(w, groups), np.split(y, groups, 1)
    for inputs, filters, outputs in zip(*pieces, strict=True):
        for tap, at in _taps(kernel, x.shape[2:], stride, dilation):
            outputs[at] += np.einsum("ni...,io->no...", inputs, filters[tap])
    sides = np.array(_sides(padding, len(kernel)))
    y = np.pad(y, [(0, 0), (0, 0), *np.maximum(-sides, 0)])
    y = y[(..., *(slice(max(a, 0), -b if b > 0 else None) for a, b in sides))]
    return y if bias is None else y + _spread(bias, y)


def _over_boxes(x, axes, reduce):
    """`axes` lists each window's places along each axis; some may lie outside."""
    y = np.empty((*x.shape[: -len(axes)], *map(len, axes)))
    for place in np.ndindex(*map(len, axes)):
        box = [axis[i] for axis, i in zip(axes, place, strict=True)]
        sizes = x.shape[-len(axes) :]
        inside = [[p for p in ps if 0 <= p < n] for ps, n in zip(box, sizes, strict=True)]
        values = x[(..., *np.ix_(*inside))].reshape(*y.shape[: -len(axes)], -1)
        y[(..., *place)] = reduce(values, math.prod(map(len, box)))
    return y


def _windows(x, rank, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    settings = [_axes(value, rank) for value in (kernel_size, stride or kernel_size, dilation)]
    axes = zip(x.shape[-rank:], *settings, _sides(padding, rank), strict=True)
    for size, taps, step, gap, (before, after) in axes:
        span = gap * (taps - 1) + 1
        count = (math.ceil if ceil_mode else math.floor)((size + before + after - span) / step) + 1
        starts = [start for i in range(count) if (start := i * step - before) < size]
        yield [range(start, min(start + span, size + after), gap) for start in starts]


def max_pool(x, **settings):
    return _over_boxes(x, list(_windows(x, x.ndim - 2, **settings)), lambda v, _: v.max(-1))


def avg_pool(x, count_include_pad=True, **settings):
    def mean(values, count):
        return values.sum(-1) / (count if count_include_pad else values.shape[-1])

    return _over_boxes(x, list(_windows(x, x.ndim - 2, **settings)), mean)


def adaptive_pool(reduce):
    def pool(x, output_size):
        axes = [
            [range(math.floor(i * size / n), math.ceil((i + 1) * size / n)) for i in range(n)]
            for size, n in zip(x.shape[2:], _axes(output_size, x.ndim - 2), strict=True)
        ]
        return _over_boxes(x, axes, lambda values, _: reduce(values, -1))

    return pool


def interpolate(x, size, mode="nearest", align_corners=None):
    for axis, new in enumerate(_axes(size, x.ndim - 2), 2):
        old, pixels = x.shape[axis], np.arange(new)
        if mode == "nearest":
            x = x.take(pixels * old // new, axis)
            continue
        at = np.linspace(0, old - 1, new) if align_corners else (pixels + 0.5) * old / new - 0.5
        matrix = np.array([np.interp(at, np.arange(old), unit) for unit in np.eye(old)])
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)
    return x


def _standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def layer_norm(x, weight, bias):
    return _standardized(x, tuple(range(-weight.ndim, 0))) * weight + bias


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 2.0**-23) * weight


def group_norm(x, weight, bias, groups=None):
    parts = np.split(x, groups or x.shape[1], 1)
    y = np.concatenate([_standardized(part, tuple(range(1, x.ndim))) for part in parts], 1)
    return y * _spread(weight, x) + _spread(bias, x)


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0, before=None):
    firsts = np.arange(x.shape[1]) - (size // 2 if before is None else before)
    sums = np.stack([(x[:, max(first, 0) : first + size] ** 2).sum(1) for first in firsts], 1)
    return x / (k + alpha / size * sums) ** beta


def _cell(cell, from_input, from_hidden, h, c):
    if cell == "gru":
        (r, z, n), (hr, hz, hn) = np.split(from_input, 3), np.split(from_hidden, 3)
        keep = sigmoid(z + hz)
        return (1 - keep) * np.tanh(n + sigmoid(r + hr) * hn) + keep * h, c
    total = from_input + from_hidden
    if cell == "lstm":
        i, f, g, o = np.split(total, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    return np.tanh(total) if cell == "tanh" else np.maximum(total, 0), c


def recurrent(x, state, w_ih, w_hh, b_ih=0, b_hh=0, lengths=None, *, cell, reverse=False):
    """One sequence at a time. `state` is [1 or 2, batch, hidden]."""
    y, final = np.zeros((*x.shape[:2], state.shape[2])), np.array(state)
    for b in range(x.shape[1]):
        h, c = state[0, b], state[-1, b]
        for t in range(len(x) if lengths is None else lengths[b])[:: -1 if reverse else 1]:
            h, c = _cell(cell, w_ih @ x[t, b] + b_ih, w_hh @ h + b_hh, h, c)
            y[t, b] = h
        final[-1, b], final[0, b] = c, h
    return y, *final
