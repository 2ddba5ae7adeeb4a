"""ONNX's operators in engine ops. Importing a module registers its operators."""

from zoo.convert.onnx_import.operators import (
    arithmetic,
    control,
    detection,
    indexing,
    layers,
    recurrent,
    reductions,
    resizing,
    shapes,
    sources,
    windows,
)

__all__ = [
    "arithmetic",
    "control",
    "detection",
    "indexing",
    "layers",
    "recurrent",
    "reductions",
    "resizing",
    "shapes",
    "sources",
    "windows",
]
