"""`zoo predict`."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import options, pixels
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.inference.predictor import Predictor

RAW_FILE = Path("outputs.npz")
ARRAY_FILES = (".npz", ".npy")


def _file(*names: str, help: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=help)


def predict(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A run folder, weights or .onnx file, or a name such as resnet50."
        ),
    ],
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images, folders or .npy files; or text."),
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
    mean: pixels.Mean = None,
    std: pixels.Std = None,
    white: pixels.White = None,
    bgr: pixels.Bgr = None,
    batch_size: options.BatchSize = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Classify images or text, find objects, or save a model's outputs."""
    from zoo.inference.predictor import load

    if raw and features:
        raise ZooError("--raw and --features save different things. Give one at a time.")
    _check_output("--out", out, ARRAY_FILES if raw else (".csv", ".json"), [model, *inputs])
    _check_output("--features", features, ARRAY_FILES, [model, *inputs])
    if raw and out is None and os.path.lexists(RAW_FILE):
        raise ZooError(f"{RAW_FILE} is there already. Name a file to write or replace with --out.")
    changes = pixels.changes(mean, std, white, bgr)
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
                _save_raw(predictor, inputs, out or RAW_FILE)
                if raw
                else _predict(predictor, inputs, top, threshold, out, features)
            )
    if as_json:
        options.print_json(report)
    elif raw:
        _print_outputs(report)
    elif not out:
        from zoo.inference.results import as_lines

        print("\n".join(line for prediction in report for line in as_lines(prediction)))


def _check_output(option: str, path: Path | None, endings: Sequence[str], read: list[str]) -> None:
    """Before the work, so that none is lost."""
    if path is None:
        return
    if path.suffix.lower() not in endings:
        raise ZooError(f"{option} {path}: name a {' or '.join(endings)} file.")
    if not os.access(path.parent, os.W_OK) or os.path.isdir(path):  # noqa: PTH112
        raise ZooError(f"Cannot write {path}. Name a file in a folder that you can write to.")
    if os.path.realpath(path) in map(os.path.realpath, read):
        raise ZooError(f"{option} would replace {path}, which is an input. Name another file.")


def _autocast(device: str, precision: options.Precision | None) -> AbstractContextManager[object]:
    if precision is None:
        return nullcontext()
    from zoo.training.precision import resolve_precision
    from zoo.training.runtime import Runtime

    return Runtime(device, resolve_precision(precision.value, device)).autocast()


def _say(text: object) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say(f"Note: {message}")
        yield


@contextmanager
def _tally(total: int, batch_size: int) -> Iterator[tuple[Callable[..., None], ...]]:
    """Yield two functions: one to count finished inputs, and one to skip an unreadable one."""
    if not total:
        raise ZooError("The inputs hold no images.")
    done = skipped = 0

    def count(more: int) -> None:
        nonlocal done
        done += more
        show(done + skipped)

    def skip(error: ZooError) -> None:
        nonlocal skipped
        if total == 1:
            raise error
        skipped += 1
        _say(f"Skipped: {error}")
        if skipped > max(total / 10, 5):
            raise ZooError(
                f"Too many images are unreadable: {skipped:,} of {total:,}. "
                "Replace, convert or remove them, and run again."
            )

    shown: AbstractContextManager[Callable[[int], None]] = nullcontext(lambda _: None)
    if total > max(batch_size, 4):
        from zoo.datasets.progress import progress

        shown = progress(f"Predicting {total:,} inputs", total)
    with shown as show:
        yield count, skip
    if not done:
        raise ZooError(f"None of the {total:,} inputs could be read.")
    if skipped:
        _say(f"Skipped {skipped:,} of {total:,} images, which could not be read.")


def _predict(
    model: "Predictor",
    inputs: list[str],
    top: int,
    threshold: float,
    out: Path | None,
    features: Path | None,
) -> list[dict[str, Any]]:
    import numpy as np

    from zoo.inference.results import write_arrays, write_predictions

    samples = model.samples(inputs)
    predictions, rows = [], []
    with _tally(len(samples), model.batch_size) as (count, skip):
        for batch in model.batches(samples, features=bool(features), skip=skip):
            predictions += model.describe(batch, top, threshold)
            if batch.features is not None:
                rows.append(batch.features)
            count(len(batch.samples))
    if out:
        write_predictions(out, predictions)
        _say(f"Wrote {len(predictions):,} predictions to {out}")
    if features:
        arrays: dict[str, Any] = {"features": np.concatenate(rows)}
        if features.suffix.lower() == ".npz":
            arrays["paths"] = np.array([prediction["path"] for prediction in predictions])
        write_arrays(features, arrays)
        _say(f"Wrote features of shape {list(arrays['features'].shape)} to {features}")
    return predictions


def _save_raw(model: "Predictor", inputs: list[str], out: Path) -> dict[str, Any]:
    import numpy as np

    from zoo.datasets import UnreadableImage
    from zoo.inference import raw
    from zoo.inference.results import write_arrays

    groups = raw.group(model, inputs)
    runs, paths = [], []
    with _tally(len(groups), model.batch_size) as (count, skip):
        for group in groups:
            try:
                runs.append(raw.run_raw(model, group))
            except UnreadableImage as error:
                skip(error)
            else:
                paths.append(group[0].path)
                count(1)
    arrays = raw.join_runs(runs, model.signature.kind)
    listed = {name: {"shape": a.shape, "dtype": a.dtype.name} for name, a in arrays.items()}
    if len(groups) > 1 and out.suffix.lower() == ".npz":
        arrays.setdefault("paths", np.array(paths))
    write_arrays(out, arrays)
    return {"file": str(out), "inputs": paths, "outputs": listed}


def _print_outputs(report: dict[str, Any]) -> None:
    from zoo.datasets.messages import printable

    print(f"Wrote {report['file']}")
    for name, output in report["outputs"].items():
        print(f"  {printable(name)}: {output['dtype']} {list(output['shape'])}")
