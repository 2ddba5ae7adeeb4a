"""An imported graph as it is exported: in eval mode, and with a free batch size if it can be."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from zoo import engine
from zoo.convert.onnx_import.graph import Array, Graph, Node, Port
from zoo.convert.onnx_import.program import Program
from zoo.convert.onnx_import.registry import Context
from zoo.convert.onnx_import.values import to_array, to_tensor
from zoo.engine import Tensor

_TRIAL_BATCH = 3
_TRIAL_SIZE = 64  # For the other free axes.


def in_eval_mode(graph: Graph) -> Graph:
    """A file that was exported for training would drop values and use each batch's statistics."""
    return replace(graph, nodes=[new for node in graph.nodes for new in _evaluating(node)])


def _evaluating(node: Node) -> Iterator[Node]:
    attributes = node.attributes | {name: in_eval_mode(body) for name, body in node.bodies.items()}
    inputs, outputs = node.inputs, node.outputs
    if node.op == "Dropout":
        inputs = inputs[:2]
    elif node.op == "BatchNormalization":
        attributes.pop("training_mode", None)
        for statistic, updated in zip(inputs[3:], outputs[1:], strict=False):
            if updated:
                yield Node("Identity", [statistic], [updated])
        outputs = outputs[:1]
    yield replace(node, inputs=inputs, outputs=outputs, attributes=attributes)


def with_free_batch(graph: Graph, state: Mapping[str, Tensor], device: str) -> Graph:
    """A graph for batches of 1 as one for any, if a trial shows that this changes no result."""
    ports = [*graph.inputs, *graph.outputs]
    if not graph.inputs or not all(port.shape and port.shape[0] == 1 for port in graph.inputs):
        return graph
    if not all(port.shape and port.shape[0] in (1, None) for port in ports):
        return graph
    constants, nodes = dict(graph.constants), []
    stem = graph.unused_name("batch_shape")
    for index, node in enumerate(graph.nodes):
        shape = constants.get(node.inputs[1]) if node.op == "Reshape" else None
        if shape is not None and shape.ndim == 1 and shape[:1].tolist() == [1] and shape.all():
            name = f"{stem}.{index}"
            constants[name] = np.concatenate([[0], shape[1:]])  # 0 keeps a size.
            node = replace(node, inputs=[node.inputs[0], name], attributes={})
        nodes.append(node)
    freed = replace(
        graph,
        nodes=nodes,
        constants=constants,
        inputs=[*map(_freed, graph.inputs)],
        outputs=[*map(_freed, graph.outputs)],
    ).pruned()
    try:
        return freed if _treats_samples_alone(freed, graph, state, device) else graph
    except ValueError:
        return graph


def _freed(port: Port) -> Port:
    return port._replace(shape=("batch", *(port.shape or ())[1:]))


def _treats_samples_alone(
    freed: Graph, original: Graph, state: Mapping[str, Tensor], device: str
) -> bool:
    def run(graph: Graph, arrays: list[Array]) -> list[Array]:
        tensors = [to_tensor(array, device) for array in arrays]
        with engine.no_grad():
            results = Program(graph).run(state, Context(device), tensors)
        return [to_array(result).astype(np.float64) for result in results]

    random = np.random.default_rng(0)
    batch, other = ([_drawn(port, random) for port in original.inputs] for _ in range(2))
    for array, changed in zip(batch, other, strict=True):
        changed[0] = array[0]
    singles = [run(original, [array[[row]] for array in batch]) for row in range(_TRIAL_BATCH)]
    for got, among_others, *rows in zip(
        run(freed, batch), run(freed, other), *singles, strict=True
    ):
        wanted = np.concatenate(rows)
        if got.shape != wanted.shape or len(got) != _TRIAL_BATCH:
            return False
        is_close = np.allclose(got, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max(initial=0))
        if not is_close or not np.array_equal(got[0], among_others[0]):
            return False
    return True


def _drawn(port: Port, random: np.random.Generator) -> Array:
    sizes = [size if isinstance(size, int) else _TRIAL_SIZE for size in (port.shape or ())[1:]]
    values = random.random((_TRIAL_BATCH, *sizes), np.float32)
    return (values if "float" in port.dtype else values > 0.5).astype(port.dtype)
