"""The steps of an import, from a protobuf message to a checked graph and its weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import onnx

from zoo.convert.onnx_import import checks, functions, reading, state
from zoo.convert.onnx_import.graph import Array, Graph
from zoo.errors import ZooError

Source = str | Path | onnx.ModelProto

_MOST_LISTED = 50


@contextmanager
def malformed(origin: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise ZooError(f"Cannot import {origin}: {str(error).rstrip('.')}.") from error


def name_of(source: Source) -> str:
    return "the ONNX model" if isinstance(source, onnx.ModelProto) else str(source)


def load(source: Source, given: Mapping[str, Array] | None = None) -> state.Imported:
    """`given` holds values for initializers, in place of their own."""
    path = None if isinstance(source, onnx.ModelProto) else Path(source)
    model = source if isinstance(source, onnx.ModelProto) else reading.read_file(Path(source))
    external, arrays = reading.files_beside(path), dict(given or {})
    with malformed(name_of(source)):
        for tensor in model.graph.initializer:
            if tensor.name not in arrays:
                arrays[tensor.name] = reading.read_tensor(tensor, external)
        flat = functions.inlined(model, arrays)
        graph = reading.read_graph(flat, reading.standard_opset(model), external, arrays)
        check(graph, name_of(source))
        return state.separate(graph, reading.metadata(model), model.producer_name == "pytorch")


def check(graph: Graph, origin: str) -> None:
    newest = onnx.defs.onnx_opset_version()
    if graph.opset > newest:
        raise ValueError(
            f"it has opset {graph.opset}, and the onnx package knows those up to {newest}. "
            "Upgrade that package, or export with an older opset"
        )
    if not graph.outputs:
        raise ValueError("it has no outputs")
    if graph.captured:
        raise ValueError(f"it uses {graph.captured[0]!r}, which nothing in it defines")
    if faults := checks.unsupported(graph):
        lines = [
            # Names come from the file, and must not reach the terminal as control codes.
            f"  {fault if fault.isprintable() else repr(fault)}"
            + (f" ({n} times)" if n > 1 else "")
            for fault, n in sorted(faults.items())
        ]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
        raise ZooError(
            "\n".join([f"Cannot import {origin}. It uses what zoo does not support:", *lines])
            + f"\nExport it without these, in float32 and opset {checks.OLDEST_OPSET} or later. "
            "docs/onnx.md lists the operators."
        )
