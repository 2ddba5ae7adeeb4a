"""A small convolutional network for digits."""

import math

from zoo.engine import Tensor, nn
from zoo.models.sizes import Width, Widths


class CNN(nn.Module):
    """Stages of convolution, max-pool, batch-norm and ReLU, then two linear layers.

    Pooling comes first, so that batch-norm and ReLU see a quarter of the values.
    """

    def __init__(
        self,
        channels: int = 1,
        image_size: tuple[int, int] = (28, 28),
        classes: int = 10,
        widths: Widths = (32, 64, 64),
        hidden: Width = 128,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width in widths:
            layers += [
                nn.Conv2d(channels, width, 3, padding=1, bias=False),
                nn.MaxPool2d(2, ceil_mode=True),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            ]
            channels = width
        pixels = math.prod(math.ceil(side / 2 ** len(widths)) for side in image_size)
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * pixels, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x))
        return logits
