"""A classifier's head: its last layer, which turns features into a score for each class.

An imported graph has no such layer to find, so it brings its own `head_names`, `replace_head` and
`forward_features`. A user's model may define them too.
"""

from collections import deque
from collections.abc import Callable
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
        model.get_submodule(parent).add_module(name, new.train(old.training).to(old.weight.device))


def with_features(model: nn.Module) -> Callable[..., tuple[Any, Tensor]]:
    """A forward pass that also gives the head's input, as one row for each sample.

    It leaves a hook on the head: one that came and went with each call would retire every plan.
    """
    latest: deque[Tensor] = deque(maxlen=1)
    if not hasattr(model, "forward_features"):
        head = model.get_submodule(head_names(model)[0])
        head.register_forward_pre_hook(lambda _, arguments: latest.append(arguments[0]))

    def forward(*inputs: Tensor) -> tuple[Any, Tensor]:
        output = model(*inputs)
        features = latest.pop() if latest else model.forward_features(*inputs)
        return output, features.flatten(2).mean(2) if features.ndim > 2 else features

    return forward
