"""What is measured. Imports no engine, so that a peer's process can use it too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SGD_SETTINGS: dict[str, Any] = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}


class Input(NamedTuple):
    """An argument of the forward pass. Its values run from `low` to below `high`."""

    shape: Sequence[int | None]  # None is the batch size.
    dtype: str = "float32"
    low: int = 0
    high: int = 1


@dataclass(frozen=True)
class Workload:
    """One training step of a model, or one forward pass. It goes to the workers as JSON.

    `model` is `module:Class`, `file.py:Class` or, if `imported`, a file that holds a graph. It is
    not a recipe, because reading one would add to a worker's memory. `shape` is one sample's.
    """

    name: str
    task: str
    model: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    shape: Sequence[int] = ()
    classes: int = 0
    inputs: Sequence[Input] = ()
    batch_size: int = 1
    inference: bool = False
    imported: bool = False
    code_home: str = ""  # Where a user's model file imports from.

    def build_model(self) -> Any:
        if self.imported:
            from zoo.inference import open_model
            from zoo.training.imported import build_classifier

            saved = open_model(self.model)
            return saved.build(None) if self.inference else build_classifier(saved)
        if self.code_home:
            from zoo.own_code import OwnCode

            file, _, name = self.model.rpartition(":")
            kind = OwnCode.read(Path(file), Path(self.code_home)).run("zoo_own_model")[name]
            return kind(**self.arguments)
        return resolve_name(self.model)(**self.arguments)

    def arrays(self, size: int) -> list[NDArray[Any]]:
        """Random arguments for a forward pass over `size` samples."""
        random, arrays = np.random.default_rng(0), []
        for sizes, dtype, low, high in self.inputs:
            shape = [size if length is None else length for length in sizes]
            arrays.append((low + (high - low) * random.random(shape, np.float32)).astype(dtype))
        return arrays

    def batches(self, library: ModuleType, device: str) -> Iterator[tuple[Any, ...]]:
        """Labels are new in each: a memorised batch has denormal gradients, which slow PyTorch.

        `library` is `zoo.engine` or `torch`.
        """
        inputs = self._tensors(library, device)
        while True:
            if self.inference or not self.classes:
                yield inputs
            elif self.task == "language":
                yield tuple(library.randint(self.classes, (2, *inputs[0].shape), device=device))
            else:
                yield *inputs, library.randint(self.classes, (self.batch_size,), device=device)

    def _tensors(self, library: ModuleType, device: str) -> tuple[Any, ...]:
        is_graph = self.imported and self.inference
        if len(self.shape) != 3 or is_graph or (self.task == "gan" and self.inference):
            return tuple(library.from_numpy(a).to(device) for a in self.arrays(self.batch_size))
        if self.task == "classify":
            return (random_images(library, self.batch_size, self.shape, device),)
        return (library.rand(self.batch_size, *self.shape, device=device),)


def random_images(library: ModuleType, count: int, shape: Sequence[int], device: str) -> Any:
    """A channels-last batch, as the loader gives."""
    channels, height, width = shape
    return library.randn(count, height, width, channels, device=device).permute(0, 3, 1, 2)
