"""SqueezeNet 1.0 and 1.1 (Iandola et al., 2016), with torchvision's parameter names."""

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.engine.nn.functional import relu
from zoo.models.blocks import Classifier, GlobalAverage, choose
from zoo.models.initialise import initialise_convolutions, initialise_small

SQUEEZED = (16, 16, 32, 32, 48, 48, 64, 64)
# The first convolution's channels and kernel, and the fire modules that a max-pool comes before.
VERSIONS = {1.0: (96, 7, (0, 3, 7)), 1.1: (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeezed, 1)
        self.expand1x1 = nn.Conv2d(squeezed, 4 * squeezed, 1)
        self.expand3x3 = nn.Conv2d(squeezed, 4 * squeezed, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        x = relu(self.squeeze(x))
        return engine.cat([relu(self.expand1x1(x)), relu(self.expand3x3(x))], 1)


class SqueezeNet(Classifier):
    def __init__(
        self, channels: int = 3, classes: int = 1000, version: float = 1.1, dropout: float = 0.5
    ) -> None:
        super().__init__()
        inputs, kernel, pooled = choose("version", version, VERSIONS)
        layers: list[nn.Module] = [nn.Conv2d(channels, inputs, kernel, 2), nn.ReLU()]
        for index, squeezed in enumerate(SQUEEZED):
            if index in pooled:
                layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            layers.append(Fire(inputs, squeezed))
            inputs = 8 * squeezed
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Conv2d(inputs, classes, 1), nn.ReLU(), GlobalAverage()
        )
        initialise_convolutions(self.features, "fan_in")
        initialise_small(self.classifier[1])
