"""The work of `zoo predict`: many inputs, with progress and skipping, into files."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets import UnreadableImage
from zoo.datasets.messages import note
from zoo.errors import ZooError
from zoo.inference import raw
from zoo.inference.predictor import Predictor
from zoo.inference.results import write_arrays, write_predictions


def predict_all(
    model: Predictor,
    inputs: list[str],
    top: int,
    threshold: float,
    out: Path | None,
    features: Path | None,
) -> list[dict[str, Any]]:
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
        note(f"Wrote {len(predictions):,} predictions to {out}")
    if features:
        arrays: dict[str, Any] = {"features": np.concatenate(rows)}
        if features.suffix.lower() == ".npz":
            arrays["paths"] = np.array([prediction["path"] for prediction in predictions])
        write_arrays(features, arrays)
        note(f"Wrote features of shape {list(arrays['features'].shape)} to {features}")
    return predictions


def save_raw(model: Predictor, inputs: list[str], out: Path) -> dict[str, Any]:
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
        note(f"Skipped: {error}")
        if skipped > max(total / 10, 5):
            raise ZooError(
                f"Too many images are unreadable: {skipped:,} of {total:,}. "
                "Replace, convert or remove them, and run again."
            )

    shown: AbstractContextManager[Callable[[int], None]] = nullcontext(lambda _: None)
    if total > max(batch_size, 4):
        from zoo.datasets.progress import progress  # Rich is slow to import.

        shown = progress(f"Predicting {total:,} inputs", total)
    with shown as show:
        yield count, skip
    if not done:
        raise ZooError(f"None of the {total:,} inputs could be read.")
    if skipped:
        note(f"Skipped {skipped:,} of {total:,} images, which could not be read.")
