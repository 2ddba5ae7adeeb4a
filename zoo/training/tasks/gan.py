"""A generator against a discriminator, each with an optimizer of its own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from zoo.engine import Tensor, nn
from zoo.inference.sample import sample_gan
from zoo.inference.sheet import save_sheet
from zoo.models.gan import GAN
from zoo.recipes import schema
from zoo.training.phase import Phase
from zoo.training.tasks.generative import GenerativeTask
from zoo.training.update import Metrics, Update

# The cost of each score, when the image should be called real (1) or fake (0).
LOSSES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "plain": lambda scores, real: nn.functional.softplus(-scores if real else scores),
    "least-squares": lambda scores, real: (scores - real).square() / 2,
}
SHEET_IMAGES = 100


class GANTask(GenerativeTask):
    class Settings(schema.Section):
        loss: Annotated[Literal["plain", "least-squares"], schema.AnyCase] = "plain"
        """`plain` is the non-saturating logistic loss."""

    model: GAN
    model_kind = GAN
    loss_meaning = "the discriminator's, and says nothing of the samples"
    best = None

    def phases(self) -> list[Phase]:
        generator = self.update(self.model.generator)
        discriminator = self.update(self.model.discriminator)
        updates = {"generator": generator, "discriminator": discriminator}
        step = partial(self._step, generator, discriminator)
        return [Phase("", self.training_batches(), step, self.recipe.epochs, updates)]

    def _step(
        self, generator: Update, discriminator: Update, images: Tensor, _labels: Tensor
    ) -> Metrics:
        """The generator goes first. Its images then serve the discriminator's update too, and
        that update drops the gradients that the first left there, so a plan never computes them.
        """
        fakes: list[Tensor] = []

        def fool(real: Tensor) -> Metrics:
            fakes.append(self.model.generate(len(real)))
            return {"loss": LOSSES[self.settings.loss](self.model(fakes[-1]), 1).mean()}

        def discriminate(real: Tensor) -> Metrics:
            return {"loss": self._discriminator_loss(real, fakes.pop(0).detach()).mean()}

        fooling = generator(fool, images)["loss"]
        return discriminator(discriminate, images) | {"generator_loss": fooling}

    def _discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        cost = LOSSES[self.settings.loss]
        return cost(self.model(real), 1) + cost(self.model(fake), 0)

    def validate(self, phase: Phase | None) -> dict[str, float]:
        return self.score(self._judge, self.held_out_batches())

    def _judge(self, images: Tensor, _labels: Tensor) -> Metrics:
        return {"loss": self._discriminator_loss(images, self.model.generate(len(images)))}

    def draw(self, folder: Path) -> None:
        save_sheet(folder / "samples.png", sample_gan(self.model, SHEET_IMAGES))
