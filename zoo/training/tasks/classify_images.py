"""Classification of images."""

from dataclasses import replace

from zoo.datasets import ImageDataset
from zoo.recipes import Recipe
from zoo.training.mixing import Mixer
from zoo.training.phase import Phase
from zoo.training.tasks.classify import Classification
from zoo.training.tasks.images import ImageTask
from zoo.weights import Header, Inputs


class ImageClassification(ImageTask, Classification):
    uses = (*ImageTask.uses, *Classification.uses, "mixup", "cutmix")

    @classmethod
    def open_to_score(cls, recipe: Recipe, saved: Header, *, trusted: bool) -> ImageDataset:
        return super().open_to_score(recipe, saved, trusted=trusted).matched(saved.classes)

    @classmethod
    def describe(cls, recipe: Recipe, data: ImageDataset, initial: Header | None) -> Inputs:
        return super().describe(recipe, data, initial).model_copy(update={"classes": data.classes})

    def describe_data(self) -> list[str]:
        return [*super().describe_data(), *self.describe_classes()]

    def phases(self) -> list[Phase]:
        recipe, [phase] = self.recipe, super().phases()
        if not (recipe.mixup or recipe.cutmix):
            return [phase]
        mixer = Mixer(
            self.training_batches,
            self.division.rows,
            mixup=recipe.mixup or 0.0,
            cutmix=recipe.cutmix or 0.0,
            image_size=(self.inputs.image_shape or ())[1:],
            classes=len(self.inputs.classes),
            seed=recipe.seed,
            device=self.runtime.device,
        )
        return [replace(phase, batches=mixer, step=lambda *batch: phase.step(*mixer.mix(*batch)))]
