"""From a module and an example input to a checked ONNX model."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from zoo import engine
from zoo.convert.export import arithmetic, layers, moving, recurrent  # noqa: F401  # The rules.
from zoo.convert.export.recording import Recording, record
from zoo.convert.export.rules import RULES, require
from zoo.convert.export.unifying import Unifier, check_size_one
from zoo.convert.export.values import Inexpressible, Value
from zoo.convert.graph import Graph, OnnxFile, Port
from zoo.convert.metadata import ModelFacts
from zoo.convert.onnx_import import OnnxModel
from zoo.datasets import Preprocessing
from zoo.engine import Tensor, nn
from zoo.engine.plan.trees import map_leaves
from zoo.errors import ZooError, did_you_mean
from zoo.models.modes import evaluating

Example: TypeAlias = "Tensor | NDArray[Any] | Sequence[Example]"
FreeAxes = Mapping[str, Mapping[int, str]]

# Recording runs no kernel, so the large one is free. It exposes a branch on the batch size.
_BATCH_SIZES = (2, 3, 1031)


class _Raised(Inexpressible):
    """The model itself fails at some size."""


def to_onnx(
    model: nn.Module,
    example: Example = (),
    path: str | os.PathLike[str] | None = None,
    *,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    free_axes: FreeAxes | None = None,
    classes: Sequence[str] = (),
    preprocessing: Preprocessing | None = None,
) -> onnx.ModelProto:
    """What `model` computes in eval mode, as ONNX. It is also written to `path`, if given.

    `free_axes` is like {"tokens": {0: "batch", 1: "length"}}. By default the first axis of the
    inputs is the batch. An imported model keeps its own inputs, and needs no example.
    """
    if isinstance(model, OnnxModel):
        file, facts = model.exported(), ModelFacts.read(model.metadata)
    else:
        examples: Any = [example] if _is_tensor(example) else example
        file, facts = trace(model, examples, input_names, output_names, free_axes)
    facts.classes = tuple(classes) or facts.classes
    facts.preprocessing = preprocessing or facts.preprocessing
    facts.write(file.outline)
    if path is not None:
        file.save(Path(path))
    return file.to_proto()


def trace(
    model: nn.Module,
    examples: Sequence[Example],
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    free_axes: FreeAxes | None = None,
) -> tuple[OnnxFile, ModelFacts]:
    title = type(model).__name__
    if not isinstance(model, nn.Module):
        raise ZooError(f"to_onnx takes an nn.Module, not a {title}.")
    device = next((t.device for t in (*model.parameters(), *model.buffers())), "cpu")
    arguments = zip(_parameter_names(model, len(examples)), examples, strict=True)
    leaves = [leaf for name, example in arguments for leaf in _leaves(example, name)]
    inputs = [engine.tensor(leaf, device=device) for _, leaf in leaves]
    names = list(input_names) or [name for name, _ in leaves]

    def forward(*tensors: Tensor) -> Any:
        rest = iter(tensors)
        return model(*map_leaves(lambda x: next(rest) if _is_tensor(x) else x, examples))

    if not inputs or len(set(names)) != len(inputs):
        raise ZooError(f"To export {title}, give an example and a name of its own for each input.")
    labels = _labels(names, inputs, free_axes)
    try:
        with evaluating(model):
            forward(*inputs)  # What it caches on its first call must be real, not traced.
            trials = _trial_sizes(inputs, labels)
            recordings = [_recorded(forward, inputs, labels, sizes) for sizes in trials]
            singles = {}
            for label in trials[0]:
                with suppress(_Raised):  # With no result of its own, it cannot differ from ours.
                    singles[label] = _recorded(forward, inputs, labels, trials[0] | {label: 1})
        graph = Graph([*names, *output_names])
        unifier = Unifier(model, recordings, graph)
        values = [unifier.add_input(i, name, labels[i]) for i, name in enumerate(names)]
        unifier.add_calls()
        for label, single in singles.items():
            check_size_one(recordings, single, label)
        results = list(_leaves(unifier.unified([each.result for each in recordings]), "output"))
        require(results, "it returns no tensor")
    except Inexpressible as error:
        remedy = "Write that step in other ops"
        remedy += ", or fix the sizes with free_axes={}." if "free size" in str(error) else "."
        raise ZooError(f"Cannot export {title}: {error}. {remedy}") from error
    if output_names and len(set(output_names) - set(names)) != len(results):
        raise ZooError(f"{title} has {len(results)} outputs. Give each a name of its own.")
    final_names = output_names or [graph.fresh(name) for name, _ in results]
    file = graph.finish(
        title,
        [Port(name, name, v.shape, v.dtype) for name, v in zip(names, values, strict=True)],
        [Port(n, v.name, v.shape, v.dtype) for n, (_, v) in zip(final_names, results, strict=True)],
    )
    if objection := file.objection():
        raise ZooError(f"Cannot export {title}: ONNX's checker says {objection}")
    shapes = {name: x.shape for name, x in zip(names, inputs, strict=True) if x.numel()}
    return file, ModelFacts(input_shapes=shapes)


def _parameter_names(model: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] if len(names) >= count else [f"input_{index}" for index in range(count)]


def _labels(
    names: list[str], inputs: list[Tensor], free_axes: FreeAxes | None
) -> list[dict[int, str]]:
    """The name of each free axis, for each input."""
    if free_axes is None:
        batch = inputs[0].shape[:1]
        return [{0: "batch"} if batch and x.shape[:1] == batch else {} for x in inputs]
    for name, axes in free_axes.items():
        if name not in names:
            raise ZooError(f"free_axes names no input, '{name}'. {did_you_mean(name, names)}")
        rank = inputs[names.index(name)].ndim
        if not all(0 <= axis < rank for axis in axes):
            raise ZooError(f"free_axes: the axes of '{name}' are 0 to {rank - 1}.")
    return [dict(free_axes.get(name, {})) for name in names]


def _trial_sizes(inputs: list[Tensor], labels: list[dict[int, str]]) -> list[dict[str, int]]:
    """Three sizes for each free axis, chosen so that no axis follows from another."""
    series: dict[str, Sequence[int]] = {}
    for tensor, axes in zip(inputs, labels, strict=True):
        for axis, label in axes.items():
            size, step = max(tensor.shape[axis], 2), len(series) + 1
            other = (size, size + step, 2 * size + step * step + 2)
            series.setdefault(label, _BATCH_SIZES if label == "batch" else other)
    return [{label: sizes[trial] for label, sizes in series.items()} for trial in range(3)]


def _recorded(
    forward: Callable[..., Any],
    inputs: list[Tensor],
    labels: list[dict[int, str]],
    sizes: dict[str, int],
) -> Recording:
    shapes = [
        [sizes[axes[axis]] if axis in axes else size for axis, size in enumerate(tensor.shape)]
        for tensor, axes in zip(inputs, labels, strict=True)
    ]
    try:
        return record(forward, list(zip(inputs, shapes, strict=True)), RULES)
    except (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError) as error:
        if "while tracing" in str(error):
            op = str(error).partition(":")[0]
            raise Inexpressible(f"it reads a tensor's values in Python ({op})") from error
        tried = ", ".join(f"{label} = {size}" for label, size in sizes.items())
        raise _Raised(f"with the free sizes {tried} it raises {error!r}") from error


def _is_tensor(value: object) -> bool:
    return isinstance(value, Value | Tensor | np.ndarray)


def _leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors within tuples, lists and dicts, each with a name. Plain values are left out."""
    if _is_tensor(tree):
        yield name, tree
    elif isinstance(tree, dict):
        for key, item in tree.items():
            yield from _leaves(item, str(key))
    elif isinstance(tree, tuple | list):
        for index, item in enumerate(tree):
            yield from _leaves(item, f"{name}_{index}")
