"""Inception v3 (Szegedy et al., 2016) with torchvision's parameter names, and v4 with timm's.

Both are made for images of 299 pixels, and take any from 75. In the blocks' names, 35, 17 and 8
are the sizes of their maps at 299 pixels.
"""

from zoo.engine import Tensor, nn
from zoo.models.blocks import Branches, Classifier, GlobalAverage, Step, inception_conv, named
from zoo.models.initialise import initialise_convolutions

WIDE, TALL = (1, 7), (7, 1)
# A 3x3 convolution without padding, the same with stride 2, and a 1x3 beside a 3x1.
VALID, HALVE, FORK = "valid", "halve", "fork"
Layer = tuple[int, int | tuple[int, int] | str]


def _steps(inputs: int, *layers: Layer) -> list[Step]:
    """One convolution after another, each given by its output channels and its kernel."""
    steps: list[Step] = []
    for outputs, kernel in layers:
        if kernel == FORK:
            wide = inception_conv(inputs, outputs, (1, 3))
            steps.append((wide, inception_conv(inputs, outputs, (3, 1))))
        elif isinstance(kernel, str):
            steps.append(inception_conv(inputs, outputs, 3, 2 if kernel == HALVE else 1, pad=False))
        else:
            steps.append(inception_conv(inputs, outputs, kernel))
        inputs = outputs
    return steps


def _chain(inputs: int, *layers: Layer) -> nn.Sequential:
    """The same as one module, for branches that do not fork."""
    return nn.Sequential(*(step for step in _steps(inputs, *layers) if isinstance(step, nn.Module)))


def _halve(inputs: int, outputs: int) -> nn.Sequential:
    return inception_conv(inputs, outputs, 3, 2, pad=False)


def _v3_pooled(inputs: int, outputs: int) -> nn.Sequential:
    layers = dict(inception_conv(inputs, outputs, 1).named_children())
    return named(pool=nn.AvgPool2d(3, 1, 1), **layers)


def _v3_block35(inputs: int, pooled: int) -> Branches:
    return Branches(
        branch1x1=inception_conv(inputs, 64, 1),
        branch5x5=_steps(inputs, (48, 1), (64, 5)),
        branch3x3dbl=_steps(inputs, (64, 1), (96, 3), (96, 3)),
        branch_pool=_v3_pooled(inputs, pooled),
    )


def _v3_block17(width: int) -> Branches:
    twice: list[Layer] = [(width, TALL), (width, WIDE), (width, TALL), (192, WIDE)]
    return Branches(
        branch1x1=inception_conv(768, 192, 1),
        branch7x7=_steps(768, (width, 1), (width, WIDE), (192, TALL)),
        branch7x7dbl=_steps(768, (width, 1), *twice),
        branch_pool=_v3_pooled(768, 192),
    )


def _v3_block8(inputs: int) -> Branches:
    return Branches(
        branch1x1=inception_conv(inputs, 320, 1),
        branch3x3=_steps(inputs, (384, 1), (384, FORK)),
        branch3x3dbl=_steps(inputs, (448, 1), (384, 3), (384, FORK)),
        branch_pool=_v3_pooled(inputs, 192),
    )


class _AuxiliaryPool(nn.Module):
    """Takes the 17x17 map to 5x5. Smaller maps become 5x5 too, for the convolution after it."""

    def forward(self, x: Tensor) -> Tensor:
        if min(x.shape[2:]) < 17:
            return nn.functional.adaptive_avg_pool2d(x, 5)
        return nn.functional.avg_pool2d(x, 5, 3)


def _v3_auxiliary(classes: int) -> nn.Sequential:
    return named(
        pool=_AuxiliaryPool(),
        conv0=inception_conv(768, 128, 1),
        conv1=inception_conv(128, 768, 5, pad=False),
        avgpool=GlobalAverage(),
        fc=nn.Linear(768, classes),
    )


class InceptionV3(Classifier):
    auxiliary_names = ("AuxLogits",)
    auxiliary_weight = 0.4

    def __init__(
        self, channels: int = 3, classes: int = 1000, auxiliary: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        stem = _chain(channels, (32, HALVE), (32, VALID), (64, 3))
        self.Conv2d_1a_3x3, self.Conv2d_2a_3x3, self.Conv2d_2b_3x3 = stem
        self.maxpool1 = nn.MaxPool2d(3, 2)
        self.Conv2d_3b_1x1, self.Conv2d_4a_3x3 = _chain(64, (80, 1), (192, VALID))
        self.maxpool2 = nn.MaxPool2d(3, 2)
        self.Mixed_5b = _v3_block35(192, 32)
        self.Mixed_5c = _v3_block35(256, 64)
        self.Mixed_5d = _v3_block35(288, 64)
        self.Mixed_6a = Branches(
            branch3x3=_halve(288, 384),
            branch3x3dbl=_steps(288, (64, 1), (96, 3), (96, HALVE)),
            branch_pool=nn.MaxPool2d(3, 2),
        )
        self.Mixed_6b = _v3_block17(128)
        self.Mixed_6c = _v3_block17(160)
        self.Mixed_6d = _v3_block17(160)
        self.Mixed_6e = _v3_block17(192)
        self.AuxLogits = _v3_auxiliary(classes) if auxiliary else None
        self.Mixed_7a = Branches(
            branch3x3=_steps(768, (192, 1), (320, HALVE)),
            branch7x7x3=_steps(768, (192, 1), (192, WIDE), (192, TALL), (192, HALVE)),
            branch_pool=nn.MaxPool2d(3, 2),
        )
        self.Mixed_7b = _v3_block8(1280)
        self.Mixed_7c = _v3_block8(2048)
        self.avgpool = GlobalAverage()
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(2048, classes)
        initialise_convolutions(self)


def _v4_pooled(inputs: int, outputs: int) -> nn.Sequential:
    pool = nn.AvgPool2d(3, 1, 1, count_include_pad=False)
    return nn.Sequential(pool, inception_conv(inputs, outputs, 1))


def _v4_block35() -> Branches:
    return Branches(
        branch0=inception_conv(384, 96, 1),
        branch1=_chain(384, (64, 1), (96, 3)),
        branch2=_chain(384, (64, 1), (96, 3), (96, 3)),
        branch3=_v4_pooled(384, 96),
    )


def _v4_block17() -> Branches:
    return Branches(
        branch0=inception_conv(1024, 384, 1),
        branch1=_chain(1024, (192, 1), (224, WIDE), (256, TALL)),
        branch2=_chain(1024, (192, 1), (192, TALL), (224, WIDE), (224, TALL), (256, WIDE)),
        branch3=_v4_pooled(1024, 128),
    )


def _v4_block8() -> Branches:
    return Branches(
        0,
        branch0=inception_conv(1536, 256, 1),
        branch1=_steps(1536, (384, 1), (256, FORK)),
        branch2=_steps(1536, (384, 1), (448, (3, 1)), (512, (1, 3)), (256, FORK)),
        branch3=_v4_pooled(1536, 256),
    )


class InceptionV4(Classifier):
    def __init__(self, channels: int = 3, classes: int = 1000, dropout: float = 0.2) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_chain(channels, (32, HALVE), (32, VALID), (64, 3)),
            Branches(maxpool=nn.MaxPool2d(3, 2), conv=_halve(64, 96)),
            Branches(
                branch0=_chain(160, (64, 1), (96, VALID)),
                branch1=_chain(160, (64, 1), (64, WIDE), (64, TALL), (96, VALID)),
            ),
            Branches(conv=_halve(192, 192), maxpool=nn.MaxPool2d(3, 2)),
            *(_v4_block35() for _ in range(4)),
            Branches(
                branch0=_halve(384, 384),
                branch1=_chain(384, (192, 1), (224, 3), (256, HALVE)),
                branch2=nn.MaxPool2d(3, 2),
            ),
            *(_v4_block17() for _ in range(7)),
            Branches(
                branch0=_chain(1024, (192, 1), (192, HALVE)),
                branch1=_chain(1024, (256, 1), (256, WIDE), (320, TALL), (320, HALVE)),
                branch2=nn.MaxPool2d(3, 2),
            ),
            *(_v4_block8() for _ in range(3)),
        )
        self.avgpool = GlobalAverage()
        self.dropout = nn.Dropout(dropout)
        self.last_linear = nn.Linear(1536, classes)
        initialise_convolutions(self)
