"""What can be known of a graph before it runs: what is unsupported, and what is on the host."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from zoo.convert.onnx_import import operators  # noqa: F401  (It fills the registry.)
from zoo.convert.onnx_import.graph import Graph, Node
from zoo.convert.onnx_import.registry import Slot, find, implementation
from zoo.convert.onnx_import.values import HOST_TYPES, type_of
from zoo.engine import dtypes

OLDEST_OPSET = 7
NEWEST_OPSET = 29  # A later one is accepted for the operators that it leaves as they were.

_PYTHON_TYPES: dict[str, type] = {
    "FLOAT": float,
    "INT": int,
    "STRING": str,
    "TENSOR": np.ndarray,
    "GRAPH": Graph,
}


def unsupported(graph: Graph) -> Counter[str]:
    """Each operator, setting or type that cannot run, with the number of its uses."""
    found = Counter(fault for node in graph.walk() for fault in _node_faults(node, graph.opset))
    found.update(
        f"the type {port.dtype or 'undefined'} of the input {port.name!r}"
        for port in graph.inputs
        if port.dtype not in dtypes.BY_NAME
    )
    found.update(
        f"the type {port.dtype} of the output {port.name!r}"
        for port in graph.outputs
        if port.dtype and port.dtype not in dtypes.BY_NAME
    )
    if not found:  # Only supported operators say what they do with their inputs.
        found.update(_type_faults(graph, host_values(graph), {}))
    return found


def _node_faults(node: Node, opset: int) -> list[str]:
    operator = find(node.op, opset)
    if operator is None or not onnx.defs.has(node.op, opset):
        is_other_version = find(node.op, NEWEST_OPSET) is not None
        return [f"{node.op} of opset {opset}" if is_other_version else f"{node.op}"]
    schema = onnx.defs.get_schema(node.op, opset)
    oldest = onnx.defs.get_schema(node.op, max(opset, OLDEST_OPSET))
    if not oldest.since_version <= schema.since_version <= NEWEST_OPSET:
        return [f"{node.op} of opset {opset}"]
    _check_form(node, schema)
    return [f"{node.op} with {setting}" for setting in operator.objections(node.attributes)]


def _check_form(node: Node, schema: OpSchema) -> None:
    required = OpSchema.FormalParameterOption.Single
    # Resize's roi and scales were required in opsets 11 and 12, but exporters left them out.
    needed = schema.inputs[: 1 if node.op == "Resize" else None]
    if (
        not schema.min_input <= len(node.inputs) <= schema.max_input
        or len(node.outputs) > schema.max_output
        or any(p.option == required and not n for p, n in zip(needed, node.inputs, strict=False))
    ):
        raise ValueError(f"{node} has too few or too many inputs or outputs")
    declared: dict[str, Any] = schema.attributes
    for name, value in node.attributes.items():
        if name not in declared or not _is_of_type(value, declared[name].type.name):
            raise ValueError(f"the attribute {name!r} of {node} is unknown or of the wrong type")
    for name, attribute in declared.items():
        if attribute.required and name not in node.attributes:
            raise ValueError(f"{node} lacks the attribute {name!r}")


def _is_of_type(value: Any, kind: str) -> bool:
    if kind.endswith("S"):
        return isinstance(value, list) and all(_is_of_type(item, kind[:-1]) for item in value)
    return isinstance(value, _PYTHON_TYPES.get(kind, object))


def slots(node: Node, opset: int) -> Iterator[tuple[str, Slot]]:
    """Each input that the node has, and what its operator does with it."""
    operator = implementation(node.op, opset)
    return ((name, operator.slot(place)) for place, name in enumerate(node.inputs) if name)


def host_values(graph: Graph) -> set[str]:
    """The values that follow from constants and shapes alone, also those within bodies."""
    known = set(graph.constants)
    _add_host_values(graph, known)
    return known


def _add_host_values(graph: Graph, known: set[str]) -> None:
    for node in graph.nodes:
        data = [name for name, slot in slots(node, graph.opset) if slot != "described"]
        for body in node.bodies.values():
            known.update(body.constants)
            if node.op == "Loop":  # The count of rounds, and the condition that began this one.
                known.update(port.name for port in body.inputs[:2])
            if known.issuperset(data + body.captured):
                known.update(port.name for port in body.inputs)
            _add_host_values(body, known)
            data += [port.name for port in body.outputs]
        if known.issuperset(data) and "random" not in implementation(node.op, graph.opset).traits:
            known.update(node.outputs)


def _type_faults(graph: Graph, host: set[str], outer: dict[str, str]) -> Iterator[str]:
    """Types that the engine lacks are fine on the host, but must never meet a tensor."""
    types = outer | {name: value.dtype.name for name, value in graph.constants.items()}
    for node in graph.nodes:
        is_host = host.issuperset(node.outputs)
        allowed = HOST_TYPES if is_host else dtypes.BY_NAME
        data = [name for name, slot in slots(node, graph.opset) if slot in ("tensor", "value")]
        met = {types[name] for name in data if name in types}
        made = None
        if code := node.attributes.get("to") or node.attributes.get("dtype"):
            made = type_of(code)
        elif isinstance(value := node.attributes.get("value"), np.ndarray):
            made = value.dtype.name
        if made:
            met.add(made)
            types.update(dict.fromkeys(node.outputs, made))
        yield from (f"the type {name} in {node.op}" for name in sorted(met) if name not in allowed)
        for body in node.bodies.values():
            yield from _type_faults(body, host, types)


def eager_only(graph: Graph) -> tuple[str, ...]:
    """The operators that read a tensor's values on the host, which `compile` cannot replay."""
    host, found = host_values(graph), set()
    for node in graph.walk():
        reads_all = "eager" in implementation(node.op, graph.opset).traits
        read = [name for name, slot in slots(node, graph.opset) if reads_all or slot == "host"]
        if node.op == "Loop" and any(node.inputs[1:2]):
            read += [port.name for port in node.attributes["body"].outputs[:1]]
        if not host.issuperset(read):
            found.add(node.op)
    return tuple(sorted(found))
