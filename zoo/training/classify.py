"""The step of classification by itself, for benchmarks and checks, which have no recipe."""

from typing import Any

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.training.runtime import Runtime
from zoo.training.update import Metrics, Update


def classification_loss(
    model: nn.Module,
    *batch: Tensor,
    label_smoothing: float = 0.0,
    class_weights: Tensor | None = None,
) -> Metrics:
    """`batch` is the model's inputs, then labels or probabilities."""
    *inputs, target = batch

    def loss_of(logits: Tensor) -> Tensor:
        if class_weights is None:
            return nn.functional.cross_entropy(logits, target, label_smoothing=label_smoothing)
        # Not divided by the batch's own weights, which would depend on how it was shared out.
        return nn.functional.cross_entropy(
            logits, target, class_weights, label_smoothing=label_smoothing, reduction="none"
        ).mean()

    output = model(*inputs)
    logits, *auxiliary = output if isinstance(output, tuple) else (output,)
    loss = loss_of(logits)
    for scores in auxiliary:
        loss = loss + getattr(model, "auxiliary_weight", 1.0) * loss_of(scores)
    return {"loss": loss}


class ClassifyStep:
    """Forward, loss, backward and update on one batch. Calling it returns the mean loss.

    It runs on the model's device. `settings` are those of `Update`: with several workers, each
    passes a batch of the same size. Unless `eager`, `run` is the result of `engine.compile`, so
    `step.run.profile(images, labels)` times its kernels.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: engine.optim.Optimizer,
        precision: str = "fp32",
        *,
        label_smoothing: float = 0.0,
        eager: bool = False,
        **settings: Any,
    ) -> None:
        runtime = Runtime(str(next(iter(model.parameters())).device), precision, eager)
        self.model, self.optimizer, self.label_smoothing = model, optimizer, label_smoothing
        self.update = Update(model, optimizer, runtime, **settings)
        self.run: Any = runtime.compile(self._step)

    def __call__(self, *batch: Tensor) -> Tensor:
        loss: Tensor = self.run(*batch)
        return loss

    def _step(self, *batch: Tensor) -> Tensor:
        return self.update(self._loss, *batch)["loss"]

    def _loss(self, *batch: Tensor) -> Metrics:
        return classification_loss(self.model, *batch, label_smoothing=self.label_smoothing)
