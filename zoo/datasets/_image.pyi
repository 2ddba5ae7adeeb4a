from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def make_batch(
    images: NDArray[np.uint8],
    samples: NDArray[np.int64],
    mean: Sequence[float],
    std: Sequence[float],
    *,
    shift: int,
    flip: bool,
    seed: int,
    epoch: int,
) -> NDArray[np.float32]: ...
def shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]: ...
def channel_sums(images: NDArray[np.uint8]) -> list[tuple[int, int]]: ...
