"""What a conversion or an export reports when it is done."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from zoo.datasets import Preprocessing
from zoo.errors import printable

_GLUE = "\N{OPEN BOX}"  # A space at which no line breaks.

Sizes = Sequence[int | str | None]


@dataclass
class Summary:
    path: str
    inputs: dict[str, Sizes | None]  # A free size is its name, or None.
    outputs: dict[str, Sizes | None]
    layers: Mapping[str, int]
    weights: int
    classes: int
    preprocessing: str
    unused_weights: Mapping[str, int] | None = None
    check: dict[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        layers = sorted(self.layers.items(), key=lambda item: (-item[1], item[0]))
        rows = [
            *(("Input", f"{name}: {_shape(sizes)}") for name, sizes in self.inputs.items()),
            *(("Output", f"{name}: {_shape(sizes)}") for name, sizes in self.outputs.items()),
            ("Layers", ", ".join(f"{count}{_GLUE}{kind}" for kind, count in layers)),
            ("Weights", f"{self.weights:,} numbers"),
        ]
        if self.unused_weights is not None:
            unused = (f"{name} ({count:,})" for name, count in self.unused_weights.items())
            rows.append(("Unused weights", ", ".join(unused) or "none"))
        rows.append(("Preprocessing", self.preprocessing))
        rows += [("Classes", str(self.classes))] * bool(self.classes)
        for name, error in self.check.items():
            rows.append(("Check", f"{name} agrees to {error:.1e} of its largest value"))
        rows += [("Note", note) for note in self.notes]
        wrap: dict[str, Any] = {"width": 80, "subsequent_indent": " " * 18}
        wrap |= {"break_on_hyphens": False, "break_long_words": False}
        lines = [textwrap.fill(f"  {title:16}{printable(text)}", **wrap) for title, text in rows]
        return "\n".join([f"Wrote {self.path}", *lines]).replace(_GLUE, " ")


def declared_shapes(ports: Sequence[onnx.ValueInfoProto]) -> dict[str, Sizes | None]:
    return {
        port.name: [
            size.dim_value if size.HasField("dim_value") else size.dim_param or None
            for size in port.type.tensor_type.shape.dim
        ]
        for port in ports
    }


def describe(preprocessing: Preprocessing | None) -> str:
    if preprocessing is None:
        return "none stored"
    mean, std = (
        ", ".join(f"{n:.6g}" for n in ns) for ns in (preprocessing.mean, preprocessing.std)
    )
    words = [f"minus ({mean})", f"divided by ({std})"]
    if preprocessing.takes_pictures:
        order = preprocessing.order.upper() if len(preprocessing.mean) == 3 else "grey"
        words[:0] = [order, f"0 to {preprocessing.scale:g}"]
    return ", ".join(words)


def _shape(sizes: Sizes | None) -> str:
    if sizes is None:
        return "any shape"
    return " x ".join("?" if size is None else str(size) for size in sizes) or "a scalar"
