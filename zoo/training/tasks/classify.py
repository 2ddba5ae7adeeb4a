"""What the classifiers of images and of texts share: the loss, and the scores."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor, distributed, nn
from zoo.errors import ZooError
from zoo.recipes import Recipe
from zoo.training.class_counts import describe_counts
from zoo.training.classify import classification_loss
from zoo.training.confusion import Confusion
from zoo.training.metrics import Best, format_metric
from zoo.training.phase import Batch, Batches, Phase
from zoo.training.runtime import Runtime
from zoo.training.tasks.task import Task
from zoo.training.update import Metrics
from zoo.weights import Inputs

TOP = 5
SUMMARY = {
    "loss": "Loss",
    "accuracy": "Accuracy",
    "top5_accuracy": "Top-5",
    "balanced_accuracy": "Balanced",
}


class Classification(Task):
    """A batch is the model's arguments, then the labels."""

    uses: ClassVar[tuple[str, ...]] = ("label_smoothing", "balance")
    best: Best | None = Best("val_accuracy", highest=True)
    picture_name = "confusion.png"

    def __init__(
        self, recipe: Recipe, data: Any, inputs: Inputs, model: nn.Module, runtime: Runtime
    ) -> None:
        super().__init__(recipe, data, inputs, model, runtime)
        self._balanced = recipe.balance in ("weights", "resample")
        if self._balanced:
            self.best = Best("val_balanced_accuracy", highest=True)

    @abstractmethod
    def training_batches(self) -> Batches: ...

    @abstractmethod
    def held_out_batches(self) -> Iterable[Batch]: ...

    @property
    def class_counts(self) -> NDArray[np.int64]:
        """Of the training samples."""
        return np.array(self.data.class_counts)

    @classmethod
    def check_output(cls, model: nn.Module, output: object, inputs: Inputs, rows: int) -> None:
        wanted = [rows, len(inputs.classes)]
        if isinstance(output, Tensor) and list(output.shape) == wanted:
            return
        got = f"shape {list(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise ZooError(
            f"{type(model).__name__}.forward returned {got} for {rows} {cls.unit}. "
            f"It must return a score for each of them and each class: shape {wanted}."
        )

    def phases(self) -> list[Phase]:
        update = self.update()
        loss = partial(
            classification_loss,
            self.model,
            label_smoothing=self.recipe.label_smoothing,
            class_weights=self._class_weights() if self.recipe.balance == "weights" else None,
        )
        step = partial(update, loss)
        return [Phase("", self.training_batches(), step, self.recipe.epochs, {"optimizer": update})]

    def _class_weights(self) -> Tensor:
        """Each class weighs the same in all, and the mean over the samples is 1."""
        counts = self.class_counts
        weights = counts.sum() / np.count_nonzero(counts) / np.where(counts, counts, np.inf)
        return engine.from_numpy(weights.astype(np.float32)).to(self.runtime.device)

    def describe_data(self) -> list[str]:
        return [*super().describe_data(), *self.describe_classes()]

    def describe_classes(self) -> list[str]:
        return describe_counts(self.inputs.classes, self.class_counts, self._balanced)

    def validate(self, phase: Phase | None) -> dict[str, float]:
        report = self._summarise(self.measure(self._judge, self.held_out_batches()))
        names = ["loss", "accuracy", *(["balanced_accuracy"] if self._balanced else [])]
        return {name: report[name] for name in names}

    def report(self, picture: Path | None) -> dict[str, Any]:
        results = self.measure(self._judge, self.held_out_batches())
        report = self._summarise(results)
        confusion = Confusion(self.inputs.classes, results["label"], results["predicted"])
        if picture:
            confusion.draw(picture, self.data.name)
        return report | {"classes": confusion.by_class(), "confusions": confusion.mistakes()}

    def report_lines(self, report: Mapping[str, Any]) -> list[tuple[str, str]]:
        shown = [name for name in SUMMARY if len(self.inputs.classes) > TOP or "top5" not in name]
        lines = [(SUMMARY[name], format_metric(name, report[name])) for name in shown]
        return [*lines, ("", Confusion.table(report["classes"]))]

    def _judge(self, *batch: Tensor) -> Metrics:
        *inputs, labels = batch
        logits = self.model(*inputs).float()
        own = logits.gather(1, labels.unsqueeze(1))
        # Of equal scores the first wins, as in argmax.
        earlier = engine.arange(logits.shape[1], device=self.runtime.device) < labels.unsqueeze(1)
        return {
            "loss": nn.functional.cross_entropy(logits, labels, reduction="none"),
            "place": ((logits > own) | ((logits == own) & earlier)).sum(1),
            "predicted": logits.argmax(1),
            "label": labels,
        }

    def _summarise(self, results: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        none, classes = np.empty(0, np.int64), len(self.inputs.classes)
        loss, place, labels = (results.get(name, none) for name in ("loss", "place", "label"))
        total_loss, in_top, *counts = distributed.sum_numbers(
            [
                float(loss.sum(dtype=np.float64)),
                float((place < TOP).sum()),
                *np.bincount(labels, minlength=classes).tolist(),
                *np.bincount(labels[place == 0], minlength=classes).tolist(),
            ]
        )
        seen, right = np.reshape(counts, (2, classes))
        samples = int(seen.sum())
        if not samples:
            raise ZooError(f"{self.data.name} has no held-out {self.unit} that can be read.")
        return {
            "loss": total_loss / samples,
            "accuracy": float(right.sum() / samples),
            "top5_accuracy": in_top / samples,
            "balanced_accuracy": float(np.mean(right[seen > 0] / seen[seen > 0])),
            "samples": samples,
        }
