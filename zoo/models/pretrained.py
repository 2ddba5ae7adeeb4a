"""The published ImageNet weights that zoo knows by name, all from timm's repositories."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Pretrained:
    """`model` is a recipe's section, and `rename` turns the file's tensor names into the model's.

    The preprocessing is that of the repository's `config.json` at this revision.
    """

    repository: str
    revision: str
    model: dict[str, Any]
    size: int = 224
    crop_fraction: float = 0.875
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    rename: Callable[[str], str] = str


def _vgg_name(name: str) -> str:
    layers = {
        "pre_logits.fc1": "classifier.0",
        "pre_logits.fc2": "classifier.3",
        "head.fc": "classifier.6",
    }
    layer, _, tensor = name.rpartition(".")
    return f"{layers.get(layer, layer)}.{tensor}"


def _mobilenet_name(name: str) -> str:
    from zoo.models.mobilenet import STAGES

    layer, _, tensor = name.rpartition(".")
    if inner := re.fullmatch(r"blocks\.(\d)\.(\d)\.(\w+)", layer):
        stage, block = int(inner[1]), int(inner[2])
        starts = list(accumulate((count for _, _, count, _ in STAGES), initial=1))
        # The first stage's block has no expansion.
        parts = (
            {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1"}
            | {"conv_pwl": "2", "bn3": "3"}
            if stage
            else {"conv_dw": "0.0", "bn1": "0.1", "conv_pw": "1", "bn2": "2"}
        )
        return f"features.{starts[stage] + block}.conv.{parts[inner[3]]}.{tensor}"
    outer = {
        "conv_stem": "features.0.0",
        "bn1": "features.0.1",
        "conv_head": "features.18.0",
        "bn2": "features.18.1",
        "classifier": "classifier.1",
    }
    return f"{outer[layer]}.{tensor}"


PRETRAINED = {
    "resnet18": Pretrained(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        {"name": "resnet", "depth": 18},
        crop_fraction=0.95,
    ),
    "resnet50": Pretrained(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        {"name": "resnet", "depth": 50},
        crop_fraction=0.95,
    ),
    "vgg16": Pretrained(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        {"name": "vgg", "depth": 16},
        interpolation="bilinear",
        rename=_vgg_name,
    ),
    "densenet121": Pretrained(
        "timm/densenet121.tv_in1k",
        "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        {"name": "densenet", "depth": 121},
    ),
    "inception_v3": Pretrained(
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        {"name": "inception-v3", "auxiliary": False},
        size=299,
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
    "mobilenetv2": Pretrained(
        "timm/mobilenetv2_100.ra_in1k",
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        {"name": "mobilenetv2"},
        rename=_mobilenet_name,
    ),
}


def find(name: str) -> Pretrained | None:
    """The weights that a name or a repository stands for. `ResNet-50` is `resnet50`."""
    for known, entry in PRETRAINED.items():
        if _plain(name) in (_plain(known), _plain(entry.repository)):
            return entry
    return None


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
