from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def make_batch(
    images: NDArray[np.uint8] | NDArray[np.float32],
    samples: NDArray[np.int64],
    crops: NDArray[np.int32],
    mean: Sequence[float],
    std: Sequence[float],
    reflect: bool,
    out: NDArray[np.float32],
) -> None: ...
def draw_crops(
    samples: NDArray[np.int64],
    *,
    shift: int,
    flip: bool,
    alternate: bool,
    vertical_flip: bool,
    quarter_turns: bool,
    seed: int,
    epoch: int,
) -> NDArray[np.int32]: ...
def draw_uniform(sample: int, count: int, seed: int, epoch: int) -> list[float]: ...
def shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]: ...
def channel_sums(images: NDArray[np.uint8]) -> list[tuple[int, int]]: ...
def resize(
    image: NDArray[np.uint8],
    rows: tuple[int, int, int],
    columns: tuple[int, int, int],
    bicubic: bool,
) -> NDArray[np.uint8]: ...
def jitter(
    image: NDArray[np.uint8], brightness: float, contrast: float, saturation: float, hue: float
) -> NDArray[np.uint8]: ...
def view_rgb(arrow_array: object, height: int, width: int) -> NDArray[np.uint8]: ...
