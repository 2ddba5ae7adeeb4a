"""Residual networks (He, Zhang, Ren and Sun, 2016), with torchvision's parameter names.

The bottleneck also gives ResNeXt (Xie et al., 2017) and the wide form (Zagoruyko and Komodakis,
2016). The pre-activation form (He et al., "Identity Mappings", 2016) has timm's names.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from zoo.engine import Tensor, nn
from zoo.engine.nn.functional import pad, relu
from zoo.models.blocks import Classifier, GlobalAverage, choose, conv, conv_norm, named
from zoo.models.initialise import initialise_convolutions

# Blocks in each stage of the ImageNet networks. From depth 50 they are bottlenecks.
BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
MAX_DEPTH = 1202  # the deepest in the paper

# Each takes the channels in, the channels out and the stride.
Block = Callable[[int, int, int], nn.Module]
Shortcut = Callable[[int, int, int], nn.Module]


def projection(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(*conv_norm(inputs, outputs, 1, stride))


class PaddedShortcut(nn.Module):
    """The paper's option A, which has no parameters: skip pixels, and add channels of zeros."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.margin = (outputs - inputs) // 2

    def forward(self, x: Tensor) -> Tensor:
        return pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, self.margin, self.margin))


class BasicBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut, which is the identity unless the shape changes."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, shortcut: Shortcut = projection
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_norm(outputs, outputs, 3)
        reshapes = stride != 1 or inputs != outputs
        self.downsample = shortcut(inputs, outputs, stride) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        x = relu(self.bn1(self.conv1(x)))
        return relu(self.bn2(self.conv2(x)) + shortcut)


class Bottleneck(nn.Module):
    """1x1, 3x3 and 1x1 convolutions. The 3x3 has the stride, as in "ResNet v1.5"."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, groups: int, width_per_group: int
    ) -> None:
        super().__init__()
        width = groups * width_per_group * outputs // 256
        self.conv1, self.bn1 = conv_norm(inputs, width, 1)
        self.conv2, self.bn2 = conv_norm(width, width, 3, stride, groups)
        self.conv3, self.bn3 = conv_norm(width, outputs, 1)
        reshapes = stride != 1 or inputs != outputs
        self.downsample = projection(inputs, outputs, stride) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        x = relu(self.bn1(self.conv1(x)))
        x = relu(self.bn2(self.conv2(x)))
        return relu(self.bn3(self.conv3(x)) + shortcut)


class PreActBlock(nn.Module):
    """Batch-norm and ReLU come before each convolution, so nothing lies across the shortcuts."""

    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        reshapes = stride != 1 or inputs != outputs
        self.downsample = named(conv=conv(inputs, outputs, 1, stride)) if reshapes else None
        width = outputs // 4 if bottleneck else outputs
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = conv(inputs, width, 1) if bottleneck else conv(inputs, width, 3, stride)
        self.norm2 = nn.BatchNorm2d(width)
        self.conv2 = conv(width, width, 3, stride if bottleneck else 1)
        self.bottleneck = bottleneck
        if bottleneck:
            self.norm3 = nn.BatchNorm2d(width)
            self.conv3 = conv(width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        activated = relu(self.norm1(x))
        shortcut = x if self.downsample is None else self.downsample(activated)
        x = self.conv2(relu(self.norm2(self.conv1(activated))))
        if self.bottleneck:
            x = self.conv3(relu(self.norm3(x)))
        total: Tensor = x + shortcut
        return total


def _stages(
    block: Block, counts: Sequence[int], inputs: int, outputs: int
) -> dict[str, nn.Sequential]:
    """Each stage after the first halves the map and doubles the channels."""
    stages = {}
    for stage, count in enumerate(counts):
        first = block(inputs, outputs, 2 if stage else 1)
        rest = [block(outputs, outputs, 1) for _ in range(count - 1)]
        stages[f"layer{stage + 1}"] = nn.Sequential(first, *rest)
        inputs, outputs = outputs, 2 * outputs
    return stages


class ResNet(Classifier):
    """`groups=32, width_per_group=4` is ResNeXt 32x4d; `width_per_group=128` is the wide form."""

    def __init__(
        self,
        channels: int = 3,
        classes: int = 1000,
        depth: int = 50,
        groups: int = 1,
        width_per_group: int = 64,
    ) -> None:
        super().__init__()
        counts = choose("depth", depth, BLOCKS)
        block: Block = partial(Bottleneck, groups=groups, width_per_group=width_per_group)
        width = 256
        if depth < 50:
            if (groups, width_per_group) != (1, 64):
                raise ValueError("groups and width_per_group need a depth of 50, 101 or 152")
            block, width = BasicBlock, 64
        if min(groups, width_per_group) < 1 or groups * width_per_group > 1024:
            raise ValueError("groups and width_per_group must be positive, with a product to 1024")
        self.conv1, self.bn1 = conv_norm(channels, 64, 7, 2)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.add(**_stages(block, counts, 64, width))
        self.avgpool = GlobalAverage()
        self.fc = nn.Linear(8 * width, classes)
        initialise_convolutions(self)


class PreActResNet(Classifier):
    def __init__(self, channels: int = 3, classes: int = 1000, depth: int = 50) -> None:
        super().__init__()
        counts = choose("depth", depth, BLOCKS)
        width = 64 if depth < 50 else 256
        stages = _stages(partial(PreActBlock, bottleneck=depth >= 50), counts, 64, width)
        self.stem = named(conv=conv(channels, 64, 7, 2), pool=nn.MaxPool2d(3, 2, 1))
        self.stages = nn.Sequential(*(named(blocks=blocks) for blocks in stages.values()))
        self.norm = nn.BatchNorm2d(8 * width)
        self.relu = nn.ReLU()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.head = named(fc=nn.Conv2d(8 * width, classes, 1), flatten=nn.Flatten())
        initialise_convolutions(self.stem)
        initialise_convolutions(self.stages)


class CifarResNet(Classifier):
    """A ResNet for small images: a 3x3 stem and no max-pool.

    Depths 20, 32, 56 and every other 6n + 2 have three stages of 16, 32 and 64 channels.
    Depths 18 and 34 have the ImageNet networks' four stages of 64 to 512 channels.
    """

    def __init__(
        self,
        channels: int = 3,
        classes: int = 10,
        depth: int = 20,
        shortcut: Literal["projection", "pad"] = "projection",
    ) -> None:
        super().__init__()
        width, counts = _cifar_stages(depth)
        shortcuts: dict[str, Shortcut] = {"projection": projection, "pad": PaddedShortcut}
        block = partial(BasicBlock, shortcut=choose("shortcut", shortcut, shortcuts))
        self.conv1, self.bn1 = conv_norm(channels, width, 3)
        self.relu = nn.ReLU()
        self.add(**_stages(block, counts, width, width))
        self.avgpool = GlobalAverage()
        self.fc = nn.Linear(width * 2 ** (len(counts) - 1), classes)
        initialise_convolutions(self)


def _cifar_stages(depth: int) -> tuple[int, tuple[int, ...]]:
    """The first stage's width, and the number of blocks in each stage."""
    if depth in (18, 34):
        return 64, BLOCKS[depth]
    if not 8 <= depth <= MAX_DEPTH or depth % 6 != 2:
        raise ValueError(
            f"depth must be 6n + 2 (8, 14, 20, 32, 56, ... {MAX_DEPTH}), 18 or 34, not {depth}"
        )
    return 16, (depth // 6,) * 3
