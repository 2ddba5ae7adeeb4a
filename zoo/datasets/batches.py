"""Making one batch on the host."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.datasets import _image
from zoo.datasets.augmentation import Augmentation, PixelDraws
from zoo.datasets.decode import Pixels
from zoo.datasets.messages import some
from zoo.datasets.preprocessing import Preprocessing
from zoo.datasets.splits import Split, StoredSplit, too_many_unreadable
from zoo.datasets.threads import in_parallel
from zoo.errors import ZooError

Arrays = tuple[NDArray[np.float32], NDArray[np.int64]]

MAX_STAND_INS = 20


@dataclass(frozen=True, eq=False)
class BatchMaker:
    """A batch is asked for by keys: samples' indices, plus the split's length for each repeat.

    In `training`, JPEGs may be decoded at a reduced scale, and another sample stands in for an
    unreadable one, so that batches keep their sizes. Otherwise it is left out.
    """

    split: Split | StoredSplit
    preprocessing: Preprocessing
    augmentation: Augmentation
    seed: int
    training: bool

    def __post_init__(self) -> None:
        _, height, width = self.preprocessing.image_shape
        if self.augmentation.quarter_turns and height != width:
            raise ZooError(
                f"Quarter turns need square images, but these are {height}x{width}. "
                "Set augmentation.quarter_turns=false."
            )
        found, wanted = getattr(self.split, "columns", ()), self.preprocessing.columns
        if found and wanted and found != wanted:
            raise ZooError(
                f"The table's columns are {some(found)}, and the model takes {some(wanted)}. "
                "Give it the columns of the training data, in their order."
            )
        if self.ready_split is None and not (
            self.split.holds_pictures and self.preprocessing.takes_pictures
        ):
            raise ZooError(
                f"The data has the shape {list(self.split.image_shape)} and the model takes "
                f"{list(self.preprocessing.image_shape)}. Only 8-bit grey or colour images can be "
                "resized, cropped at random or recoloured: train at the data's own shape, without "
                "crop_area, jitter and hue."
            )

    @property
    def ready_split(self) -> Split | None:
        """The split, if it is in memory and its pixels need only be moved and normalised."""
        split, how = self.split, self.preprocessing
        if not isinstance(split, Split) or split.image_shape != how.image_shape:
            return None
        same_kind = (split.images.dtype == np.float32) == (how.resize == "none")
        unchanged = how.crop_fraction == 1 and not self.augmentation.changes_pixels
        return split if same_kind and unchanged else None

    def make(self, keys: NDArray[np.int64], epoch: int) -> Arrays:
        """Images, shaped NCHW and channels-last in memory, and labels."""
        how, reflect = self.preprocessing, self.augmentation.padding == "reflect"
        samples = keys % max(len(self.split), 1)
        moves = self.augmentation.draw_moves(keys, self.seed, epoch)
        batch = how.empty_batch(len(keys))

        def fill(row: int) -> int:
            sample, pixels = self._sample_or_stand_in(int(samples[row]), int(keys[row]), epoch)
            if pixels is None:
                return -1
            how.normalise(pixels, batch[row], moves[row], reflect)
            return sample

        if (ready := self.ready_split) is not None:
            images = how.in_order(ready.images)
            _image.make_batch(images, samples, moves, *how.unit_moments, reflect, batch)
        else:
            samples = np.array(in_parallel(fill, len(keys)), np.int64)
            if not (readable := samples >= 0).all():
                batch, samples = batch[readable], samples[readable]
        return how.finish(batch), self.split.labels[samples]

    def _sample_or_stand_in(self, sample: int, key: int, epoch: int) -> tuple[int, Pixels | None]:
        draws = PixelDraws(self.augmentation, key, self.seed, epoch)
        pixels = self._pixels(sample, draws)
        if pixels is not None or not self.training:
            return sample, pixels
        for draw in _image.draw_uniform(key, MAX_STAND_INS, self.seed ^ 1, epoch):
            sample = int(draw * len(self.split))
            if (pixels := self._pixels(sample, draws)) is not None:
                return sample, pixels
        assert isinstance(self.split, StoredSplit)
        among = f"so far, with {MAX_STAND_INS} in a row"
        raise too_many_unreadable(self.split.store, dict(self.split.skipped), among)

    def _pixels(self, sample: int, draws: PixelDraws) -> Pixels | None:
        how, random_crop = self.preprocessing, self.augmentation.crop_area < 1
        _, rows, columns = how.image_shape

        def reduction(height: int, width: int) -> float:
            """As far as leaves the crop a pixel for each of the model's."""
            if not random_crop:
                resized_height, resized_width = how.resized_size(height, width)
                return min(height / resized_height, width / resized_width)
            box_height, box_width = draws.box_size(height, width, columns / rows)
            return min(box_height / rows, box_width / columns)

        pixels = self.split.read(sample, reduction if self.training else None)
        if pixels is None:
            return None
        if not random_crop:
            return draws.recolour(how.fit(pixels))
        top, left, height, width = draws.box(len(pixels), pixels.shape[1], columns / rows)
        return draws.recolour(how.stretch(pixels[top : top + height, left : left + width]))
