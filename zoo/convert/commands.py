"""The work of `zoo convert`: convert, check, write, and sum up."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.convert.caffe.conversion import from_caffe
from zoo.convert.caffe.labels import read_labels
from zoo.convert.graph import OnnxFile
from zoo.convert.metadata import ModelFacts
from zoo.convert.summary import Summary, declared_shapes, describe
from zoo.datasets import Preprocessing
from zoo.errors import ZooError
from zoo.files import check_target


def parse_shapes(options: Sequence[str]) -> dict[str | None, tuple[int, ...]]:
    """Values of --input-shape: sizes between commas or x's, after an optional `NAME=`."""
    shapes: dict[str | None, tuple[int, ...]] = {}
    for option in options:
        match = re.fullmatch(r"(?:(.+)[=:])?([^=:]*)", option)
        words = re.split(r"[\s,xX\u00d7]+", match[2].strip(" ()[],")) if match else []
        if not match or not all(re.fullmatch(r"[1-9][0-9]{0,9}", word) for word in words):
            raise ZooError(
                f"--input-shape {option} is not a shape. Write positive sizes, as in "
                "1,3,224,224 or data=1,3,224,224."
            )
        if match[1] in shapes:
            raise ZooError("--input-shape is given twice for one input. Name each: data=1,3,8,8.")
        shapes[match[1]] = tuple(map(int, words))
    return shapes


def convert_caffe(
    prototxt: Path,
    caffemodel: Path | None,
    out: Path,
    check: tuple[Path, Path] | None,
    **options: Any,
) -> Summary:
    check_target(out, ".onnx", ".safetensors", sources=(prototxt, caffemodel))
    conversion = from_caffe(prototxt, caffemodel, **options)
    file = conversion.file
    agreements = _checked(file, check)
    conversion.save(out)
    summary = summarise(out, file, conversion.facts, conversion.preprocessing)
    summary.layers, summary.unused_weights = conversion.layers, conversion.unused_weights
    summary.check, summary.notes = agreements, [*conversion.notes, *summary.notes]
    return summary


def convert_onnx(
    source: Path,
    out: Path,
    check: tuple[Path, Path] | None,
    preprocessing: Preprocessing | None,
    labels: Path | None,
) -> Summary:
    from zoo.convert.check import check_against
    from zoo.convert.onnx_import import build, read_weights
    from zoo.weights import Weights, write_weights

    check_target(out, ".safetensors", sources=(source,))
    weights = read_weights(source)
    model = build(weights, source)
    facts = ModelFacts.read(model.metadata, source)
    facts.preprocessing = preprocessing or facts.preprocessing
    if labels:
        facts.classes = read_labels(labels)
        if facts.output != "detections" and len(facts.classes) != model.classes:
            raise ZooError(
                f"{labels} names {len(facts.classes)} classes, but {source} has {model.classes}. "
                "Give one line to each."
            )
        if facts.output == "raw" and (model.outputs[0].shape or ())[1:] == (model.classes,):
            facts.output = "logits"  # As names make it when they are given with the Caffe net.
    agreements = check_against(model, *check) if check else {}
    model.metadata |= facts.as_metadata()
    changes = {"classes": facts.classes, "preprocessing": facts.preprocessing}
    header = weights.header.model_copy(update=changes)
    write_weights(out, Weights(header, weights.model, graph=model.graph_bytes()))
    return Summary(
        str(out),
        inputs={port.name: port.shape for port in model.inputs},
        outputs={port.name: port.shape for port in model.outputs},
        layers=model.operator_counts(),
        weights=sum(array.size for array in weights.model.values()),
        classes=len(facts.classes),
        preprocessing=describe(facts.preprocessing),
        check=agreements,
    )


def summarise(out: Path, file: OnnxFile, facts: ModelFacts, preprocessing: str) -> Summary:
    graph = file.outline.graph
    inputs = declared_shapes(graph.input)
    is_fixed = all(sizes and isinstance(sizes[0], int) for sizes in inputs.values())
    return Summary(
        str(out),
        inputs=inputs,
        outputs=declared_shapes(graph.output),
        layers=Counter(node.op_type for node in graph.node if node.op_type != "Constant"),
        weights=sum(array.size for array in file.arrays.values()),
        classes=len(facts.classes),
        preprocessing=preprocessing,
        notes=["The first axis is not free, as the graph works at only that size"] * is_fixed,
    )


def _checked(file: OnnxFile, check: tuple[Path, Path] | None) -> dict[str, float]:
    if check is None:
        return {}
    from zoo.convert.check import check_against
    from zoo.convert.onnx_import import from_onnx

    return check_against(from_onnx(file.outline, file.arrays), *check)
