"""Models in and out: Caffe to ONNX, ONNX to the engine, and the engine to ONNX."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.convert.caffe.conversion import from_caffe
    from zoo.convert.export import to_onnx
    from zoo.convert.onnx_import import from_onnx

__all__ = ["from_caffe", "from_onnx", "to_onnx"]

_HOMES = {"from_caffe": "caffe.conversion", "from_onnx": "onnx_import", "to_onnx": "export"}


def __getattr__(name: str) -> object:
    """Import a converter when it is first used: each is slow to load, and few need all three."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
