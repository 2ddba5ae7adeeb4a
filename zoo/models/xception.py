"""Xception (Chollet, 2017), with timm's parameter names."""

from itertools import pairwise

from zoo.engine import Tensor, nn
from zoo.models.blocks import Classifier, GlobalAverage, conv, conv_norm, named
from zoo.models.initialise import initialise_convolutions


def _separable(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    depthwise = conv(inputs, inputs, 3, groups=inputs)
    return named(conv1=depthwise, pointwise=conv(inputs, outputs, 1)), nn.BatchNorm2d(outputs)


class Block(nn.Module):
    """Separable convolutions from each of `widths` to the next. More channels halve the map."""

    def __init__(self, *widths: int, first_relu: bool = True) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.ReLU(), *_separable(inputs, outputs)]
        self.halves = widths[0] != widths[-1]
        if self.halves:
            self.skip, self.skipbn = conv_norm(widths[0], widths[-1], 1, 2)
            layers.append(nn.MaxPool2d(3, 2, 1))
        self.rep = nn.Sequential(*layers[0 if first_relu else 1 :])

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.rep(x)
        return y + (self.skipbn(self.skip(x)) if self.halves else x)


class Xception(Classifier):
    def __init__(self, channels: int = 3, classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, 32, 3, 2, bias=False), nn.BatchNorm2d(32)
        self.act1 = nn.ReLU()
        self.conv2, self.bn2 = nn.Conv2d(32, 64, 3, bias=False), nn.BatchNorm2d(64)
        self.act2 = nn.ReLU()
        self.block1 = Block(64, 128, 128, first_relu=False)
        self.block2 = Block(128, 256, 256)
        self.block3 = Block(256, 728, 728)
        self.add(**{f"block{number}": Block(728, 728, 728, 728) for number in range(4, 12)})
        self.block12 = Block(728, 728, 1024)
        self.conv3, self.bn3 = _separable(1024, 1536)
        self.act3 = nn.ReLU()
        self.conv4, self.bn4 = _separable(1536, 2048)
        self.act4 = nn.ReLU()
        self.avgpool = GlobalAverage()
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(2048, classes)
        initialise_convolutions(self)
