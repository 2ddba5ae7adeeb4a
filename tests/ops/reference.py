"""Plain NumPy for the ops that NumPy lacks. Nothing here uses the engine."""

import itertools
import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def logsumexp(x, dim, keepdim=False):
    return np.logaddexp.reduce(x, dim, keepdims=keepdim)


def log_softmax(x, dim):
    return x - logsumexp(x, dim, keepdim=True)


def norm(x, p=2, dim=None, keepdim=False):
    if p == math.inf:
        return np.abs(x).max(dim, keepdims=keepdim)
    return (np.abs(x) ** p).sum(dim, keepdims=keepdim) ** (1 / p)


def along(reduce, **more):
    """A NumPy reduction, with PyTorch's keywords."""
    return lambda x, dim=None, keepdim=False: reduce(x, dim, keepdims=keepdim, **more)


def extreme(reduce, find):
    def both(x, dim=None, keepdim=False):
        if dim is None:
            return reduce(x)
        return reduce(x, dim, keepdims=keepdim), find(x, dim, keepdims=keepdim)

    return both


def sort(x, dim=-1, descending=False):
    indices = np.argsort(x.astype(float) * (-1 if descending else 1), dim, kind="stable")
    return np.take_along_axis(x, indices, dim), indices


def topk(x, k, dim=-1, largest=True):
    return tuple(part.take(range(k), dim) for part in sort(x, dim, largest))


def _places(index, dim):
    places = list(np.indices(index.shape))
    places[dim] = index
    return tuple(places)


def gather(x, index, dim):
    return x[_places(index, dim)]


def scatter(x, index, src, dim, add=False):
    result, values = x.copy(), src[tuple(map(slice, index.shape))]
    if add:
        np.add.at(result, _places(index, dim), values)
    else:
        result[_places(index, dim)] = values
    return result


def pad(x, pad, value=0):
    amounts = np.zeros((x.ndim, 2), int)
    amounts[x.ndim - len(pad) // 2 :] = np.reshape(pad, (-1, 2))[::-1]
    kept = tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in amounts)
    return np.pad(x[kept], np.maximum(amounts, 0), constant_values=value)


def batch_norm(x, mean, variance, weight=None, bias=None, training=False, eps=1e-5):
    x = np.moveaxis(x, 1, -1)
    if training:
        rows = x.reshape(-1, x.shape[-1])
        mean, variance = rows.mean(0), rows.var(0)
    result = (x - mean) / np.sqrt(variance + eps)
    return np.moveaxis(result if weight is None else result * weight + bias, -1, 1)


def _pair(value):
    return np.broadcast_to(value, 2).tolist()


class Convolution:
    """The three passes, as one matrix product for each group and each tap of the kernel."""

    def __init__(self, x, w, stride=1, padding=0, dilation=1, groups=1):
        (top, left), steps, gaps = _pair(padding), _pair(stride), _pair(dilation)
        self.x = np.pad(x.transpose(0, 2, 3, 1), [(0, 0), (top, top), (left, left), (0, 0)])
        self.w = w
        self.inside = np.s_[:, top : top + x.shape[2], left : left + x.shape[3]]
        room = [self.x.shape[1 + a] - gaps[a] * (w.shape[2 + a] - 1) for a in (0, 1)]
        self.shape = (len(x), *(len(range(0, room[a], steps[a])) for a in (0, 1)), len(w))
        self.taps = []
        for group, *tap in itertools.product(range(groups), *map(range, w.shape[2:])):
            ins, outs = (slice(group * n, (group + 1) * n) for n in (w.shape[1], len(w) // groups))
            spans = [slice(tap[a] * gaps[a], tap[a] * gaps[a] + room[a], steps[a]) for a in (0, 1)]
            self.taps.append(((slice(None), *spans, ins), (outs, slice(None), *tap), outs))

    def output(self):
        y = np.zeros(self.shape)
        for pixels, weights, outs in self.taps:
            y[..., outs] += np.tensordot(self.x[pixels], self.w[weights].T, 1)
        return y.transpose(0, 3, 1, 2)

    def gradients(self, incoming):
        dy = incoming.transpose(0, 2, 3, 1)
        dx, dw = np.zeros_like(self.x), np.zeros_like(self.w)
        for pixels, weights, outs in self.taps:
            dx[pixels] += np.tensordot(dy[..., outs], self.w[weights], 1)
            dw[weights] = np.tensordot(dy[..., outs], self.x[pixels], [(0, 1, 2)] * 2)
        return dx[self.inside].transpose(0, 3, 1, 2), dw


def conv2d(x, w, bias=None, **settings):
    if x.ndim == 3:
        return conv2d(x[None], w, bias, **settings)[0]
    y = Convolution(x, w, **settings).output()
    return y if bias is None else y + bias[:, None, None]


def _over_windows(reduce, x, rows, columns):
    """Both the largest and the mean of a rectangle can be taken one axis at a time."""
    for axis, windows in ((-2, rows), (-1, columns)):
        x = np.stack([reduce(x, axis, window) for window in windows], axis)
    return x


def _inside(x, axis, window):
    return x.take([place for place in window if 0 <= place < x.shape[axis]], axis)


def largest(x, axis, window):
    return _inside(x, axis, window).max(axis)


def average(x, axis, window):
    return _inside(x, axis, window).mean(axis)


def _sliding(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    settings = map(_pair, (kernel_size, stride or kernel_size, padding, dilation))
    for size, kernel, step, margin, gap in zip(x.shape[-2:], *settings, strict=True):
        span = gap * (kernel - 1) + 1
        count = (math.ceil if ceil_mode else math.floor)((size + 2 * margin - span) / step) + 1
        starts = [i * step - margin for i in range(count) if i * step - margin < size]
        yield [range(start, min(start + span, size + margin), gap) for start in starts]


def max_pool2d(x, **settings):
    return _over_windows(largest, x, *_sliding(x, **settings))


def avg_pool2d(x, count_include_pad=True, **settings):
    def with_padding(x, axis, window):
        return _inside(x, axis, window).sum(axis) / len(window)

    return _over_windows(
        with_padding if count_include_pad else average, x, *_sliding(x, **settings)
    )


def adaptive(reduce):
    def pool(x, output_size):
        axes = [
            [range(math.floor(i * size / n), math.ceil((i + 1) * size / n)) for i in range(n)]
            for size, n in zip(x.shape[-2:], _pair(output_size), strict=True)
        ]
        return _over_windows(reduce, x, *axes)

    return pool
