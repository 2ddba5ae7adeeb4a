"""The network of the CIFAR-10 speed records (Keller Jordan's airbench)."""

import math
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.sizes import Widths

PATCH = 2
VARIANCE_FLOOR = 5e-4
# The record gives the last layer 12.6 times the rate of the biases. Scaling its output by the
# root of that, and its first weights by the inverse, has the same effect with one rate.
HEAD_GAIN = math.sqrt(12.6)


class CifarFast(nn.Module):
    """A frozen whitening convolution, then blocks of two convolutions that start as identities.

    In eval mode the logits are a mean over `test_views` of the image: 2 adds its mirror image,
    and 6 also moves both by a pixel along the diagonal, either way.
    """

    def __init__(
        self,
        channels: int = 3,
        image_size: tuple[int, int] = (32, 32),
        classes: int = 10,
        widths: Widths = (64, 256, 256),
        test_views: Literal[1, 2, 6] = 1,
    ) -> None:
        super().__init__()
        self.test_views = test_views
        inputs = 2 * channels * PATCH**2
        self.whiten = nn.Conv2d(channels, inputs, PATCH)
        self.whiten.weight.requires_grad_(False)
        side = min(image_size) - PATCH + 1
        layers: list[nn.Module] = [nn.GELU()]
        for width in widths:
            pool = nn.MaxPool2d(2) if side > 1 else nn.Identity()
            layers += [_convolution(inputs, width), pool, _batch_norm(width), nn.GELU()]
            layers += [_convolution(width, width), _batch_norm(width), nn.GELU()]
            inputs, side = width, side // 2
        self.features = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten())
        self.head = nn.Linear(inputs, classes, bias=False)
        bound = math.sqrt(3) / HEAD_GAIN
        nn.init.uniform_(self.head.weight, -bound, bound)

    def initialise_from(self, images: Tensor) -> None:
        """Make the stem whiten these images' patches. Each filter comes with its negative."""
        windows = sliding_window_view(images.cpu().numpy(), (PATCH, PATCH), axis=(2, 3))
        shape = self.whiten.weight.shape
        covariance = np.zeros((math.prod(shape[1:]),) * 2)
        for image in windows:
            patches = image.transpose(1, 2, 0, 3, 4).reshape(-1, len(covariance))
            covariance += patches.T @ patches / len(patches)
        variances, directions = np.linalg.eigh(covariance / len(windows))
        filters = (directions / np.sqrt(variances + VARIANCE_FLOOR)).T.astype(np.float32)
        weight = engine.from_numpy(np.concatenate([filters, -filters]).reshape(shape))
        self.whiten.weight.copy_(weight.to(self.whiten.weight.device))

    def forward(self, x: Tensor) -> Tensor:
        if self.training or self.test_views == 1:
            return self._logits(x)
        logits = self._mirrored_logits(x)
        if self.test_views == 2:
            return logits
        rows, columns = x.shape[2:]
        padded = nn.functional.pad(x, (1, 1, 1, 1), mode="reflect")
        down, up = padded[:, :, :rows, :columns], padded[:, :, 2:, 2:]
        return logits / 2 + (self._mirrored_logits(down) + self._mirrored_logits(up)) / 4

    def _mirrored_logits(self, x: Tensor) -> Tensor:
        return (self._logits(x) + self._logits(x.flip(3))) / 2

    def _logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(self.whiten(x)))
        return logits * (HEAD_GAIN / self.head.in_features)


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """Its first filters pass their channels through; any others are random."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(layer.weight.detach()[:inputs])
    return layer


def _batch_norm(channels: int) -> nn.BatchNorm2d:
    # The weights move fast in so short a run, and the running statistics must keep up.
    layer = nn.BatchNorm2d(channels, eps=1e-12, momentum=0.4)
    assert layer.weight is not None
    layer.weight.requires_grad_(False)
    return layer
