"""The workloads that have names, and the lists of them that `zoo bench` runs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from zoo.recipes import builtin_recipes


class Named(NamedTuple):
    recipe: str
    batch_size: int
    overrides: Mapping[str, Any] = {}


_CHARACTERS = {"model.dropout": 0, "task.window": 100}
STANDARD = {
    "resnet20": Named("cifar10/resnet", 128, {"model.depth": 20}),
    "resnet18-cifar": Named("cifar10/resnet", 128, {"model.depth": 18}),
    "vgg16-cifar": Named("cifar10/vgg", 128, {"model.depth": 16}),
    "alexnet": Named("imagenet/alexnet", 64),
    "resnet50": Named("imagenet/resnet", 32, {"model.depth": 50}),
    "char-rnn": Named("char-rnn", 64, _CHARACTERS),
    "rbm": Named("rbm", 100, {"model.hidden": 500}),
}
NAMED = STANDARD | {"gru": Named("char-rnn", 64, _CHARACTERS | {"model.cell": "gru"})}


@dataclass(frozen=True)
class Case:
    """What the user asked to measure. None leaves a setting to the model."""

    name: str
    inference: bool | None = None
    batch_size: int | None = None
    image_size: tuple[int, int] | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    has_own_batch: bool = False

    @classmethod
    def typed(cls, word: str) -> "Case":
        """A name, or one with a batch size of its own, such as resnet50@256."""
        found = None if os.path.lexists(word) else re.fullmatch(r"(.+)@([1-9]\d{0,8})", word)
        return cls(found[1], batch_size=int(found[2]), has_own_batch=True) if found else cls(word)


def every_model() -> list[Case]:
    """Each built-in recipe's model, and the GRU, which has no recipe of its own."""
    names = [*(name for name in builtin_recipes() if name != "finetune"), "gru"]
    settings = [(False, 8), (True, 1), (True, 32)]
    return [Case(name, *setting) for setting in settings for name in names]


def breadth() -> list[Case]:
    """A model of each family in training, at sizes and widths that no kernel was tuned to."""
    large = ["densenet", "googlenet", "mobilenetv2", "shufflenetv2"]
    widths: dict[str, dict[str, Any]] = {
        "cnn": {"model.widths": [24, 100, 100]},
        "mlp": {"model.widths": [100, 24]},
        "gan": {"model.width": 24},
        "gru": {"model.hidden": 100},
    }
    models = [*map(Case, large), *(Case(name, overrides=own) for name, own in widths.items())]
    # Smaller images at 256 keep DenseNet's three sides within a laptop's memory.
    settings = [(8, (75, 113)), (50, (75, 113)), (256, (32, 32))]
    return [
        replace(model, inference=False, batch_size=batch_size, image_size=image_size)
        for batch_size, image_size in settings
        for model in models
    ]
