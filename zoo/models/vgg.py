"""VGG (Simonyan and Zisserman, 2015), with torchvision's parameter names."""

from zoo.engine import nn
from zoo.models.blocks import Classifier, GlobalAverage, choose
from zoo.models.initialise import initialise_convolutions, initialise_small

WIDTHS = (64, 128, 256, 512, 512)
CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def _features(
    channels: int, depth: int, *, batch_norm: bool, bias: bool, halvings: int = len(WIDTHS)
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for stage, count in enumerate(choose("depth", depth, CONVOLUTIONS)):
        width = WIDTHS[stage]
        for _ in range(count):
            layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=bias))
            layers += [nn.BatchNorm2d(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
            channels = width
        # The identity keeps the layers' numbers, and so their names, the same at every size.
        layers.append(nn.MaxPool2d(2) if stage < halvings else nn.Identity())
    return nn.Sequential(*layers)


class VGG(Classifier):
    """`hidden` is the width of the linear layers, which hold most of the parameters."""

    def __init__(
        self,
        channels: int = 3,
        classes: int = 1000,
        depth: int = 16,
        batch_norm: bool = False,
        dropout: float = 0.5,
        hidden: int = 4096,
    ) -> None:
        super().__init__()
        self.features = _features(channels, depth, batch_norm=batch_norm, bias=True)
        self.avgpool = nn.AdaptiveAvgPool2d(7)
        self.flatten = nn.Flatten()
        self.classifier = nn.Sequential(
            nn.Linear(WIDTHS[-1] * 7 * 7, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, classes),
        )
        initialise_convolutions(self)
        initialise_small(*(layer for layer in self.classifier if isinstance(layer, nn.Linear)))


class CifarVGG(Classifier):
    """VGG's convolutions with batch-norm, then one linear layer.

    Each of the five stages halves the map. Images under 32 pixels skip the last halvings, and
    what is left of larger ones is averaged.
    """

    def __init__(
        self,
        channels: int = 3,
        image_size: tuple[int, int] = (32, 32),
        classes: int = 10,
        depth: int = 16,
    ) -> None:
        super().__init__()
        halvings = min(image_size).bit_length() - 1
        self.features = _features(channels, depth, batch_norm=True, bias=False, halvings=halvings)
        self.avgpool = GlobalAverage()
        self.classifier = nn.Linear(WIDTHS[-1], classes)
        initialise_convolutions(self)
