"""A model zoo and benchmark suite on its own deep-learning engine."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.inference.predictor import load as load


def __getattr__(name: str) -> Any:
    # On first use, so that `zoo --help` does not wait for the engine.
    if name != "load":
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    from zoo.inference.predictor import load

    return load
