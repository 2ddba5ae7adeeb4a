"""`zoo.load`: a trained model that takes images as users have them (docs/predict.md)."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import Preprocessing, UnreadableImage, imagenet, prepare, read_image
from zoo.datasets.threads import prefetched
from zoo.errors import ZooError
from zoo.inference import ranking
from zoo.inference.inputs import Sample, Sources, gather, listed, unstacked
from zoo.inference.runner import Runner
from zoo.inference.saved import SavedModel, open_model
from zoo.inference.signature import read_signature
from zoo.weights import Arrays

BATCH_SIZE = 16
GENERATIVE_TASKS = ("language", "rbm", "gan")

Prediction = dict[str, Any]
Skip = Callable[[UnreadableImage], None]


class AssumptionWarning(UserWarning):
    """The model's file does not say something that a prediction needs, so the usual is assumed."""


@dataclass(frozen=True)
class Batch:
    """The samples that could be read, and the model's answer: its first output, and features."""

    samples: list[Sample]
    output: NDArray[Any]
    features: NDArray[np.float32] | None = None


def load(
    model: str | Path, *, device: str = "auto", trust_code: bool = False, eager: bool = False
) -> "Predictor":
    """Open a run folder, a weights file, an ONNX file or a pretrained model such as `resnet50`."""
    return Predictor(open_model(model), str(model), device, trust_code=trust_code, eager=eager)


class Predictor:
    """Its methods take a path, a folder, a Pillow image or an array, or a list of these.

    An unreadable image raises, unless `skip` is given: that is called with the error, and the
    image is left out. Assign `classes`, `preprocessing` or `batch_size` to change them.
    """

    def __init__(
        self, saved: SavedModel, name: str, device: str, *, trust_code: bool, eager: bool
    ) -> None:
        header, task = saved.weights.header, saved.recipe.task.name
        if task in GENERATIVE_TASKS:
            raise ZooError(f"{name} makes text or images, and predicts none. Use `zoo sample`.")
        self.takes_text = task == "classify-text"
        code = saved.find_code(trusted=trust_code)
        self.name, self.module, self.header = name, saved.build(code, share=True), header
        self.run = Runner(self.module, code, name, device, eager=eager)
        self.signature = read_signature(saved, self.module)
        self.classes: Sequence[str] = header.classes
        self.batch_size = 1 if self.signature.kind == "detections" else BATCH_SIZE
        if header.preprocessing:
            self.preprocessing = header.preprocessing

    @cached_property
    def preprocessing(self) -> Preprocessing:
        usual = self.signature.usual_preprocessing()
        if usual is None:
            raise ZooError(f"{self.name} does not take one image. Give `zoo predict --raw` arrays.")
        if not self.signature.is_foreign:
            raise ZooError(
                f"{self.name} does not say how to prepare an image. Convert it again with --mean, "
                "or give `zoo predict --raw` arrays."
            )
        warnings.warn(
            f"{self.name} does not say how to prepare an image, so zoo assumes values of 0 to "
            f"{usual.scale:g}, minus {list(usual.mean)}, over {list(usual.std)}. "
            "If it was trained otherwise, give --mean, --std, --white or --bgr.",
            AssumptionWarning,
            stacklevel=2,
        )
        return usual

    def predict(
        self, inputs: Sources, *, top: int = 5, threshold: float = 0.5, skip: Skip | None = None
    ) -> list[Prediction]:
        """For each input, its `path` and `top` classes; from a detector, its `boxes`."""
        batches = self.batches(self.samples(inputs), skip=skip)
        return [one for batch in batches for one in self.describe(batch, top, threshold)]

    def probabilities(self, inputs: Sources, *, skip: Skip | None = None) -> NDArray[np.float32]:
        """Of every class, with a row for each input."""
        batches = self.batches(self.samples(inputs), skip=skip)
        return _joined([self._probabilities(batch) for batch in batches])

    def features(self, inputs: Sources, *, skip: Skip | None = None) -> NDArray[np.float32]:
        """What the model's last layer is given, with a row for each input."""
        batches = self.batches(self.samples(inputs), features=True, skip=skip)
        return _joined([batch.features for batch in batches if batch.features is not None])

    def raw(self, inputs: "Sources | Arrays") -> Arrays:
        """The model's outputs by name. Arrays go in as they are, and images are prepared."""
        from zoo.inference import raw

        runs = [raw.run_raw(self, samples) for samples in raw.group(self, inputs)]
        return raw.join_runs(runs, self.signature.kind)

    def samples(self, inputs: Sources) -> list[Sample]:
        if self.takes_text:
            from zoo.inference.text import gather_texts

            return [Sample(*named) for named in gather_texts(listed(inputs))]
        return list(unstacked(gather(inputs), self.preprocessing))

    def batches(
        self, samples: Sequence[Sample], *, features: bool = False, skip: Skip | None = None
    ) -> Iterator[Batch]:
        """The model's answers in order. The next batch is read while it works on this one."""
        size = self.batch_size
        parts = (samples[first : first + size] for first in range(0, len(samples), size))
        with closing(prefetched(self.read, parts, ahead=1)) as ready:
            for kept, arrays, errors in ready:
                for error in errors:
                    if skip is None:
                        raise error
                    skip(error)
                if kept:
                    outputs = self.run(arrays, features=features)
                    yield Batch(kept, outputs[0], outputs[-1] if features else None)

    def read(
        self, samples: Sequence[Sample]
    ) -> tuple[list[Sample], Sequence[NDArray[Any]], list[UnreadableImage]]:
        """The samples that are readable, the model's arguments for them, and the others' errors."""
        if self.takes_text:
            from zoo.inference.text import encode_texts

            return list(samples), encode_texts(self.header, [str(s.content) for s in samples]), []
        errors: dict[int, UnreadableImage] = {}

        def note(index: int, error: UnreadableImage) -> None:
            path = samples[index].path
            if path and isinstance(samples[index].content, np.ndarray):
                error = UnreadableImage(path, f"{error.cause}. --raw takes arrays as they are")
            errors[index] = error

        contents = [sample.content for sample in samples]
        images = prepare(contents, self.preprocessing, skip=note)
        kept = [sample for index, sample in enumerate(samples) if index not in errors]
        return kept, [self.signature.arranged(images)], list(errors.values())

    def describe(self, batch: Batch, top: int, threshold: float) -> list[Prediction]:
        if self.signature.kind == "detections":
            [sample] = batch.samples
            height, width, _ = read_image(sample.content).shape
            settings = self.classes, threshold, (height, width), self.preprocessing
            return [{"path": sample.path, "boxes": ranking.boxes(batch.output, *settings)}]
        if top < 1:
            raise ValueError(f"top must be at least 1, not {top}")
        rows = self._probabilities(batch)
        self._name_classes(rows.shape[1])
        return [
            {"path": sample.path, "top": ranking.top_classes(row, self.classes, top)}
            for sample, row in zip(batch.samples, rows, strict=True)
        ]

    def _probabilities(self, batch: Batch) -> NDArray[np.float32]:
        output, count = batch.output, len(batch.samples)
        long_axes = sum(size > 1 for size in output.shape[1:])
        is_scores = long_axes == 1 and len(output) == count and output.dtype == np.float32
        if not is_scores or self.signature.kind in ("raw", "detections"):
            raise ZooError(
                f"{self.name} is not a classifier: its output '{self.signature.output_names[0]}' "
                f"of shape {list(output.shape)} is no score for each class. Save it with --raw."
            )
        rows = output.reshape(count, -1)
        with np.errstate(invalid="ignore"):
            rows = rows if self.signature.kind == "probabilities" else ranking.softmax(rows)
        if not np.isfinite(rows).all():
            raise ZooError(f"{self.name} gives NaN or infinite scores. Try other weights.")
        return rows

    def _name_classes(self, count: int) -> None:
        if not self.classes and count == len(imagenet.names()):
            self.classes = imagenet.names()
            warnings.warn(
                f"{self.name} has no class names, so zoo shows ImageNet's. --labels gives others.",
                AssumptionWarning,
                stacklevel=2,
            )
        if self.classes and len(self.classes) != count:
            raise ZooError(
                f"{self.name} has {count:,} classes, but there are {len(self.classes):,} names. "
                "Give --labels a file with a line for each class."
            )

    def override_preprocessing(self, **changes: Any) -> None:
        """Change some fields of `preprocessing`. One mean or deviation serves every channel."""
        base = self.header.preprocessing or self.signature.usual_preprocessing()
        if base is None:
            raise ZooError(f"{self.name} does not take one image, so it has no preprocessing.")
        for name in {"mean", "std"} & changes.keys():
            values = tuple(changes[name])
            changes[name] = values * base.image_shape[0] if len(values) == 1 else values
        white, mean = changes.get("scale", base.scale), max(map(abs, changes.get("mean") or [0]))
        is_misfit = mean > white or (white == 255 and 0 < mean < 1)
        if is_misfit and base.takes_pictures and "scale" not in changes:
            raise ZooError(
                f"A mean of {mean:g} does not suit {self.name}, whose pixels run from 0 to "
                f"{white:g}. Add --white {255 if mean > white else 1}."
            )
        std = max(changes.get("std") or [0])
        if white == 1 and std > 10 and base.takes_pictures and "scale" not in changes:
            raise ZooError(
                f"Dividing by {std:g} does not suit {self.name}, whose pixels run from 0 to 1. "
                "Add --white 255."
            )
        if not self.header.preprocessing:  # Half of ImageNet's convention would suit no model.
            changes = {"mean": (0.0,) * len(base.mean), "std": (1.0,) * len(base.std)} | changes
        try:
            self.preprocessing = replace(base, **changes)
        except ValueError as error:
            raise ZooError(f"That is no preprocessing for {self.name}: {error}.") from error


def _joined(rows: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    return np.concatenate(rows) if rows else np.empty((0, 0), np.float32)
