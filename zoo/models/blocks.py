"""Pieces that the image families share."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from zoo import engine
from zoo.engine import Tensor, nn

Key = TypeVar("Key")
Value = TypeVar("Value")
# A step is one layer, or a pair of layers whose outputs are joined.
Step = nn.Module | tuple[nn.Module, nn.Module]


def choose(option: str, value: Key, table: Mapping[Key, Value]) -> Value:
    """The row of `table` that a model's option selects."""
    if value not in table:
        *others, last = map(str, table)
        raise ValueError(f"{option} must be {', '.join(others)} or {last}, not {value}")
    return table[value]


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    """A convolution to go with batch-norm: it has no bias, and only its stride shrinks the map."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return conv(inputs, outputs, kernel, stride, groups), nn.BatchNorm2d(outputs)


def inception_conv(
    inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int = 1, *, pad: bool = True
) -> nn.Sequential:
    """Convolution, batch-norm and ReLU, with the epsilon of Google's models."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (rows // 2, columns // 2) if pad else 0
    return named(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        bn=nn.BatchNorm2d(outputs, eps=1e-3),
        relu=nn.ReLU(),
    )


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class GlobalAverage(nn.Module):
    """Each channel's mean: (N, C, H, W) becomes (N, C)."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.adaptive_avg_pool2d(x, 1).flatten(1)


class Branches(nn.Module):
    """Gives one input to every branch, and joins their outputs' channels.

    A branch is a module, or a list of steps. The steps of a list called `b` become the children
    `b_1`, `b_2` and so on, counted from `first`; a pair is `b_2a` and `b_2b`.
    """

    def __init__(self, first: int = 1, /, **branches: nn.Module | Sequence[Step]) -> None:
        super().__init__()
        routes = []
        for name, branch in branches.items():
            if isinstance(branch, nn.Module):
                steps = [{name: branch}]
            else:
                steps = [_name_step(f"{name}_{n}", step) for n, step in enumerate(branch, first)]
            for step in steps:
                for child, layer in step.items():
                    self.add_module(child, layer)
            routes.append(tuple(map(tuple, steps)))
        self.routes = tuple(routes)

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for route in self.routes:
            ends = [x]
            for step in route:
                [source] = ends  # Only a branch's last step may be a pair.
                ends = [getattr(self, name)(source) for name in step]
            outputs += ends
        return engine.cat(outputs, 1)


def _name_step(name: str, step: Step) -> dict[str, nn.Module]:
    return {f"{name}a": step[0], f"{name}b": step[1]} if isinstance(step, tuple) else {name: step}


class Classifier(nn.Module):
    """Applies its children in the order that they were added.

    In training, an auxiliary classifier reads the map at its place in that order, and its scores
    follow the main ones in a tuple. Their loss counts `auxiliary_weight` times.
    """

    auxiliary_names: tuple[str, ...] = ()
    auxiliary_weight = 0.0

    def add(self, **layers: nn.Module) -> None:
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x: Tensor) -> Any:
        auxiliary = []
        for name, layer in self.named_children():
            if name not in self.auxiliary_names:
                x = layer(x)
            elif self.training:
                auxiliary.append(layer(x))
        return (x, *auxiliary) if auxiliary else x
