"""ShuffleNetV2 (Ma et al., 2018), with torchvision's parameter names."""

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.blocks import Classifier, GlobalAverage, choose, conv_norm

# The channels of the three stages, and of the last convolution.
CHANNELS = {
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (244, 488, 976, 2048),
}
BLOCKS = (4, 8, 4)


def _separable(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    depthwise = conv_norm(inputs, inputs, 3, stride, groups=inputs)
    return [*depthwise, *conv_norm(inputs, outputs, 1), nn.ReLU()]


class ShuffleBlock(nn.Module):
    """Passes half the channels on unchanged or, with stride 2, gives all to both branches."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        half = outputs // 2
        self.branch1 = nn.Sequential(*_separable(inputs, half, stride)) if stride > 1 else None
        self.branch2 = nn.Sequential(
            *conv_norm(inputs if stride > 1 else half, half, 1),
            nn.ReLU(),
            *_separable(half, half, stride),
        )

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1) if self.branch1 is None else (self.branch1(x), x)
        # Joining two halves and shuffling them is interleaving: one channels-last copy.
        pixels = [half.permute(0, 2, 3, 1) for half in (left, self.branch2(right))]
        return engine.stack(pixels, 4).flatten(3).permute(0, 3, 1, 2)


class ShuffleNetV2(Classifier):
    def __init__(self, channels: int = 3, classes: int = 1000, width: float = 1.0) -> None:
        super().__init__()
        *stages, features = choose("width", width, CHANNELS)
        inputs = 24
        self.conv1 = nn.Sequential(*conv_norm(channels, inputs, 3, 2), nn.ReLU())
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for number, (outputs, count) in enumerate(zip(stages, BLOCKS, strict=True), 2):
            first = ShuffleBlock(inputs, outputs, 2)
            rest = [ShuffleBlock(outputs, outputs, 1) for _ in range(count - 1)]
            self.add_module(f"stage{number}", nn.Sequential(first, *rest))
            inputs = outputs
        self.conv5 = nn.Sequential(*conv_norm(inputs, features, 1), nn.ReLU())
        self.avgpool = GlobalAverage()
        self.fc = nn.Linear(features, classes)
