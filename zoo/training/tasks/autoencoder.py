"""A deep auto-encoder: a phase for each layer as an RBM, then one for the whole, unrolled."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.inference.sheet import save_sheet
from zoo.models.autoencoder import Autoencoder
from zoo.recipes import schema
from zoo.training.contrastive import contrastive_divergence
from zoo.training.phase import Batches, Phase
from zoo.training.tasks.generative import GenerativeTask
from zoo.training.update import Metrics

# Hinton and Salakhutdinov's. The code's linear units are unbounded, and need a far lower rate.
PRETRAINING = {"name": "sgd", "momentum": 0.9, "weight_decay": 2e-4}
CODE_RATE_FACTOR = 0.01
STARTING_DEVIATION = 0.1
PRETRAINING_SCHEDULE = schema.Schedule.model_validate({"name": "linear", "warmup": 0.2})
SHEET_COLUMNS, SHEET_PAIRS = 16, 4


class AutoencoderTask(GenerativeTask):
    class Settings(schema.Section):
        pretrain_epochs: Annotated[int, Field(ge=0, le=10**6, strict=True)] = 5
        """Epochs for each RBM. 0, or `--init`, skips pretraining."""
        pretrain_lr: schema.Positive = 0.1
        """Their peak rate. The code's layer gets a hundredth of it."""

    model: Autoencoder
    model_kind = Autoencoder
    loss_meaning = "the reconstruction's squared error, summed over an image"
    # How many layers were pretrained at the last validation; None once they are unrolled.
    _depth: int | None = None

    @property
    def _pretrains(self) -> bool:
        return self.settings.pretrain_epochs > 0 and not self.recipe.init

    def begin(self) -> None:
        if self._pretrains:
            for name, parameter in self.model.named_parameters():
                nn.init.normal_(parameter, std=STARTING_DEVIATION * name.endswith("weight"))

    def phases(self) -> list[Phase]:
        layers = range(len(self.model.encoder) if self._pretrains else 0)
        batches = self.training_batches()
        self._pretraining = [self._pretraining_phase(index, batches) for index in layers]
        update = self.update()
        fine_tuning = Phase(
            "fine-tuning",
            batches,
            lambda images, _: {"loss": update(self._cross_entropy, images)["error"]},
            self.recipe.epochs,
            {"optimizer": update},
            on_epoch=self._unroll_at_first,
        )
        return [*self._pretraining, fine_tuning]

    def _unroll_at_first(self, epoch: int) -> None:
        if self._pretrains and epoch == 0:
            self.model.unroll()

    def _pretraining_phase(self, index: int, batches: Batches) -> Phase:
        machine, is_code = self.model.machine(index), index == len(self.model.encoder) - 1
        rate = self.settings.pretrain_lr * (CODE_RATE_FACTOR if is_code else 1)
        update = self.update(machine, schema.Optimizer.model_validate(PRETRAINING | {"lr": rate}))

        def contrast(images: Tensor) -> Metrics:
            with engine.no_grad():
                data = self.model.activities(images, index).float()
            loss, error = contrastive_divergence(machine, data, mean_field=True)
            return {"loss": loss, "error": error}

        return Phase(
            f"RBM {index + 1}",
            batches,
            lambda images, _: {"loss": update(contrast, images)["error"]},
            self.settings.pretrain_epochs,
            {f"rbm{index + 1}": update},
            PRETRAINING_SCHEDULE,
        )

    def _cross_entropy(self, images: Tensor) -> Metrics:
        """Its gradient, unlike the squared error's, does not vanish when a pixel saturates."""
        logits = self.model.decode(self.model.encode(images))
        loss = (nn.functional.softplus(logits) - images * logits).sum() / len(images)
        return {"loss": loss, "error": _squared_errors(logits.sigmoid(), images).mean()}

    def validate(self, phase: Phase | None) -> dict[str, float]:
        stack = self._pretraining if phase else []
        self._depth = next((n for n, layer in enumerate(stack, 1) if layer is phase), None)
        return self.score(self._judge, self.held_out_batches())

    def _judge(self, images: Tensor, _labels: Tensor) -> Metrics:
        return {"loss": _squared_errors(self._reconstruct(images), images)}

    def _reconstruct(self, images: Tensor) -> Tensor:
        if self._depth is None:
            return self.model(images)  # type: ignore[no-any-return]
        return self.model.reconstruct_by_machines(images, self._depth)

    def draw(self, folder: Path) -> None:
        """Rows of held-out images, each above its reconstructions."""
        images = self.some_images(self.data.test, SHEET_COLUMNS * SHEET_PAIRS, shuffle=False)
        pairs = np.stack([images.cpu().numpy(), self._reconstruct(images).cpu().numpy()])
        columns = min(SHEET_COLUMNS, len(images))
        rows = np.split(pairs[:, : len(images) // columns * columns], len(images) // columns, 1)
        sheet = np.concatenate(rows).reshape(-1, *images.shape[1:])
        save_sheet(folder / "reconstructions.png", sheet, columns)


def _squared_errors(reconstructions: Tensor, images: Tensor) -> Tensor:
    return (reconstructions - images).square().sum((1, 2, 3))
