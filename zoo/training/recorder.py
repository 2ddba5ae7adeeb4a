"""What a run leaves in its folder. Only the first worker has a recorder."""

import time
from importlib.util import find_spec
from typing import Any

from zoo.errors import ZooError
from zoo.files import writing
from zoo.recipes import Recipe
from zoo.training import curves
from zoo.training.metrics import Row, scores_in
from zoo.training.run_folder import RunFolder
from zoo.training.trainer import Trainer
from zoo.weights import Weights, write_weights


def check_tensorboard(recipe: Recipe) -> None:
    if recipe.tensorboard and not find_spec("tensorboardX"):
        raise ZooError(
            "tensorboard=true needs the package tensorboardX. Run `pip install tensorboardX`."
        )


class Recorder:
    """Continues from `trainer.step`, which is the step of the folder's checkpoint."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._folder = trainer, folder
        folder.describe(trainer.recipe, trainer.code)
        self.rows = folder.rewind_metrics(trainer.step)
        self._unsaved_best: Weights | None = None
        self._started_at = time.perf_counter() - (self.rows[-1]["seconds"] if self.rows else 0)
        self._board: Any = None
        if trainer.recipe.tensorboard and not trainer.finished:
            from tensorboardX import SummaryWriter

            with writing(folder.tensorboard):
                self._board = SummaryWriter(str(folder.tensorboard), purge_step=trainer.step + 1)

    def add(self, row: Row, best: Weights | None) -> None:
        row["seconds"] = round(time.perf_counter() - self._started_at, 3)
        self._unsaved_best = best or self._unsaved_best
        self._folder.append_metrics(row)
        self.rows.append(row)
        if self._board:
            for name in [*scores_in(row), "samples_per_second"]:
                self._board.add_scalar(name, row[name], row["step"])
            self._board.flush()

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
