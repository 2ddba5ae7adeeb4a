"""`zoo predict`."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import options, pixels
from zoo.errors import ZooError

RAW_FILE = Path("outputs.npz")
ARRAY_FILES = (".npz", ".npy")


def _file(*names: str, help: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=help)


def predict(
    model: options.Model,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT", help="Images, folders or .npy files; or text."),
    ],
    out: Annotated[
        Path | None, _file("--out", "-o", help="Write .csv or .json; with --raw, .npz or .npy.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="Classes to show.")] = 5,
    threshold: Annotated[
        float, typer.Option(metavar="P", min=0, max=1, help="The least score of a detector's box.")
    ] = 0.5,
    features: Annotated[Path | None, _file(help="Save embeddings, as .npz or .npy.")] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Save the model's named outputs as they are.")
    ] = False,
    labels: Annotated[Path | None, _file(help="Class names, one on each line.")] = None,
    white: pixels.White = None,
    mean: pixels.Mean = None,
    std: pixels.Std = None,
    scale: pixels.Scale = None,
    bgr: pixels.Bgr = None,
    batch_size: options.BatchSize = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Classify images or text, find objects, or save a model's outputs."""
    from zoo.files import check_target
    from zoo.inference.commands import predict_all, save_raw
    from zoo.inference.predictor import load

    if raw and features:
        raise ZooError("--raw and --features save different things. Give one at a time.")
    if out:
        check_target(out, *(ARRAY_FILES if raw else (".csv", ".json")), sources=[model, *inputs])
    if features:
        check_target(features, *ARRAY_FILES, sources=[model, *inputs])
    if raw and out is None and os.path.lexists(RAW_FILE):
        raise ZooError(f"{RAW_FILE} is there already. Name a file to write or replace with --out.")
    changes = pixels.changes(white, mean, std, scale, bgr)
    with options.only_json(as_json), _plain_warnings():
        predictor = load(model, device=device.value, trust_code=trust_code, eager=eager)
        if changes:
            predictor.override_preprocessing(**changes)
        if labels:
            from zoo.convert.caffe.labels import read_labels

            predictor.classes = read_labels(labels)
        predictor.batch_size = batch_size or predictor.batch_size
        with _autocast(predictor.run.device, precision):
            report: Any = (
                save_raw(predictor, inputs, out or RAW_FILE)
                if raw
                else predict_all(predictor, inputs, top, threshold, out, features)
            )
    if as_json:
        options.print_json(report)
    elif raw:
        _print_outputs(report)
    elif not out:
        from zoo.inference.results import as_lines

        print("\n".join(line for prediction in report for line in as_lines(prediction)))


def _autocast(device: str, precision: options.Precision | None) -> AbstractContextManager[object]:
    if precision is None:
        return nullcontext()
    from zoo.training.precision import resolve_precision
    from zoo.training.runtime import Runtime

    return Runtime(device, resolve_precision(precision.value, device)).autocast()


@contextmanager
def _plain_warnings() -> Iterator[None]:
    from zoo.datasets.messages import note

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(f"Note: {message}")
        yield


def _print_outputs(report: dict[str, Any]) -> None:
    from zoo.errors import printable

    print(f"Wrote {report['file']}")
    for name, output in report["outputs"].items():
        print(f"  {printable(name)}: {output['dtype']} {list(output['shape'])}")
