"""What convolution and pooling share: their arguments, and images as the kernels see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from zoo.engine import dispatch, layout, tensors
from zoo.engine.dtypes import DType
from zoo.engine.layout import CHANNELS_LAST_ORDER, Shape
from zoo.engine.memory import View

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

# One number for every axis, or one for each. A margin may also be a pair: before and after.
Sizes = int | Sequence[int]
Margins = int | Sequence[Sizes]
LARGEST_SETTING = 2**16
_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def per_axis(op: str, name: str, value: Sizes, rank: int = 2, least: int = 1) -> Shape:
    values = layout.integers(f"{op}'s {name}", [value])
    if len(values) not in (1, rank) or not all(least <= n <= LARGEST_SETTING for n in values):
        raise ValueError(
            f"{op}: {name} must be an integer from {least} to {LARGEST_SETTING}, "
            f"or {rank} of them, not {value}"
        )
    return values * (rank // len(values))


def margins(op: str, padding: Margins, rank: int, least: int = 0) -> list[Shape]:
    """Before and after, for each axis."""
    listed = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(listed) not in (1, rank):
        raise ValueError(f"{op}: padding {padding} does not suit {rank} axes")
    return [per_axis(op, "padding", sides, 2, least) for sides in listed * (rank // len(listed))]


def last_first(pairs: Sequence[Shape]) -> list[int]:
    """Margins as `pad` takes them."""
    return [amount for sides in reversed(pairs) for amount in sides]


def check_images(op: str, input: Tensor, rank: int = 2) -> None:
    """Allow a batch, or one sample."""
    if input.ndim not in (rank + 1, rank + 2) or 0 in input.shape[-rank - 1 :]:
        raise ValueError(
            f"{op}: expected (batch, channels, {_AXES[rank]}), but got shape {input.shape}"
        )


def rank_of(op: str, input: Tensor) -> int:
    """The number of axes after the batch and the channels."""
    if input.ndim - 2 not in _AXES or 0 in input.shape[1:]:
        raise ValueError(
            f"{op}: expected a batch, channels and one to three axes, but got shape {input.shape}"
        )
    return input.ndim - 2


def new_images(like: Tensor, shape: Shape, dtype: DType) -> Tensor:
    return tensors.Tensor.of(dispatch.allocate(shape, dtype, like.device, CHANNELS_LAST_ORDER))


def pixels(images: Tensor) -> View:
    """The images with a row for each pixel and a column for each channel."""
    return images._view.permuted(CHANNELS_LAST_ORDER)
