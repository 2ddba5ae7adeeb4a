"""What convolution and pooling share: their arguments, and images as the kernels see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from zoo.engine import dispatch, layout, tensors
from zoo.engine.devices import Device
from zoo.engine.dtypes import DType
from zoo.engine.layout import CHANNELS_LAST_ORDER, Shape
from zoo.engine.memory import View

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

Pair = int | Sequence[int]
LARGEST_SETTING = 2**16


def pair(op: str, name: str, value: Pair, least: int = 1) -> Shape:
    values = layout.integers(f"{op}'s {name}", [value])
    if len(values) not in (1, 2) or not all(least <= n <= LARGEST_SETTING for n in values):
        raise ValueError(
            f"{op}: {name} must be one or two numbers from {least} to {LARGEST_SETTING}, "
            f"not {value}"
        )
    return values[0], values[-1]


def check_images(op: str, input: Tensor) -> None:
    if input.ndim not in (3, 4) or 0 in input.shape[-3:]:
        raise ValueError(
            f"{op}: expected (batch, channels, height, width), but got shape {input.shape}"
        )


def new_images(shape: Shape, dtype: DType, device: Device) -> Tensor:
    return tensors.Tensor.of(dispatch.allocate(shape, dtype, device, CHANNELS_LAST_ORDER))


def pixels(images: Tensor) -> View:
    """The images with a row for each pixel and a column for each channel."""
    return images._view.permuted(CHANNELS_LAST_ORDER)
