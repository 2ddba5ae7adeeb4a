"""Pooling of images too large for one task, so that windows straddle bands and channel blocks."""

import numpy as np
import pytest
from ops.arrays import leaf, relative_error, with_gradients

from zoo import engine


def pooled(x, incoming, kind, kernel, stride, dilation):
    """The result and the gradient, from one slice of the image for each place in the window."""
    height, width = incoming.shape[2:]
    places = [
        np.s_[
            ...,
            i : i + stride * (height - 1) + 1 : stride,
            j : j + stride * (width - 1) + 1 : stride,
        ]
        for i in range(0, kernel * dilation, dilation)
        for j in range(0, kernel * dilation, dilation)
    ]
    windows = np.stack([x[place] for place in places])
    winners = windows.argmax(0)
    gradient = np.zeros_like(x)
    for number, place in enumerate(places):
        gradient[place] += incoming * (winners == number if kind == "max" else 1 / len(places))
    return windows.max(0) if kind == "max" else windows.mean(0), gradient


@pytest.mark.parametrize("shape", [(2, 43, 61, 53), (1, 1031, 9, 47)])
@pytest.mark.parametrize(
    ("kind", "kernel", "stride", "dilation"),
    [("max", 3, 2, 1), ("max", 2, 7, 1), ("max", 3, 1, 3), ("avg", 3, 2, 1), ("avg", 5, 4, 1)],
)
def test_large_images(shape, kind, kernel, stride, dilation, mode):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32).astype(float)
    sizes = [(size - dilation * (kernel - 1) - 1) // stride + 1 for size in shape[2:]]
    incoming = rng.standard_normal((*shape[:2], *sizes))

    def pool(images):
        if kind == "max":
            return engine.max_pool2d(images, kernel, stride, dilation=dilation)
        return engine.avg_pool2d(images, kernel, stride)

    found = mode(with_gradients(pool))(leaf(incoming).detach(), leaf(x, layout="channels_last"))
    for actual, expected in zip(
        found, pooled(x, incoming, kind, kernel, stride, dilation), strict=True
    ):
        assert relative_error(actual, expected) < 1e-6
