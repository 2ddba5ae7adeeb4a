"""A model zoo and benchmark suite on its own deep-learning engine."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.inference.predictor import load as load

    __version__: str


def __getattr__(name: str) -> Any:
    # On first use, so that `zoo --help` waits for neither.
    if name == "load":
        from zoo.inference.predictor import load

        return load
    if name == "__version__":
        from importlib.metadata import distributions

        return next((found.version for found in distributions(name="zoo-engine")), "source")
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
