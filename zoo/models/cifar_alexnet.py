"""Krizhevsky's three-convolution CIFAR-10 network, which Caffe ships as `cifar10_full`."""

import math

from zoo.engine import Tensor, nn

# Caffe's 5e-5 is meant for pixels of 0 to 255. Ours are normalised, and so 64 times smaller.
LRN_ALPHA = 5e-5 * 64**2


class CifarAlexNet(nn.Module):
    """Three 5x5 convolutions with overlapping pools, and response normalisation across channels."""

    def __init__(
        self, channels: int = 3, image_size: tuple[int, int] = (32, 32), classes: int = 10
    ) -> None:
        super().__init__()
        if min(image_size) < 8:
            raise ValueError(f"the images must be at least 8x8, not {image_size}")
        self.features = nn.Sequential(
            nn.Conv2d(channels, 32, 5, padding=2),
            nn.MaxPool2d(3, stride=2, ceil_mode=True),
            nn.ReLU(),
            nn.LocalResponseNorm(3, alpha=LRN_ALPHA),
            nn.Conv2d(32, 32, 5, padding=2),
            nn.ReLU(),
            nn.AvgPool2d(3, stride=2, ceil_mode=True),
            nn.LocalResponseNorm(3, alpha=LRN_ALPHA),
            nn.Conv2d(32, 64, 5, padding=2),
            nn.ReLU(),
            nn.AvgPool2d(3, stride=2, ceil_mode=True),
        )
        self.classifier = nn.Linear(64 * math.prod(side // 8 for side in image_size), classes)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x).flatten(1))
        return logits
