"""What is measured. Imports no engine, so that a peer's process can use it too."""

from dataclasses import dataclass
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from zoo.errors import ZooError, did_you_mean

SGD_SETTINGS: dict[str, Any] = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}


@dataclass(frozen=True)
class Workload:
    """One training step of a built-in recipe's model. `image_shape` is (channels, height, width).

    The model's class is named here too, because reading a recipe would add to a worker's memory.
    """

    name: str
    recipe: str
    model: str
    depth: int
    image_shape: tuple[int, int, int] = (3, 32, 32)
    classes: int = 10
    batch_size: int = 128

    def build_model(self) -> Any:
        return resolve_name(self.model)(classes=self.classes, depth=self.depth)

    def overrides(self) -> list[tuple[str, Any]]:
        """What turns the recipe's step into this workload's."""
        optimizer = {"name": "sgd", "nesterov": False, **SGD_SETTINGS}
        return [
            ("model.depth", self.depth),
            ("batch_size", self.batch_size),
            ("label_smoothing", 0),
            *((f"optimizer.{key}", value) for key, value in optimizer.items()),
        ]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("resnet20", "resnet", "zoo.models.resnet:CifarResNet", depth=20),
        Workload("resnet18-cifar", "resnet", "zoo.models.resnet:CifarResNet", depth=18),
        Workload("vgg16-cifar", "vgg", "zoo.models.vgg:CifarVGG", depth=16),
    )
}


def find_workload(name: str) -> Workload:
    if name.lower() not in WORKLOADS:
        raise ZooError(f"There is no workload called '{name}'. {did_you_mean(name, WORKLOADS)}")
    return WORKLOADS[name.lower()]


def random_images(library: ModuleType, count: int, shape: tuple[int, int, int]) -> Any:
    """A channels-last batch, as the loader gives. `library` is `zoo.engine` or `torch`."""
    channels, height, width = shape
    return library.randn(count, height, width, channels).permute(0, 3, 1, 2)
