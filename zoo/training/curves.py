"""The picture of a run's losses and accuracy."""

from collections.abc import Sequence
from pathlib import Path

from zoo.files import atomic_write
from zoo.training.run_folder import Row
from zoo.training.trainer import Trainer

MAX_MARKED_POINTS = 60


def draw_curves(path: Path, rows: Sequence[Row], trainer: Trainer) -> None:
    from matplotlib.figure import Figure  # Slower to import than all the rest of zoo.
    from matplotlib.ticker import PercentFormatter

    epochs = [row["step"] / trainer.steps_per_epoch for row in rows]
    # Smoothing puts a floor under the training loss, which would otherwise look like a fault.
    training = "training, with label smoothing" if trainer.recipe.label_smoothing else "training"
    marker = "." if len(rows) <= MAX_MARKED_POINTS else ""
    figure = Figure(figsize=(10, 4))
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.13, top=0.84, wspace=0.2)
    figure.suptitle(f"{type(trainer.model).__name__} on {trainer.dataset.name}", parse_math=False)
    loss, accuracy = figure.subplots(1, 2)
    for axes, key, label, colour in (
        (loss, "train_loss", training, "C0"),
        (loss, "val_loss", "held out", "C1"),
        (accuracy, "val_accuracy", "held out", "C1"),
    ):
        axes.plot(epochs, [row[key] for row in rows], marker=marker, label=label, color=colour)
        axes.set_xlabel("epoch")
        axes.grid(True, alpha=0.3)
    loss.set_title("Loss")
    loss.legend()
    # Early held-out losses can be huge, and would flatten the rest of both curves.
    ceiling = 2 * max(row["train_loss"] for row in rows)
    loss.set_ylim(0, min(loss.get_ylim()[1], max(ceiling, 1.1 * rows[-1]["val_loss"])) or 1)
    accuracy.set_title(f"Held-out accuracy (last: {rows[-1]['val_accuracy']:.2%})")
    accuracy.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)
