"""A recurrent layer, as one RNN, LSTM or GRU operator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.convert.export.rules import Op, rule
from zoo.convert.export.values import Value
from zoo.convert.graph import Operand, Weight
from zoo.engine import ops

# The operator, and where each of ONNX's gates is in the engine's order.
_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
}


@rule(ops.recurrent)
def recurrent(
    to: Op,
    input: Value,
    state: tuple[Value, ...],
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None,
    bias_hh: Value | None,
    cell: str,
    lengths: Value | None,
    reverse: bool,
) -> list[str]:
    operator, gates, settings = _CELLS[cell]
    graph, hidden = to.graph, weight_hh.shape[1]
    rows = np.arange(len(gates) * hidden).reshape(-1, hidden)[gates].ravel()
    zeros = Value(graph, rows.shape, np.dtype(np.float32), np.zeros(len(rows), np.float32))
    biases = (
        _rearranged(to, rows, bias_ih or zeros, bias_hh or zeros) if bias_ih or bias_hh else None
    )
    y, *last = graph.op_with_outputs(
        1 + len(state),
        operator,
        input.name,
        _rearranged(to, rows, weight_ih),
        _rearranged(to, rows, weight_hh),
        biases,
        lengths.as_type(np.int32) if lengths else None,
        *(graph.unsqueeze(part.name, [0]) for part in state),
        hidden_size=hidden,
        direction="reverse" if reverse else "forward",
        **settings,
    )
    last = [to("Squeeze", part, [0]) for part in last]
    if lengths:  # An empty sequence keeps its state, which ONNX leaves open.
        is_empty = graph.unsqueeze(to("Equal", lengths.as_type(np.int64), np.int64(0)), [1])
        last = [to("Where", is_empty, old, new) for old, new in zip(state, last, strict=True)]
    return [to("Squeeze", y, [1]), *last]


def _rearranged(to: Op, rows: NDArray[np.int64], *parts: Value) -> Operand:
    """The parts, end to end, with their gates in ONNX's order and an axis for the direction."""
    arrays = [part.array for part in parts if part.array is not None]
    if len(arrays) < len(parts):
        reordered = (to("Gather", part, rows) for part in parts)
        return to.graph.unsqueeze(to("Concat", *reordered, axis=0), [0])
    # Runtimes pack an initializer ahead of time. A cell in a loop reuses the same one.
    if parts not in parts[0].rearranged:
        joined = np.concatenate([array[rows] for array in arrays])[None]
        parts[0].rearranged[parts] = Weight(parts[0].title or "weight", joined)
    return parts[0].rearranged[parts]
