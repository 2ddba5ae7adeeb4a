"""PyTorch's DataLoader, making the Pillow and tensor calls that torchvision's transforms make."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from zoo.datasets import Augmentation, Preprocessing
from zoo.datasets.augmentation import PixelDraws


@dataclass
class _Photographs:
    samples: list[tuple[str, int]]
    how: Preprocessing
    augmentation: Augmentation

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        with Image.open(path) as file:
            image = file.convert("RGB")
        draws = PixelDraws(self.augmentation, index, random.getrandbits(64), epoch=0)
        top, left, height, width = draws.box(image.height, image.width, aspect=1)
        image = image.crop((left, top, left + width, top + height))
        image = image.resize(self.how.image_shape[1:], Image.Resampling.BILINEAR)
        if random.getrandbits(1):
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        values = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div_(255)
        mean, std = (torch.tensor(moment).view(3, 1, 1) for moment in self.how.unit_moments)
        return values.sub_(mean).div_(std), label


def data_loader(
    samples: list[tuple[str, int]],
    how: Preprocessing,
    augmentation: Augmentation,
    batch_size: int,
    workers: int,
) -> Any:
    return torch.utils.data.DataLoader(
        _Photographs(samples, how, augmentation),
        batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
    )
