"""GoogLeNet (Szegedy et al., 2015), with torchvision's parameter names.

As in torchvision, it has batch-norm, and 3x3 convolutions where the paper has 5x5.
"""

from zoo.engine import nn
from zoo.models.blocks import Branches, Classifier, GlobalAverage, inception_conv, named
from zoo.models.initialise import initialise_convolutions


def _inception(inputs: int, *widths: int) -> Branches:
    """`widths` are the columns of the paper's table 1."""
    single, first_reduced, first, second_reduced, second, pooled = widths
    return Branches(
        branch1=inception_conv(inputs, single, 1),
        branch2=nn.Sequential(
            inception_conv(inputs, first_reduced, 1), inception_conv(first_reduced, first, 3)
        ),
        branch3=nn.Sequential(
            inception_conv(inputs, second_reduced, 1), inception_conv(second_reduced, second, 3)
        ),
        branch4=nn.Sequential(nn.MaxPool2d(3, 1, 1), inception_conv(inputs, pooled, 1)),
    )


def _auxiliary(inputs: int, classes: int) -> nn.Sequential:
    return named(
        avgpool=nn.AdaptiveAvgPool2d(4),
        conv=inception_conv(inputs, 128, 1),
        flatten=nn.Flatten(),
        fc1=nn.Linear(128 * 4 * 4, 1024),
        relu=nn.ReLU(),
        dropout=nn.Dropout(0.7),
        fc2=nn.Linear(1024, classes),
    )


class GoogLeNet(Classifier):
    auxiliary_names = ("aux1", "aux2")
    auxiliary_weight = 0.3

    def __init__(
        self, channels: int = 3, classes: int = 1000, auxiliary: bool = True, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.conv1 = inception_conv(channels, 64, 7, 2)
        self.maxpool1 = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.conv2 = inception_conv(64, 64, 1)
        self.conv3 = inception_conv(64, 192, 3)
        self.maxpool2 = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.inception3a = _inception(192, 64, 96, 128, 16, 32, 32)
        self.inception3b = _inception(256, 128, 128, 192, 32, 96, 64)
        self.maxpool3 = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.inception4a = _inception(480, 192, 96, 208, 16, 48, 64)
        self.aux1 = _auxiliary(512, classes) if auxiliary else None
        self.inception4b = _inception(512, 160, 112, 224, 24, 64, 64)
        self.inception4c = _inception(512, 128, 128, 256, 24, 64, 64)
        self.inception4d = _inception(512, 112, 144, 288, 32, 64, 64)
        self.aux2 = _auxiliary(528, classes) if auxiliary else None
        self.inception4e = _inception(528, 256, 160, 320, 32, 128, 128)
        self.maxpool4 = nn.MaxPool2d(2, 2, ceil_mode=True)
        self.inception5a = _inception(832, 256, 160, 320, 32, 128, 128)
        self.inception5b = _inception(832, 384, 192, 384, 48, 128, 128)
        self.avgpool = GlobalAverage()
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(1024, classes)
        initialise_convolutions(self)
