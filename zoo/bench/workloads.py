"""What is measured. Imports no engine, so that a peer's process can use it too."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Literal

from zoo.errors import ZooError, did_you_mean

SGD_SETTINGS: dict[str, Any] = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}


@dataclass(frozen=True)
class Workload:
    """One training step of a built-in recipe's model. `shape` is that of one sample.

    The model's class is named here too, because reading a recipe would add to a worker's memory.
    """

    name: str
    recipe: str
    model: str
    options: Mapping[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = (3, 32, 32)
    classes: int = 10
    batch_size: int = 128
    task: Literal["classify", "language", "rbm"] = "classify"

    def build_model(self) -> Any:
        facts = {"classes": self.classes} if self.task == "classify" else {}
        return resolve_name(f"zoo.models.{self.model}")(**facts, **self.options)

    def batches(self, library: ModuleType, size: int, device: str) -> Iterator[tuple[Any, ...]]:
        """Labels are new in each: a memorised batch has denormal gradients, which slow PyTorch."""
        if self.task == "language":
            while True:
                yield tuple(library.randint(self.classes, (2, size, *self.shape), device=device))
        if self.task == "rbm":
            pixels = library.rand(size, *self.shape, device=device)
            while True:
                yield (pixels,)
        images = random_images(library, size, self.shape, device)
        while True:
            yield images, library.randint(self.classes, (size,), device=device)

    def overrides(self) -> list[tuple[str, Any]]:
        """What turns the recipe's step into this workload's."""
        optimizer = {"name": "sgd", "nesterov": False, **SGD_SETTINGS}
        of_task: dict[str, dict[str, Any]] = {
            "classify": {"label_smoothing": 0},
            "language": {"task.window": self.shape[0], "clip_norm": None},
            "rbm": {"task.k": 1, "task.persistent": False},
        }
        return [
            *((f"model.{key}", value) for key, value in self.options.items()),
            ("batch_size", self.batch_size),
            *of_task[self.task].items(),
            *((f"optimizer.{key}", value) for key, value in optimizer.items()),
        ]


_IMAGENET = (3, 224, 224), 1000
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("resnet20", "resnet", "resnet:CifarResNet", {"depth": 20}),
        Workload("resnet18-cifar", "resnet", "resnet:CifarResNet", {"depth": 18}),
        Workload("vgg16-cifar", "cifar10/vgg", "vgg:CifarVGG", {"depth": 16}),
        Workload("alexnet", "imagenet/alexnet", "alexnet:AlexNet", {}, *_IMAGENET, 64),
        Workload("resnet50", "imagenet/resnet", "resnet:ResNet", {"depth": 50}, *_IMAGENET, 32),
        Workload(
            "char-rnn", "char-rnn", "char_rnn:CharRNN", {"dropout": 0}, (100,), 65, 64, "language"
        ),
        Workload("rbm", "rbm", "rbm:RBM", {"hidden": 500}, (1, 28, 28), 0, 100, "rbm"),
    )
}


def find_workload(name: str) -> Workload:
    if name.lower() not in WORKLOADS:
        known = [*WORKLOADS, "allreduce"]
        raise ZooError(f"There is no workload called '{name}'. {did_you_mean(name, known)}")
    return WORKLOADS[name.lower()]


def random_images(library: ModuleType, count: int, shape: tuple[int, ...], device: str) -> Any:
    """A channels-last batch, as the loader gives. `library` is `zoo.engine` or `torch`."""
    channels, height, width = shape
    return library.randn(count, height, width, channels, device=device).permute(0, 3, 1, 2)
