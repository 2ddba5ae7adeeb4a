"""What the tasks share that model images and ignore their labels."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from zoo.datasets import Augmentation, ImageDataset
from zoo.errors import ZooError
from zoo.recipes import Recipe
from zoo.training.tasks.images import ImageTask
from zoo.weights import Header, Inputs


class GenerativeTask(ImageTask):
    """Pixels run from 0 to 1. `loss_meaning` tells the user what the task reports as its loss."""

    normalise = False
    loss_meaning: ClassVar[str]

    @classmethod
    def describe(cls, recipe: Recipe, data: ImageDataset, initial: Header | None) -> Inputs:
        inputs = super().describe(recipe, data, initial)
        if inputs.preprocessing and inputs.preprocessing.resize == "none":
            raise ZooError(
                f"{data.name} holds numbers of any range, and the task {recipe.task.name} needs "
                "pixels. Give --data images, or arrays of bytes."
            )
        return inputs

    @classmethod
    def settle(cls, recipe: Recipe, data: ImageDataset) -> dict[str, Any]:
        """No augmentation unless the recipe asks: the model would learn the altered images."""
        given = recipe.augmentation.model_dump(exclude_none=True)
        return {"augmentation": asdict(Augmentation()) | given}

    def describe_data(self) -> list[str]:
        return [*super().describe_data(), f"The loss is {self.loss_meaning}"]

    def report(self, picture: Path | None) -> dict[str, Any]:
        return self.validate(None) | {"samples": len(self.data.test)}

    def report_lines(self, report: Mapping[str, Any]) -> list[tuple[str, str]]:
        return [("Loss", f"{report['loss']:.4f}: {self.loss_meaning}")]
