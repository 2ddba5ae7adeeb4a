"""Residual networks (He, Zhang, Ren and Sun, 2016), with torchvision's parameter names."""

from zoo.engine import Tensor, nn
from zoo.models.initialise import initialise_convolutions

# Blocks in each stage of the paper's ImageNet networks that have no bottleneck.
FOUR_STAGE_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}
MAX_DEPTH = 1202  # the deepest in the paper


class BasicBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut, which is a 1x1 projection if the shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = (
            nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride=stride, bias=False), nn.BatchNorm2d(outputs)
            )
            if stride != 1 or inputs != outputs
            else None
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        x = nn.functional.relu(self.bn1(self.conv1(x)))
        return nn.functional.relu(self.bn2(self.conv2(x)) + shortcut)


class CifarResNet(nn.Module):
    """A ResNet for small images: a 3x3 stem and no max-pool.

    Depths 20, 32, 56 and every other 6n + 2 have three stages of 16, 32 and 64 channels.
    Depths 18 and 34 have the ImageNet networks' four stages of 64 to 512 channels.
    """

    def __init__(self, channels: int = 3, classes: int = 10, depth: int = 20) -> None:
        super().__init__()
        width, blocks = _stages(depth)
        self.conv1 = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.stage_names = [f"layer{stage + 1}" for stage in range(len(blocks))]
        inputs = width
        for stage, (name, count) in enumerate(zip(self.stage_names, blocks, strict=True)):
            outputs = width * 2**stage
            first = BasicBlock(inputs, outputs, stride=2 if stage else 1)
            rest = [BasicBlock(outputs, outputs, stride=1) for _ in range(count - 1)]
            setattr(self, name, nn.Sequential(first, *rest))
            inputs = outputs
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(inputs, classes)
        initialise_convolutions(self)

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.relu(self.bn1(self.conv1(x)))
        for name in self.stage_names:
            x = getattr(self, name)(x)
        logits: Tensor = self.fc(self.avgpool(x).flatten(1))
        return logits


def _stages(depth: int) -> tuple[int, tuple[int, ...]]:
    """The first stage's width, and the number of blocks in each stage."""
    if depth in FOUR_STAGE_BLOCKS:
        return 64, FOUR_STAGE_BLOCKS[depth]
    if not 8 <= depth <= MAX_DEPTH or depth % 6 != 2:
        raise ValueError(
            f"depth must be 6n + 2 (8, 14, 20, 32, 56, ... {MAX_DEPTH}), 18 or 34, not {depth}"
        )
    return 16, (depth // 6,) * 3
