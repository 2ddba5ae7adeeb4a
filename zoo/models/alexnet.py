"""AlexNet, in the one-tower form of Krizhevsky (2014), with torchvision's parameter names."""

from zoo.engine import nn
from zoo.models.blocks import Classifier, named


class AlexNet(Classifier):
    """With `lrn`, local response normalisation follows the first two convolutions, as in 2012."""

    def __init__(
        self, channels: int = 3, classes: int = 1000, dropout: float = 0.5, lrn: bool = False
    ) -> None:
        super().__init__()

        def activation() -> nn.Module:
            # One module either way, so that the convolutions keep their numbers.
            return named(relu=nn.ReLU(), norm=nn.LocalResponseNorm(5)) if lrn else nn.ReLU()

        self.features = nn.Sequential(
            nn.Conv2d(channels, 64, 11, stride=4, padding=2),
            activation(),
            nn.MaxPool2d(3, 2),
            nn.Conv2d(64, 192, 5, padding=2),
            activation(),
            nn.MaxPool2d(3, 2),
            nn.Conv2d(192, 384, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(384, 256, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(256, 256, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(3, 2),
        )
        self.avgpool = nn.AdaptiveAvgPool2d(6)
        self.flatten = nn.Flatten()
        self.classifier = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(256 * 6 * 6, 4096),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(4096, 4096),
            nn.ReLU(),
            nn.Linear(4096, classes),
        )
