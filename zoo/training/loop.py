"""The one training loop: steps, validation, checkpoints, and stopping."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import numpy as np

from zoo.errors import ZooError
from zoo.models.own import explain_errors
from zoo.training.curves import draw_curves
from zoo.training.interrupts import Interrupts
from zoo.training.progress import Display
from zoo.training.run_folder import Row, RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import Weights, write_weights

# A short epoch can take less time than a checkpoint or a picture, so these wait their turn.
CHECKPOINT_SECONDS = 5.0
CURVES_SECONDS = 60.0


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `signal` is the one that stopped it early, if any."""

    folder: Path
    step: int
    total_steps: int
    rows: list[Row]
    signal: int | None
    model_argument: str


class Diverged(Exception):
    """Something, named by the message, is no longer a finite number."""


class Loop:
    """Continues from `trainer.step`, which is the step of the folder's checkpoint."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.folder = trainer, folder
        folder.describe(trainer.recipe, trainer.code)
        self.rows = folder.rewind_metrics(trainer.step)
        self._model_argument = quote(str(folder.path)) + (" --trust-code" if trainer.code else "")
        self._unsaved_best: Weights | None = None
        self._saved_step = trainer.step
        self._saved_at = self._drawn_at = self._validated_at = time.perf_counter()
        self._started_at = self._saved_at - (self.rows[-1]["seconds"] if self.rows else 0)
        self._samples = 0

    def run(self, interrupts: Interrupts) -> Outcome:
        trainer = self.trainer
        try:
            if trainer.step < trainer.total_steps:
                with explain_errors(trainer.code), Display(trainer) as display:
                    self._train(display, interrupts)
            self._draw()
        except Diverged as error:
            self._save_best()
            self._draw()
            precision = ", --precision fp32" if trainer.recipe.precision == "fp16" else ""
            raise ZooError(
                f"Training diverged at step {trainer.step}: {error}. Try a lower --lr than "
                f"{trainer.recipe.optimizer.lr:g}{precision} or clip_norm=1.\n{self._kept()}."
            ) from error
        except (ValueError, RuntimeError) as error:  # The engine's, from outside a user's file.
            raise ZooError(
                f"{type(trainer.model).__name__} cannot train with a batch size of "
                f"{trainer.recipe.batch_size}: {error}\nChange the model or --batch-size."
            ) from error
        except ZooError as error:
            message = f"{error}\n{self._kept()}."
            if isinstance(error.__cause__, OSError):
                message += f" To go on:\n  zoo train --resume {self._model_argument}"
            raise ZooError(message) from error
        signal = interrupts.received if trainer.step < trainer.total_steps else None
        return Outcome(
            self.folder.path,
            trainer.step,
            trainer.total_steps,
            self.rows,
            signal,
            self._model_argument,
        )

    def _train(self, display: Display, interrupts: Interrupts) -> None:
        trainer, recipe = self.trainer, self.trainer.recipe
        for batch in trainer.remaining_batches():
            if interrupts.received:
                break
            loss = trainer.take_step(batch)
            _check_finite("the loss", loss)
            self._samples += len(batch[1])
            display.step(loss, len(batch[1]))
            validate = trainer.step % (recipe.validate_every or trainer.steps_per_epoch) == 0
            if validate or trainer.step == trainer.total_steps:
                display.row(self._validate())
            if self._checkpoint_is_due():
                self._save()
            if validate and time.perf_counter() - self._drawn_at > CURVES_SECONDS:
                self._draw()
        self._save()

    def _checkpoint_is_due(self) -> bool:
        trainer = self.trainer
        if trainer.recipe.checkpoint_every:
            return trainer.step % trainer.recipe.checkpoint_every == 0
        epoch_ended = trainer.step % trainer.steps_per_epoch == 0
        return epoch_ended and time.perf_counter() - self._saved_at > CHECKPOINT_SECONDS

    def _validate(self) -> Row:
        trainer = self.trainer
        speed = self._samples / (time.perf_counter() - self._validated_at)
        scores = trainer.validate()
        _check_finite("the held-out loss", scores["val_loss"])
        if trainer.best_accuracy is None or scores["val_accuracy"] >= trainer.best_accuracy:
            self._unsaved_best = _finite(trainer.weights())
            trainer.best_accuracy = scores["val_accuracy"]
        self._samples, self._validated_at = 0, time.perf_counter()
        row = {
            "epoch": trainer.epoch_of(trainer.step),
            "step": trainer.step,
            **scores,
            "samples_per_second": round(speed, 1),
            "seconds": round(self._validated_at - self._started_at, 3),
        }
        self.folder.append_metrics(row)
        self.rows.append(row)
        return row

    def _save(self) -> None:
        if self.trainer.step != self._saved_step:
            checkpoint = _finite(self.trainer.checkpoint())
            self._save_best()  # First, because a resumed run will not meet these weights again.
            self.folder.save(checkpoint)
            self._saved_step, self._saved_at = self.trainer.step, time.perf_counter()

    def _save_best(self) -> None:
        if self._unsaved_best:
            write_weights(self.folder.best, self._unsaved_best)
            self._unsaved_best = None

    def _draw(self) -> None:
        if self.rows:
            draw_curves(self.folder.curves, self.rows, self.trainer)
        self._drawn_at = time.perf_counter()

    def _kept(self) -> str:
        return f"The last good checkpoint, from step {self._saved_step}, is {self.folder.last}"


def _check_finite(what: str, value: float) -> None:
    if not math.isfinite(value):
        raise Diverged(f"{what} is {'NaN' if math.isnan(value) else 'infinite'}")


def _finite(weights: Weights) -> Weights:
    """An update can overflow a step before any loss shows it. Such weights are never saved."""
    for name, array in (weights.model | weights.training).items():
        if not np.isfinite(array).all():
            raise Diverged(f"{name} holds NaN or infinity")
    return weights
