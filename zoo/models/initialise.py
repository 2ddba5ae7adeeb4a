"""Starting weights that the families share."""

from zoo.engine import nn


def initialise_convolutions(model: nn.Module, mode: str = "fan_out") -> None:
    """He's normal initialisation, by default scaled by fan-out as torchvision's is."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode=mode, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def initialise_small(*layers: nn.Module) -> None:
    """Weights of deviation 0.01 and no bias, so that all classes start about equally likely."""
    for layer in layers:
        nn.init.normal_(layer.weight, std=0.01)
        nn.init.zeros_(layer.bias)
