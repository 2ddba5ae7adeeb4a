"""A multi-layer perceptron."""

import math
from itertools import pairwise

from zoo.engine import Tensor, nn
from zoo.models.sizes import Widths


class MLP(nn.Module):
    """Fully connected layers of the given `widths`, each followed by ReLU and dropout."""

    def __init__(
        self,
        channels: int = 1,
        image_size: tuple[int, int] = (28, 28),
        classes: int = 10,
        widths: Widths = (512, 256),
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        sizes = (channels * math.prod(image_size), *widths)
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Linear(sizes[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x))
        return logits
