"""A split that lives on the device, and is cropped, mirrored and normalised there.

The host still makes the draws, and sends a few numbers a sample, so both ways give the same images.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.datasets.batches import BatchMaker
from zoo.datasets.splits import Split
from zoo.engine import Tensor

SHARE_OF_FREE_MEMORY = 0.25
# A call costs the host about 300 us, longer than a small model's step, so each makes many batches.
VALUES_A_CALL = 2**22


def fits_on_gpu(split: Split) -> bool:
    """Whether the split leaves most of the GPU's free memory to the model."""
    free, _ = engine.cuda.mem_get_info()
    return 0 < split.images.nbytes <= free * SHARE_OF_FREE_MEMORY


class ResidentSplit:
    def __init__(self, split: Split, maker: BatchMaker, device: str) -> None:
        self._maker, self._device = maker, device
        how = maker.preprocessing
        white = 255 if split.images.dtype == np.uint8 else 1
        # The host would take half a second to put CIFAR's channels last.
        images = self._upload(split.images).contiguous()
        self._images = images.flip(3) if how.order == "bgr" else images
        self._labels = self._upload(split.labels)
        mean, std = (np.multiply(values, white, dtype=np.float32) for values in how.unit_moments)
        if (offsets := how.offsets()) is not None:
            mean = mean + offsets * std
        self._mean, self._std = self._upload(mean), self._upload(std)
        self._run = engine.compile(self._batch)

    def batches(
        self, wanted: Iterator[NDArray[np.int64]], epoch: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """A batch for each array of keys. Neighbours are views of one tensor."""
        for first in wanted:
            more = VALUES_A_CALL // (len(first) * math.prod(self._images.shape[1:])) - 1
            group = [first, *islice(wanted, max(more, 0))]
            images, labels = self.make(np.concatenate(group), epoch)
            sizes = [len(keys) for keys in group]
            yield from zip(images.split(sizes), labels.split(sizes), strict=True)

    def make(self, keys: NDArray[np.int64], epoch: int) -> tuple[Tensor, Tensor]:
        maker = self._maker
        moves = maker.augmentation.draw_moves(keys, maker.seed, epoch)
        draws = engine.from_numpy(np.vstack([keys % len(maker.split), moves.T]))
        images, labels = self._run(draws.to(self._device, non_blocking=True))
        return images.permute(0, 3, 1, 2), labels

    def _upload(self, array: NDArray[np.generic]) -> Tensor:
        """In the array's own layout, unless no tensor can have that."""
        is_usable = array.flags.aligned and min(array.strides) >= 0
        return engine.from_numpy(array if is_usable else array.copy()).to(self._device)

    def _batch(self, draws: Tensor) -> tuple[Tensor, Tensor]:
        """What `crop_image` in `csrc/image/batch.cpp` does, as one gather."""
        _, height, width, channels = self._images.shape
        samples, down, right, mirrored, upside_down, transposed = (
            draws[field].reshape(-1, 1, 1) for field in range(draws.shape[0])
        )
        y = engine.arange(height, device=self._device).reshape(-1, 1) + down
        x = engine.arange(width, device=self._device)
        x = engine.where(mirrored != 0, width - 1 - x, x) + right
        y = engine.where(upside_down != 0, height - 1 - y, y)
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        y, x = _reflected(y, height), _reflected(x, width)
        places = samples * (height * width) + engine.where(
            transposed != 0, x * width + y, y * width + x
        )
        pixels = self._images.reshape(-1, channels).index_select(0, places.reshape(-1))
        values = pixels.reshape(-1, height, width, channels).float()
        if self._maker.augmentation.padding == "black":
            values = engine.where(inside.unsqueeze(3), values, 0.0)
        return (values - self._mean) / self._std, self._labels.index_select(0, draws[0])


def _reflected(position: Tensor, size: int) -> Tensor:
    """One reflection is enough, because a shift is smaller than the image."""
    return size - 1 - (size - 1 - position.abs()).abs()
