"""VGG (Simonyan and Zisserman, 2015), with torchvision's parameter names."""

from zoo.engine import Tensor, nn
from zoo.models.initialise import initialise_convolutions

WIDTHS = (64, 128, 256, 512, 512)
CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class CifarVGG(nn.Module):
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
        if depth not in CONVOLUTIONS:
            raise ValueError(f"depth must be 11, 13, 16 or 19, not {depth}")
        halvings = min(image_size).bit_length() - 1
        layers: list[nn.Module] = []
        for stage, (width, count) in enumerate(zip(WIDTHS, CONVOLUTIONS[depth], strict=True)):
            for _ in range(count):
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
                channels = width
            # The identity keeps the layers' numbers, and so their names, the same at every size.
            layers.append(nn.MaxPool2d(2) if stage < halvings else nn.Identity())
        self.features = nn.Sequential(*layers)
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Linear(channels, classes)
        initialise_convolutions(self)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return logits
