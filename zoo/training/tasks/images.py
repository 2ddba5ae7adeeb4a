"""What the tasks on images share: the data, its preprocessing, and its batches."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, ClassVar

from zoo import engine
from zoo.datasets import ImageDataset, Loader, Preprocessing, describe, open_dataset
from zoo.datasets.messages import note
from zoo.engine import Tensor
from zoo.errors import ZooError
from zoo.recipes import Recipe
from zoo.training.division import held_out_rows
from zoo.training.phase import Batch, Rows
from zoo.training.tasks.task import Task
from zoo.weights import Header, Inputs

IMAGES_FOR_STATISTICS = 2000


class ImageTask(Task):
    """Batches are (images, labels). Unless `normalise`, pixels run from 0 to 1."""

    unit = "images"
    uses: ClassVar[tuple[str, ...]] = ("image_size", "crop_fraction", "augmentation")
    normalise: ClassVar[bool] = True
    data: ImageDataset

    @classmethod
    def open_data(cls, recipe: Recipe, saved: Header | None, *, trusted: bool) -> ImageDataset:
        return open_dataset(recipe.data, trust_code=trusted)

    @classmethod
    def open_to_score(cls, recipe: Recipe, saved: Header, *, trusted: bool) -> ImageDataset:
        """All of it, if it has no held-out part, unless it is what the weights were trained on."""
        whole = open_dataset(recipe.data, trust_code=trusted, split=False)
        if len(whole.train) or not saved.data_fingerprint:
            return whole
        is_elsewhere = whole.source != saved.recipe.get("data")
        if (divided := whole.divided()).fingerprint == saved.data_fingerprint:
            if is_elsewhere:
                note(f"Taking {whole.name} for the run's own data, and scoring its held-out part.")
            return divided
        rest = whole.held_out_before(saved.held_out_keys or "")
        if is_elsewhere:
            if 0 < len(rest.test) < len(whole.test):
                note(
                    f"Note: {whole.name} shares file names with the run's own data. If it is a "
                    "copy, these scores include training images; leave --data out for true ones."
                )
            return whole
        if len(rest.test):
            note(f"Of the {len(whole.test):,} images there now, scoring those that were held out.")
            return rest
        raise ZooError(
            f"{whole.source} has changed since training, and its held-out images cannot be told "
            "from the others. Put it back as it was, or give --data images that are all new."
        )

    @classmethod
    def describe(cls, recipe: Recipe, data: ImageDataset, initial: Header | None) -> Inputs:
        if initial and initial.preprocessing:
            return Inputs(preprocessing=_sized(initial.preprocessing, recipe))
        preprocessing = data.preprocessing(recipe.image_size)
        if recipe.crop_fraction:
            preprocessing = replace(preprocessing, crop_fraction=recipe.crop_fraction)
        if not cls.normalise:
            channels = data.image_shape[0]
            preprocessing = replace(preprocessing, mean=(0.0,) * channels, std=(1.0,) * channels)
        return Inputs(preprocessing=preprocessing)

    @classmethod
    def preview(cls, recipe: Recipe, initial: Header | None) -> Inputs:
        info = describe(recipe.data, trust_code=True)
        channels = info.image_shape[0]
        plain = Preprocessing(info.image_shape, (0.0,) * channels, (1.0,) * channels)
        preprocessing = _sized((initial and initial.preprocessing) or plain, recipe)
        return Inputs(classes=info.classes, preprocessing=preprocessing)

    @classmethod
    def preview_data(cls, recipe: Recipe) -> dict[str, Any]:
        return asdict(describe(recipe.data, trust_code=True))

    @classmethod
    def settle(cls, recipe: Recipe, data: ImageDataset) -> dict[str, Any]:
        given = recipe.augmentation.model_dump(exclude_none=True)
        return {"augmentation": asdict(data.augmentation) | given}

    @classmethod
    def example(cls, inputs: Inputs, rows: int) -> Batch | None:
        return inputs.image_shape and (engine.zeros((rows, *inputs.image_shape)),)

    def begin(self) -> None:
        """Let a model that has `initialise_from` see some training images, the same everywhere."""
        if hasattr(self.model, "initialise_from"):
            self.model.initialise_from(self.some_images(self.data.train))

    def epochs_between_validations(self) -> int:
        """More than one where the held-out images would otherwise take most of the time."""
        return max(1, len(self.data.test) // len(self.data.train))

    def describe_data(self) -> list[str]:
        data, shape = self.data, "x".join(map(str, self.data.image_shape))
        taken = self.inputs.image_shape or data.image_shape
        resized = f", taken as {'x'.join(map(str, taken))}" if taken != data.image_shape else ""
        return [
            f"{data.name}: {shape} images in {len(data.classes):,} classes{resized}",
            f"{len(data.train):,} to train on, {len(data.test):,} held out",
        ]

    def training_batches(self, rows: Rows | None = None) -> Loader:
        recipe = self.recipe
        changes = recipe.augmentation.model_dump(exclude_none=True)
        return self.loader(
            self.data.train,
            recipe.batch_size,
            augmentation=replace(self.data.augmentation, **changes),
            shuffle=True,
            balance=recipe.balance == "resample",
            rows=rows or self.division.rows,
        )

    def held_out_batches(self) -> Iterable[Batch]:
        """One pass over this worker's held-out images."""
        return self._held_out.epoch(0)

    @cached_property
    def _held_out(self) -> Loader:
        return self.loader(self.data.test, self.held_out_batch_size, rows=held_out_rows)

    def some_images(
        self, split: Any, count: int = IMAGES_FOR_STATISTICS, *, shuffle: bool = True
    ) -> Tensor:
        """Made on the host: a GPU's loader would first upload the whole split."""
        images, _ = next(self.loader(split, count, shuffle=shuffle, device=None).epoch(0))
        return engine.from_numpy(images).to(self.runtime.device)

    def loader(self, split: Any, batch_size: int, **options: Any) -> Loader:
        """Keep it for every epoch, since on a GPU it holds a copy of the split and a plan."""
        how, seed = self.inputs.preprocessing, self.recipe.seed
        options.setdefault("device", self.runtime.device)
        return Loader(split, batch_size, preprocessing=how, seed=seed, **options)


def _sized(preprocessing: Preprocessing, recipe: Recipe) -> Preprocessing:
    if recipe.image_size:
        preprocessing = preprocessing.at_size(recipe.image_size, recipe.image_size)
    return replace(preprocessing, crop_fraction=recipe.crop_fraction or preprocessing.crop_fraction)
