"""Starting weights that the families share."""

from zoo.engine import nn


def initialise_convolutions(model: nn.Module) -> None:
    """He's normal initialisation, scaled by fan-out as torchvision's is."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
