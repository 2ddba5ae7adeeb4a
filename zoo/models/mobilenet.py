"""MobileNetV2 (Sandler et al., 2018), with torchvision's parameter names."""

from zoo.engine import Tensor, nn
from zoo.models.blocks import Classifier, GlobalAverage, conv_norm
from zoo.models.initialise import initialise_convolutions, initialise_small

# The paper's table 2: expansion, channels, blocks, and the first block's stride.
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(*conv_norm(inputs, outputs, kernel, stride, groups), nn.ReLU6())


def _rounded(channels: float) -> int:
    """The nearest multiple of 8, or the next one if that would lose more than a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        self.conv = nn.Sequential(
            *([_unit(inputs, hidden, 1)] if expansion > 1 else []),
            _unit(hidden, hidden, 3, stride, groups=hidden),
            *conv_norm(hidden, outputs, 1),
        )
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return x + y if self.has_shortcut else y


class MobileNetV2(Classifier):
    """`width` multiplies the number of channels."""

    def __init__(
        self, channels: int = 3, classes: int = 1000, width: float = 1.0, dropout: float = 0.2
    ) -> None:
        super().__init__()
        if not 0 < width <= 8:
            raise ValueError(f"width must be above 0 and at most 8, not {width}")
        inputs = _rounded(32 * width)
        layers = [_unit(channels, inputs, 3, 2)]
        for expansion, stage_channels, count, first_stride in STAGES:
            outputs = _rounded(stage_channels * width)
            for stride in (first_stride, *[1] * (count - 1)):
                layers.append(InvertedResidual(inputs, outputs, stride, expansion))
                inputs = outputs
        features = _rounded(1280 * max(width, 1))
        self.features = nn.Sequential(*layers, _unit(inputs, features, 1))
        self.avgpool = GlobalAverage()
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(features, classes))
        initialise_convolutions(self)
        initialise_small(self.classifier[1])
