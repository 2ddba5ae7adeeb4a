"""The classification task: its training step and its held-out scores."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.training.precision import autocast

Batch = tuple[NDArray[Any], NDArray[Any]]


class ClassifyStep:
    """Forward, loss, backward and update on one batch. Calling it returns the mean loss.

    `precision` is fp32, bf16 or fp16. Unless `eager`, `run` is the result of `engine.compile`,
    so `step.run.profile(images, labels)` times its kernels.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: engine.optim.Optimizer,
        precision: str = "fp32",
        *,
        label_smoothing: float = 0.0,
        clip_norm: float | None = None,
        eager: bool = False,
    ) -> None:
        self.model = model
        self.optimizer = optimizer
        self.precision = precision
        self.label_smoothing = label_smoothing
        self.clip_norm = clip_norm
        self.scaler = engine.GradScaler(enabled=precision == "fp16")
        self.run: Any = self._step if eager else engine.compile(self._step)

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        loss: Tensor = self.run(images, labels)
        return loss

    def _step(self, images: Tensor, labels: Tensor) -> Tensor:
        with autocast(self.precision):
            logits = self.model(images)
            loss = nn.functional.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        self.scaler.scale(loss).backward()
        if self.clip_norm is not None:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        # Last, not first: gradients that do not outlive the step can share the plan's arena.
        self.optimizer.zero_grad()
        return loss.detach()


class ClassifyScorer:
    """Mean cross-entropy, without smoothing, and accuracy over a whole split."""

    def __init__(self, model: nn.Module, precision: str = "fp32", *, eager: bool = False) -> None:
        self.model = model
        self.precision = precision
        self._run: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = (
            self._score if eager else engine.compile(self._score)
        )

    def __call__(self, batches: Iterable[Batch]) -> dict[str, float]:
        total_loss, correct, samples = 0.0, 0, 0
        was_training = self.model.training
        self.model.eval()
        try:
            for images, labels in batches:
                loss, hits = self._run(engine.from_numpy(images), engine.from_numpy(labels))
                total_loss += loss.item() * len(labels)
                correct += int(hits.item())
                samples += len(labels)
        finally:
            self.model.train(was_training)
        return {"loss": total_loss / samples, "accuracy": correct / samples}

    def _score(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with engine.no_grad(), autocast(self.precision):
            logits = self.model(images)
            return nn.functional.cross_entropy(logits, labels), (logits.argmax(1) == labels).sum()
