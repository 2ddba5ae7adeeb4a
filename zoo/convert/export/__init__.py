"""The engine's models to ONNX.

`recording` sees the ops that a model calls, `unifying` joins recordings of several sizes into one
graph, and `arithmetic`, `layers`, `moving` and `recurrent` hold a rule for each op.
"""

from zoo.convert.export.model import to_onnx

__all__ = ["to_onnx"]
