"""What a run leaves in its folder. Only the first worker has a recorder."""

import time

from zoo.training import curves
from zoo.training.board import Board
from zoo.training.metrics import Row
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import Weights, write_weights


class Recorder:
    """Continues from `trainer.step`, which is the step of the folder's checkpoint."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._folder = trainer, folder
        folder.describe(trainer.recipe, trainer.code)
        self.rows = folder.rewind_metrics(trainer.step)
        self._unsaved_best: Weights | None = None
        self._started_at = time.perf_counter() - (self.rows[-1]["seconds"] if self.rows else 0)
        has_board = trainer.recipe.tensorboard and not trainer.finished
        self._board = Board(folder.tensorboard, trainer.step + 1) if has_board else None

    def add(self, row: Row, best: Weights | None) -> None:
        row["seconds"] = round(time.perf_counter() - self._started_at, 3)
        self._unsaved_best = best or self._unsaved_best
        self._folder.append_metrics(row)
        self.rows.append(row)
        if self._board:
            self._board.add(row)

    def save(self, checkpoint: Weights) -> None:
        self.save_best()  # First, because a resumed run will not meet these weights again.
        self._folder.save(checkpoint)

    def save_best(self) -> None:
        if self._unsaved_best:
            write_weights(self._folder.best, self._unsaved_best)
            self._unsaved_best = None

    def draw_curves(self) -> None:
        if not self.rows:
            return
        trainer, task = self._trainer, self._trainer.task
        steps = [int(row["step"]) for row in self.rows]
        epochs = [trainer.stage_of(step).epochs_at(step) for step in steps]
        # These put a floor under the training loss, which would otherwise look like a fault.
        floors = [
            key for key in ("label_smoothing", "mixup", "cutmix") if getattr(task.recipe, key)
        ]
        notes = {"train_loss": f", with {', '.join(floors).replace('_', ' ')}"} if floors else {}
        title = f"{type(task.model).__name__} on {task.data.name}"
        curves.draw_curves(self._folder.curves, self.rows, epochs, title, notes)

    def close(self) -> None:
        if self._board:
            self._board.close()
