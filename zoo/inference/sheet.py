"""Many small images in one picture."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.files import atomic_write

GAP_SHADE = 96
ENLARGE_TO = 56  # pixels a side, at least, for each image


def save_sheet(path: Path, images: NDArray[np.float32], columns: int | None = None) -> None:
    """Write images (N, C, H, W) of values from 0 to 1 as a PNG, row by row; square by default."""
    if images.shape[1] != 3:
        images = images.mean(axis=1, keepdims=True)
    count, channels, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    zoom = math.ceil(ENLARGE_TO / max(height, width))
    tiles = np.rint(images.clip(0, 1) * 255).astype(np.uint8).repeat(zoom, 2).repeat(zoom, 3)
    margins = ((0, rows * columns - count), (0, 0), (1, 1), (1, 1))
    tiles = np.pad(tiles, margins, constant_values=GAP_SHADE)
    grid = tiles.reshape(rows, columns, *tiles.shape[1:]).transpose(0, 3, 1, 4, 2)
    sheet = grid.reshape(rows * tiles.shape[2], columns * tiles.shape[3], channels)
    with atomic_write(path) as file:
        Image.fromarray(sheet if channels == 3 else sheet[..., 0]).save(file, format="png")
