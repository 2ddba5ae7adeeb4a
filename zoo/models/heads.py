"""A classifier's head: its last layer, which turns features into a score for each class.

An imported graph has no such layer to find, so it brings its own `head_names`, `replace_head` and
`forward_features`. A user's model may define them too.
"""

from typing import Any

from zoo.engine import Tensor, nn
from zoo.errors import ZooError


def head_names(model: nn.Module) -> tuple[str, ...]:
    """The path of the head, then those of any auxiliary classifiers' heads."""
    if hasattr(model, "head_names"):
        return tuple(model.head_names)
    layers = [
        name for name, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    if not layers:
        raise ZooError(
            f"{type(model).__name__} has no Linear or Conv2d layer that could be its head. "
            "Use a classifier that ends in one."
        )
    auxiliary = getattr(model, "auxiliary_names", ())
    last = {name.partition(".")[0]: name for name in layers}
    main = [name for child, name in last.items() if child not in auxiliary]
    return main[-1], *(last[child] for child in auxiliary if child in last)


def replace_head(model: nn.Module, classes: int) -> None:
    """Give `model` new, untrained heads for this number of classes."""
    if hasattr(model, "replace_head"):
        model.replace_head(classes)
        return
    for path in head_names(model):
        old = model.get_submodule(path)
        has_bias = old.bias is not None
        new: nn.Module
        if isinstance(old, nn.Conv2d):
            window = (old.kernel_size, old.stride, old.padding, old.dilation)
            new = nn.Conv2d(old.in_channels, classes, *window, bias=has_bias)
        else:
            new = nn.Linear(old.in_features, classes, has_bias)
        parent, _, name = path.rpartition(".")
        model.get_submodule(parent).add_module(name, new.train(old.training))


def forward_with_features(model: nn.Module, *inputs: Tensor) -> tuple[Any, Tensor]:
    """The model's output, and what its head was given, as one row for each sample."""
    seen: list[Tensor] = []
    if hasattr(model, "forward_features"):
        output, seen = model(*inputs), [model.forward_features(*inputs)]
    else:
        head = model.get_submodule(head_names(model)[0])
        with head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            output = model(*inputs)
    features = seen[-1]
    return output, features.flatten(2).mean(2) if features.ndim > 2 else features
