"""One update of some parameters: what every task that learns by gradients has in common."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from zoo import engine
from zoo.engine import Tensor, distributed, nn
from zoo.training.division import Division, on_rows
from zoo.training.runtime import Runtime

Metrics = dict[str, Tensor]


class Update:
    """Autocast, accumulation, loss scaling, sharing between workers, clipping, and the step.

    `sharing` goes to `distributed.make_strategy`.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: engine.optim.Optimizer,
        runtime: Runtime,
        *,
        clip_norm: float | None = None,
        division: Division | None = None,
        strategy: str = "allreduce",
        **sharing: Any,
    ) -> None:
        self.optimizer, self.runtime, self.clip_norm = optimizer, runtime, clip_norm
        self.scaler = engine.GradScaler(runtime.device, enabled=runtime.precision == "fp16")
        self.strategy = distributed.make_strategy(strategy, model, optimizer, **sharing)
        self._division = division or Division()
        self._peak_rates = [group["lr"] for group in optimizer.param_groups]

    def scale_rate(self, factor: float) -> None:
        for group, peak in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            if group["lr"] != peak * factor:
                group["lr"] = peak * factor

    def __call__(self, loss_of: Callable[..., Metrics], *batch: Tensor) -> Metrics:
        """Descend on `loss_of(*batch)["loss"]`, and return all of its metrics.

        Each metric is a mean over rows. `loss_of` may be called on parts of the batch in turn.
        """
        self.optimizer.zero_grad()  # Another update's loss may have passed through our layers.
        means: Metrics = {}
        for share, part, weight, fraction in self._parts(batch):
            with share:
                with self.runtime.autocast():
                    metrics = loss_of(*part)
                self.scaler.scale(_times(metrics["loss"], weight)).backward()
            for name, value in metrics.items():
                term = _times(value.detach(), fraction)
                means[name] = means[name] + term if name in means else term
        # This also drops the gradients, which can then live in the plan's arena.
        scaler = self.scaler if self.scaler.is_enabled() else None
        with self.runtime.autocast():  # For Muon's matrix products.
            self.strategy.step(scaler=scaler, clip_norm=self.clip_norm)
        return means

    def _parts(
        self, batch: tuple[Tensor, ...]
    ) -> Iterator[tuple[Any, tuple[Tensor, ...], float, float]]:
        """Each part's share and rows, its weight in the gradient, and in this worker's means."""
        pieces = self._division.pieces
        if len(pieces) <= 1:
            yield nullcontext(), batch, pieces[0].share.weight if pieces else 1.0, 1.0
            return
        size = sum(piece.share.total for piece in pieces)
        own = max(1, sum(piece.share.count for piece in pieces))
        first = 0
        for piece in pieces:
            share, part = piece.share, tuple(t[first : first + piece.length] for t in batch)
            yield on_rows(share), part, share.weight * share.total / size, share.count / own
            first += piece.length


def _times(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else tensor * factor
