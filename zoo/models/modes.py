"""Running a model as for inference, in the middle of other work."""

from collections.abc import Iterator
from contextlib import contextmanager

from zoo import engine
from zoo.engine import nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode, without gradients. Each module gets its own mode back: some may be frozen."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with engine.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training
