"""DenseNet-BC (Huang et al., 2017), with torchvision's parameter names."""

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.blocks import Classifier, GlobalAverage, choose, conv, named
from zoo.models.initialise import initialise_convolutions

# The channels that each layer adds, and the layers in each block.
SHAPES = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
}


class DenseBlock(nn.Module):
    """Each layer reads the block's input and the outputs of all the layers before it."""

    def __init__(self, inputs: int, growth: int, count: int) -> None:
        super().__init__()
        for index in range(count):
            width = inputs + index * growth
            layer = named(
                norm1=nn.BatchNorm2d(width),
                relu1=nn.ReLU(),
                conv1=conv(width, 4 * growth, 1),
                norm2=nn.BatchNorm2d(4 * growth),
                relu2=nn.ReLU(),
                conv2=conv(4 * growth, growth, 3),
            )
            self.add_module(f"denselayer{index + 1}", layer)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = engine.cat([x, layer(x)], 1)
        return x


class DenseNet(Classifier):
    def __init__(self, channels: int = 3, classes: int = 1000, depth: int = 121) -> None:
        super().__init__()
        growth, counts = choose("depth", depth, SHAPES)
        width = 2 * growth
        layers: dict[str, nn.Module] = {
            "conv0": conv(channels, width, 7, 2),
            "norm0": nn.BatchNorm2d(width),
            "relu0": nn.ReLU(),
            "pool0": nn.MaxPool2d(3, 2, 1),
        }
        for number, count in enumerate(counts, 1):
            layers[f"denseblock{number}"] = DenseBlock(width, growth, count)
            width += count * growth
            if number < len(counts):
                layers[f"transition{number}"] = named(
                    norm=nn.BatchNorm2d(width),
                    relu=nn.ReLU(),
                    conv=conv(width, width // 2, 1),
                    pool=nn.AvgPool2d(2),
                )
                width //= 2
        self.features = named(**layers, norm5=nn.BatchNorm2d(width), relu5=nn.ReLU())
        self.avgpool = GlobalAverage()
        self.classifier = nn.Linear(width, classes)
        initialise_convolutions(self, "fan_in")
