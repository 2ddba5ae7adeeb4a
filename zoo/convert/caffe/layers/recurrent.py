"""RNN and LSTM.

Their second bottom restarts a sequence at any step, which ONNX's recurrent operators cannot do.
So they are unrolled, as in Caffe, and the number of steps is fixed, as in Caffe.
"""

import math

from zoo.convert.caffe.layers.linear import product
from zoo.convert.caffe.problems import require, show
from zoo.convert.caffe.step import Blob, Step, rule
from zoo.convert.caffe.weights import Wanted
from zoo.convert.graph import Graph

MAX_STEPS = 2048


@rule("RNN", "LSTM", bottoms=(2, 5), tops=(1, 3))
def recurrent(step: Step) -> list[Blob]:
    settings, graph = step.settings("recurrent"), step.graph
    is_lstm, width = step.layer.type == "LSTM", settings.num_output
    require(width, "needs a num_output")
    state_count = 2 if is_lstm else 1
    exposed = state_count if settings.expose_hidden else 0
    static_count = len(step.bottoms) - 2 - exposed
    require(static_count in (0, 1), f"needs {2 + exposed} or {3 + exposed} bottoms")
    require(len(step.layer.tops) == 1 + exposed, f"needs {1 + exposed} tops")
    x, marks, *rest = step.bottoms
    static, given = rest[0] if static_count else None, rest[static_count:]
    fault = f"needs a second bottom of (steps, streams) for {show(x.shape)}"
    require(x.rank >= 2, fault)
    steps, streams = step.common(x.shape[:2], marks.shape, fault)
    steps, _ = graph.fix(steps, marks.shape[0])
    require(steps <= MAX_STEPS, f"has {steps} steps, and at most {MAX_STEPS} can be unrolled")
    for blob in given:
        step.common(blob.shape, (1, streams, width), f"needs states of 1 x {streams} x {width}")
    if static:
        step.common(static.shape[:1], (streams,), "needs a static bottom with a row per stream")
    if not given:
        step.notes.append("starts each call from a zero state; Caffe would carry the last call's")

    gates = width * (4 if is_lstm else 1)

    def matrix(role: str, rows: int, columns: int) -> Wanted:
        return Wanted(role, (rows, columns), settings.weight_filler, fan_in=int(columns))

    wanted = [
        matrix("weight_ih", gates, math.prod(x.shape[2:])),
        Wanted("bias", (gates,), settings.bias_filler),
        *([matrix("weight_static", gates, math.prod(static.shape[1:]))] if static else []),
        matrix("weight_hh", gates, width),
    ]
    if not is_lstm:
        wanted += [matrix("weight_ho", width, width), Wanted("bias_o", (width,), wanted[1].filler)]
    weights = dict(zip((want.role for want in wanted), step.weights(*wanted), strict=True))

    # Time and streams are merged into rows, so that each step is a plain matrix.
    rows = graph.op("Flatten", x.value, axis=2)
    drives = graph.op("Gemm", rows, weights["weight_ih"], weights["bias"], transB=1)
    constant = static and product(step, static, 1, gates, weights["weight_static"]).value
    states = [graph.op("Squeeze", blob.value, [0]) for blob in given]
    states = states or [graph.full((streams, width), 0)] * state_count
    outputs = []
    for drive, mark in zip(
        graph.op_with_outputs(steps, "Split", drives),
        graph.op_with_outputs(steps, "Split", graph.op("Flatten", marks.value, axis=2)),
        strict=True,
    ):
        carried = graph.op("Mul", states[0], mark)
        total = graph.op("Add", graph.op("Gemm", carried, weights["weight_hh"], transB=1), drive)
        total = graph.op("Add", total, constant) if constant else total
        states = _lstm_cell(graph, total, states[1], mark) if is_lstm else [graph.op("Tanh", total)]
        outputs.append(states[0])
    y = graph.op("Concat", *outputs, axis=0)
    if not is_lstm:
        y = graph.op("Tanh", graph.op("Gemm", y, weights["weight_ho"], weights["bias_o"], transB=1))
    top = Blob(graph.op("Reshape", y, [steps, -1, width]), (steps, streams, width))
    finals = [Blob(graph.unsqueeze(state, [0]), (1, streams, width)) for state in states]
    return [top, *finals[:exposed]]


@rule("LSTMUnit", bottoms=3, tops=2)
def lstm_unit(step: Step) -> list[Blob]:
    graph, (cell, gates, mark) = step.graph, step.bottoms
    fault = "needs bottoms of 1 x N x H, 1 x N x 4H and 1 x N"
    require(cell.rank == 3, fault)
    shape = step.common(cell.shape, (1, *cell.shape[1:]), fault)
    step.common(gates.shape, (*shape[:2], 4 * shape[2]), fault)
    step.common(mark.shape, shape[:2], fault)
    hidden, new = _lstm_cell(graph, gates.value, cell.value, graph.unsqueeze(mark.value, [2]))
    return [Blob(new, shape), Blob(hidden, shape)]


def _lstm_cell(graph: Graph, total: str, cell: str, mark: str) -> list[str]:
    *gates, candidate = graph.op_with_outputs(4, "Split", total, axis=-1)
    admit, keep, emit = (graph.op("Sigmoid", gate) for gate in gates)
    kept = graph.op("Mul", graph.op("Mul", keep, mark), cell)
    cell = graph.op("Add", kept, graph.op("Mul", admit, graph.op("Tanh", candidate)))
    return [graph.op("Mul", emit, graph.op("Tanh", cell)), cell]
