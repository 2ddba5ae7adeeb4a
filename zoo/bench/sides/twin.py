"""zoo's models as PyTorch modules, built from the same source files."""

import sys
from typing import Any

import torch

import zoo


def substitute_torch() -> None:
    """Make PyTorch this process's `zoo.engine`, so that `zoo.models` builds PyTorch modules.

    The engine has PyTorch's API, so each model is written once and the sides cannot drift apart.
    """
    if sys.modules.get("zoo.engine", torch) is not torch:
        raise RuntimeError("substitute_torch: this process has already imported zoo.engine")
    sys.modules["zoo.engine"] = vars(zoo)["engine"] = torch
    sys.modules["zoo.engine.nn"] = torch.nn
    sys.modules["zoo.engine.nn.functional"] = torch.nn.functional


def as_written_for_torch(model: Any) -> Any:
    """Make the changes that an author would who wrote this model for PyTorch."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.RNNBase):
            layer.register_forward_pre_hook(_recurrent_arguments, with_kwargs=True)
    if type(model).__module__.startswith("zoo.models."):
        _activate_in_place(model)
    return model


def _activate_in_place(model: Any) -> None:
    """As torchvision's do. The built-in models read no value again once it has been activated."""
    from zoo.models import resnet, squeezenet
    from zoo.models.blocks import Classifier

    vars(resnet)["relu"] = vars(squeezenet)["relu"] = torch.relu_
    for module in model.modules():
        in_turn = isinstance(module, torch.nn.Sequential | Classifier)
        for layer in list(module.children())[1:] if in_turn else ():  # A first's input is shared.
            if isinstance(layer, torch.nn.ReLU | torch.nn.ReLU6 | torch.nn.LeakyReLU):
                layer.inplace = True


def _recurrent_arguments(_: Any, inputs: Any, named: dict[str, Any]) -> Any:
    """cuDNN needs a contiguous state. All texts are whole, which spares slow packed sequences."""

    def dense(state: Any) -> Any:
        return tuple(map(dense, state)) if isinstance(state, tuple) else state.contiguous()

    others = {name: value for name, value in named.items() if name != "lengths"}
    return (inputs[0], *map(dense, inputs[1:])), others
