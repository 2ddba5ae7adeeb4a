"""The losses as modules."""

from typing import Any

from zoo.engine.nn import functional
from zoo.engine.nn.stateless import Configured
from zoo.engine.tensors import Tensor


class _Loss(Configured):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name in ("weight", "pos_weight"):
            if name in settings:
                self.register_buffer(name, settings[name])

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        loss: Tensor = self._function(input, target, **self._settings())
        return loss


class _Distance(_Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class MSELoss(_Distance, function=functional.mse_loss): ...


class L1Loss(_Distance, function=functional.l1_loss): ...


class NLLLoss(_Loss, function=functional.nll_loss):
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction)


class CrossEntropyLoss(_Loss, function=functional.cross_entropy):
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class BCELoss(_Loss, function=functional.binary_cross_entropy):
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss, function=functional.binary_cross_entropy_with_logits):
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, pos_weight=pos_weight)
