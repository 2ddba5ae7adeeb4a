"""Running tests that were written for the CPU on a GPU."""

import functools

import numpy as np

from zoo import engine
from zoo.engine.layout import extent

MAKERS = "arange empty eye full linspace ones rand randint randn randperm tensor zeros"


def uploaded(array, from_numpy=engine.from_numpy):
    """The array on the GPU with its strides, gaps and broadcasts, which `.cuda()` would drop."""
    view = from_numpy(array)._view
    memory = np.lib.stride_tricks.as_strided(
        array, (extent(view.shape, view.strides),), (array.itemsize,)
    )
    return engine.Tensor.of(view._replace(buffer=from_numpy(memory).cuda()._view.buffer))


def redirect(patch):
    """Make the test's new tensors on the GPU. The engine's own must find their way there."""
    for name in MAKERS.split():
        patch.setattr(engine, name, functools.partial(getattr(engine, name), device="cuda"))
    patch.setattr(engine, "from_numpy", uploaded)
    numpy = engine.Tensor.numpy
    patch.setattr(engine.Tensor, "numpy", lambda tensor: numpy(tensor.cpu()))
    patch.setattr(engine.Tensor, "__array__", lambda tensor, *_, **__: numpy(tensor.cpu()).copy())
