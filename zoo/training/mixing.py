"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019): each image meets a partner."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor, distributed, nn
from zoo.training.phase import Batch, Batches, Rows


class Mixer:
    """A batch's rows pair up from its two ends. One draw serves the whole batch.

    `mixup` and `cutmix` are the parameters of their Beta distributions; with both, each is used
    for half of the batches.
    """

    def __init__(
        self,
        load: Callable[[Rows], Batches],
        rows: Rows,
        *,
        mixup: float,
        cutmix: float,
        image_size: tuple[int, ...],
        classes: int,
        seed: int,
        device: str,
    ) -> None:
        def with_partners(size: int) -> NDArray[np.int64]:
            return np.concatenate([rows(size), size - 1 - rows(size)])

        # A lone worker has every partner already. Others load theirs too.
        self._alone = distributed.get_world_size() == 1
        self._batches = load(rows if self._alone else with_partners)
        self._mixup, self._cutmix, self._image_size = mixup, cutmix, image_size
        self._classes, self._seed, self._device = classes, seed, device

    def __len__(self) -> int:
        return len(self._batches)

    def size(self, index: int) -> int:
        return self._batches.size(index)

    def epoch(self, epoch: int, start: int = 0) -> Iterator[Batch]:
        draws = engine.from_numpy(self._draw(epoch)).to(self._device)
        for index, batch in enumerate(self._batches.epoch(epoch, start), start):
            yield *batch, draws[index]

    def _draw(self, epoch: int) -> NDArray[np.float32]:
        """For each batch: the partner's share everywhere, then its box's first and last corner."""
        random, count = np.random.default_rng([self._seed, epoch]), len(self)
        cuts = random.random(count) < (0.5 if self._mixup and self._cutmix else bool(self._cutmix))
        shares = random.beta(*[np.where(cuts, self._cutmix, self._mixup)] * 2)
        size = np.array(self._image_size)
        reach = np.sqrt(shares * cuts)[:, None] * size / 2
        centres = random.random((count, 2)) * size
        corners = [np.rint(centres + side * reach).clip(0, size) for side in (-1, 1)]
        return np.column_stack([shares * ~cuts, *corners]).astype(np.float32)

    def mix(self, images: Tensor, labels: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
        """Part of the compiled step. Gives images, and probabilities in place of labels."""
        everywhere, top, left, bottom, right = draw.unbind(0)
        down, across = (engine.arange(n, device=self._device).float() for n in self._image_size)
        box = ((down >= top) & (down < bottom))[:, None] & (across >= left) & (across < right)
        share = everywhere + box.float()
        targets = nn.functional.one_hot(labels, self._classes).float()
        return self._blend(images, share), self._blend(targets, share.mean())

    def _blend(self, rows: Tensor, share: Tensor) -> Tensor:
        own, partners = (rows, rows.flip(0)) if self._alone else rows.chunk(2)
        return own * (1 - share) + partners * share
