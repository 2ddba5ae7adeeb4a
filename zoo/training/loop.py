"""The one training loop: steps, validation, checkpoints, and stopping.

Every worker runs it, and they take each turn together. Only the first one writes.
"""

import math
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import numpy as np

from zoo import engine
from zoo.engine import distributed
from zoo.errors import ZooError
from zoo.own_code import explain_errors
from zoo.training.checkpoint import current_weights, make_checkpoint
from zoo.training.fitting import explain_memory
from zoo.training.interrupts import Interrupts
from zoo.training.metrics import Best, Row
from zoo.training.progress import Display, Stopwatch
from zoo.training.recorder import Recorder
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import Weights

# Reading the metrics makes the host wait for the device, so most steps go without.
READ_SECONDS = 0.25
# A short epoch can take less time than a checkpoint or a picture, so these wait their turn.
CHECKPOINT_SECONDS = 5.0
PICTURE_SECONDS = 60.0
# A GPU stands idle while a large model is written, and that may take this much of a run.
CHECKPOINT_SHARE = 0.03
SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `signal` is the one that stopped it early, if any."""

    folder: Path
    step: int
    total_steps: int
    rows: list[Row]
    task: str
    best: Best | None
    skipped: int
    signal: int | None
    model_argument: str


class Diverged(Exception):
    """Something, named by the message, is no longer a finite number."""


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder, model_argument: str = "") -> None:
        self.trainer, self.folder = trainer, folder
        self._recorder = Recorder(trainer, folder) if distributed.get_rank() == 0 else None
        self._model_argument = quote(str(folder.path)) + model_argument
        self._signal: int | None = None
        self._saved_step = trainer.step
        self._since_read, self._since_saved = Stopwatch(), Stopwatch()
        self._since_drawn, self._since_validated = Stopwatch(), Stopwatch()
        self._samples_validated = 0
        self._checkpoint_seconds = CHECKPOINT_SECONDS

    def run(self, interrupts: Interrupts) -> Outcome:
        trainer, recorder = self.trainer, self._recorder
        try:
            with explain_errors(trainer.code):
                if not trainer.finished:
                    with Display(trainer) as display:
                        self._train(display, interrupts)
                self._draw()
        except Diverged as error:
            raise self._after_divergence(error) from error
        except (engine.cuda.CudaError, distributed.DistributedError):
            raise
        except (ValueError, RuntimeError) as error:  # The engine's, from outside a user's file.
            raise ZooError(
                f"{type(trainer.task.model).__name__} cannot train with a batch size of "
                f"{trainer.recipe.batch_size}: {error}\nChange the model or --batch-size."
            ) from error
        except ZooError as error:
            message = f"{error}\n{self._kept()}."
            if isinstance(error.__cause__, OSError):
                message += f" To go on:\n  zoo train --resume {self._model_argument}"
            raise ZooError(message) from error
        finally:
            if recorder:
                recorder.close()
        return Outcome(
            self.folder.path,
            trainer.step,
            trainer.total_steps,
            recorder.rows if recorder else [],
            trainer.recipe.task.name,
            trainer.task.best,
            trainer.task.count_skipped(),
            None if trainer.finished else self._signal,
            self._model_argument,
        )

    def _train(self, display: Display, interrupts: Interrupts) -> None:
        trainer = self.trainer
        for batch in trainer.remaining_batches():
            try:
                trainer.take_step(batch)
            except engine.cuda.OutOfMemoryError as error:
                raise explain_memory(error, trainer, batch) from error
            self._confer(display, interrupts)
            if validated := trainer.validation_is_due:
                self._validate(display)
            if self._signal:
                break
            if self._checkpoint_is_due():
                self._save()
            if validated and self._agreed(self._since_drawn.seconds > PICTURE_SECONDS):
                self._draw()
        self._save()

    def _confer(self, display: Display, interrupts: Interrupts) -> None:
        """Look at the metrics now and then, and agree with the other workers on whether to stop."""
        sums = {}
        if self._since_read.seconds > READ_SECONDS:
            sums = self.trainer.stage.tally.read()
            self._since_read.restart()
            display.update(sums)
        diverged = not all(map(math.isfinite, sums.values()))
        flags = [diverged, *(interrupts.received == number for number in SIGNALS)]
        diverged, *received = self.trainer.agree(flags)
        if diverged:
            raise Diverged("the loss is NaN or infinite")
        if any(received):
            self._signal = SIGNALS[received.index(True)]

    def _agreed(self, opinion: bool) -> bool:
        """Clocks differ, so the first worker decides."""
        return bool(distributed.broadcast_object(opinion))

    def _checkpoint_is_due(self) -> bool:
        trainer = self.trainer
        if trainer.recipe.checkpoint_every:
            return trainer.step % trainer.recipe.checkpoint_every == 0
        is_old = self._since_saved.seconds > self._checkpoint_seconds
        return trainer.epoch_ended and self._agreed(is_old)

    def _validate(self, display: Display) -> None:
        trainer, task, phase = self.trainer, self.trainer.task, self.trainer.stage.phase
        scores = _finite_scores("train", trainer.take_means())
        speed = (trainer.samples - self._samples_validated) / self._since_validated.seconds
        with trainer.published(), task.scoring():
            scores |= _finite_scores("val", task.validate(phase))
            best = _finite(current_weights(trainer)) if trainer.record_score(scores) else None
        if self._recorder:
            row: Row = {"epoch": trainer.epoch_of(trainer.step), "step": trainer.step}
            row |= {"phase": phase.name} if len(trainer.stages) > 1 else {}
            row |= scores | {"samples_per_second": round(speed, 1)}
            row |= {"bytes_sent": trainer.bytes_sent} if distributed.get_world_size() > 1 else {}
            self._recorder.add(row, best)
            display.row(row)
        self._samples_validated = trainer.samples
        self._since_validated.restart()

    def _save(self) -> None:
        if self.trainer.step == self._saved_step:
            return
        saving = Stopwatch()
        checkpoint, fault = make_checkpoint(self.trainer), None
        if self._recorder:
            try:
                _finite(checkpoint)
            except Diverged as error:
                fault = str(error)
        if fault := distributed.broadcast_object(fault):
            raise Diverged(fault)
        if self._recorder:
            self._recorder.save(checkpoint)
        self._saved_step = self.trainer.step
        self._since_saved.restart()
        self._checkpoint_seconds = max(CHECKPOINT_SECONDS, saving.seconds / CHECKPOINT_SHARE)

    def _draw(self) -> None:
        task = self.trainer.task
        with self.trainer.published(), task.scoring():
            if self._recorder:
                self._recorder.draw_curves()
                task.draw(self.folder.path)
        self._since_drawn.restart()

    def _after_divergence(self, error: Diverged) -> ZooError:
        recipe = self.trainer.recipe
        if self._recorder:
            self._recorder.save_best()
            self._recorder.draw_curves()
        distributed.barrier()
        precision = ", --precision fp32" if recipe.precision == "fp16" else ""
        return ZooError(
            f"Training diverged by step {self.trainer.step}: {error}. Try a lower --lr than "
            f"{recipe.optimizer.lr:g}{precision} or clip_norm=1.\n{self._kept()}."
        )

    def _kept(self) -> str:
        return f"The last good checkpoint, from step {self._saved_step}, is {self.folder.last}"


def _finite_scores(split: str, scores: Mapping[str, float]) -> dict[str, float]:
    for name, value in scores.items():
        if not math.isfinite(value):
            what = f"the {'held-out ' * (split == 'val')}{name.replace('_', ' ')}"
            raise Diverged(f"{what} is {'NaN' if math.isnan(value) else 'infinite'}")
    return {f"{split}_{name}": value for name, value in scores.items()}


def _finite(weights: Weights) -> Weights:
    """An update can overflow a step before any loss shows it. Such weights are never saved."""
    for sums in weights.header.training.sums if weights.header.training else ():
        _finite_scores("train", sums.metrics)
    for name, array in (weights.model | weights.training).items():
        if not np.isfinite(array).all():
            raise Diverged(f"{name} holds NaN or infinity")
    return weights
