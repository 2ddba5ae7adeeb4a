"""Predictions as text, CSV and JSON, and arrays as NumPy's files."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError, printable
from zoo.files import atomic_write
from zoo.weights import Arrays

Predictions = Sequence[dict[str, Any]]
FIELDS = ("label", "probability", "index")
CORNERS = ("left", "top", "right", "bottom")


def as_lines(prediction: dict[str, Any]) -> Iterator[str]:
    entries = prediction.get("top") or prediction["boxes"]
    yield printable(prediction["path"])
    for entry in entries:
        line = f"  {entry['probability']:7.2%}  {printable(entry['label'])}"
        if "box" in entry:
            line += "  ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*entry["box"])
        yield line
    if not entries:
        yield "  nothing found"


def write_predictions(path: Path, predictions: Predictions) -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps(predictions, indent=2) + "\n"
    else:
        table = io.StringIO()
        csv.writer(table).writerows(_rows(predictions))
        text = table.getvalue()
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _rows(predictions: Predictions) -> Iterator[list[object]]:
    """A heading, then a row for each image or, from a detector, for each box."""
    if "boxes" in predictions[0]:
        yield ["path", *FIELDS, *CORNERS]
        for prediction in predictions:
            for entry in prediction["boxes"]:
                yield [_inert(prediction["path"]), *_cells(entry), *entry["box"]]
        return
    ranks = ["", *(f"_{rank}" for rank in range(2, len(predictions[0]["top"]) + 1))]
    yield ["path", *(field + rank for rank in ranks for field in FIELDS)]
    for prediction in predictions:
        yield [_inert(prediction["path"]), *(c for e in prediction["top"] for c in _cells(e))]


def _cells(entry: dict[str, Any]) -> list[object]:
    return [_inert(entry["label"]), f"{entry['probability']:.6f}", entry["index"]]


def _inert(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_arrays(path: Path, arrays: Arrays) -> None:
    """All of them by name in a .npz file, or the only one in a .npy file."""
    if path.suffix.lower() == ".npy" and len(arrays) > 1:
        raise ZooError(f"{path} holds one array, and there are {len(arrays)}. Name a .npz file.")
    with atomic_write(path) as file:
        if path.suffix.lower() == ".npy":
            [array] = arrays.values()
            np.save(file, np.asarray(array, order="C"))
            return
        # Not np.savez, which would take an output called `file` for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array, order="C"))
