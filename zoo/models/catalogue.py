"""The built-in models, under the names that recipes and weights files give them."""

from zoo.engine import nn
from zoo.models.resnet import CifarResNet
from zoo.models.vgg import CifarVGG

MODELS: dict[str, type[nn.Module]] = {"cifar-resnet": CifarResNet, "cifar-vgg": CifarVGG}
