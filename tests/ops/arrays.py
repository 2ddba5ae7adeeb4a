"""Between NumPy's float64 and tensors of any type and layout."""

import ml_dtypes
import numpy as np

from zoo import engine

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
LAYOUTS = ("contiguous", "channels_last", "transposed", "strided", "broadcast")


def is_float(array):
    return array.dtype.kind == "f" or array.dtype == BFLOAT16


def widened(array):
    return array.astype(np.float64) if is_float(array) else array


def laid_out(array, layout):
    """A copy of the array in memory of another form. `broadcast` repeats the first row."""
    if array.ndim == 0 or layout == "contiguous":
        return array.copy()
    if layout == "broadcast":
        return np.broadcast_to(array[:1].copy(), array.shape)
    if layout == "transposed":
        return array.copy(order="F")
    if layout == "channels_last":
        axis = min(1, array.ndim - 1)
        return np.moveaxis(np.moveaxis(array, axis, -1).copy(), -1, axis)
    # The gaps would spoil the result of a kernel that read them.
    shape = [size + 1 for size in array.shape[:-1]] + [2 * array.shape[-1] + 1]
    memory = np.full(shape, np.nan if is_float(array) else 99).astype(array.dtype)
    inner = memory[(*[slice(1, None)] * (array.ndim - 1), slice(1, None, 2))]
    inner[...] = array
    return inner


def leaf(array, dtype=np.float32, layout="contiguous"):
    return engine.from_numpy(laid_out(array.astype(dtype), layout)).requires_grad_()


def relative_error(tensor, expected):
    """The largest error over the largest value."""
    assert tensor.shape == expected.shape
    return np.abs(widened(tensor.numpy()) - expected).max() / np.abs(expected).max()


def with_gradients(function):
    """From f(*inputs) to g(incoming gradient, *inputs), which also gives the inputs' gradients."""

    def both_passes(incoming, *inputs):
        result = function(*inputs)
        result.backward(incoming)
        return result.detach(), *(tensor.grad for tensor in inputs)

    return both_passes
