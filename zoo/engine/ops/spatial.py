"""Convolution and its transpose along one to three axes, brought down to the 2-D kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from zoo.engine.layout import Shape
from zoo.engine.ops import convolution, joining
from zoo.engine.ops.windows import (
    LARGEST_SETTING,
    Margins,
    Sizes,
    last_first,
    margins,
    per_axis,
    rank_of,
)

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Margins = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The convolution of a batch with one to three axes. Padding may differ before and after."""
    rank = rank_of("conv", input)
    op = f"conv{rank}d"
    convolution.checked_type(op, input, weight, bias, groups)
    steps, gaps = per_axis(op, "stride", stride, rank), per_axis(op, "dilation", dilation, rank)
    sides = margins(op, padding, rank)
    for size, pair, gap, taps in zip(input.shape[2:], sides, gaps, weight.shape[2:], strict=True):
        if size + sum(pair) <= gap * (taps - 1):
            raise ValueError(
                f"{op}: input of shape {input.shape} and weight {weight.shape}: "
                "the kernel is larger than the padded input"
            )
    # The kernels pad two axes, and those evenly.
    even = [min(pair) if axis >= rank - 2 else 0 for axis, pair in enumerate(sides)]
    input = _padded(input, [(a - n, b - n) for (a, b), n in zip(sides, even, strict=True)])

    def flat(images: Tensor, filters: Tensor) -> Tensor:
        settings = _two(steps, 1), _two(tuple(even), 0), _two(gaps, 1)
        return convolution.conv2d(images, filters, bias, *settings, groups)

    if rank == 1:
        return flat(input.unsqueeze(2), weight.unsqueeze(2)).squeeze(2)
    if rank == 2:
        return flat(input, weight)
    filters = weight.transpose(1, 2).flatten(1, 2)
    return _by_slices(input, weight.shape[2], steps[0], gaps[0], groups, lambda x: flat(x, filters))


def conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Margins = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of `conv`. Its padding crops the result, or extends it if negative."""
    rank = rank_of("conv_transpose", input)
    op = f"conv_transpose{rank}d"
    dtype = convolution.checked_type(op, input, weight, bias, groups, transposed=True)
    steps, gaps = per_axis(op, "stride", stride, rank), per_axis(op, "dilation", dilation, rank)
    sides = margins(op, padding, rank, least=-LARGEST_SETTING)
    reach = [gap * (taps - 1) for gap, taps in zip(gaps, weight.shape[2:], strict=True)]
    whole = [(input.shape[2 + i] - 1) * steps[i] + reach[i] + 1 for i in range(rank)]
    if any(
        sum(max(side, 0) for side in pair) >= size for pair, size in zip(sides, whole, strict=True)
    ):
        raise ValueError(f"{op}: padding {padding} leaves nothing of a result of size {whole}")

    # The kernel crops evenly, but can keep up to a stride less one at the end.
    even, sizes, rest = [], [], []
    for size, step, (before, after) in list(zip(whole, steps, sides, strict=True))[-2:]:
        first = max(min(before, after + step - 1), 0)
        last = min(max(after, first - step + 1), first)
        even.append(first)
        sizes.append(size - first - last)
        rest.append((first - before, last - after))

    def flat(images: Tensor, filters: Tensor) -> Tensor:
        shape = (len(images), weight.shape[1] * groups, *_two(tuple(sizes), 1))
        settings = _two(steps, 1), _two(tuple(even), 0), _two(gaps, 1)
        passes = convolution.Passes(op, shape, filters, *settings, groups, dtype)
        return convolution.with_bias(_padded(passes.apply(images, transposed=True), rest), bias)

    if rank == 1:
        return flat(input.unsqueeze(2), weight.unsqueeze(2)).squeeze(2)
    if rank == 2:
        return flat(input, weight)
    # Along the depth, it is a convolution of the input with zeros between its slices.
    spaced = _padded(input.unsqueeze(3), [(0, steps[0] - 1), (0, 0), (0, 0)]).flatten(2, 3)
    spaced = _padded(spaced, [(reach[0], reach[0] - steps[0] + 1), (0, 0), (0, 0)])
    spaced = _padded(spaced, [(-sides[0][0], -sides[0][1]), (0, 0), (0, 0)])
    filters = weight.flip(2).reshape(groups, -1, *weight.shape[1:]).permute(0, 3, 1, 2, 4, 5)
    filters = filters.flatten(0, 2)
    return _by_slices(spaced, weight.shape[2], 1, gaps[0], groups, lambda x: flat(x, filters))


def _two(values: Shape, neutral: int) -> Shape:
    """The settings for height and width."""
    return (neutral, *values)[-2:]


def _padded(input: Tensor, sides: list[tuple[int, int]]) -> Tensor:
    amounts = last_first(sides)
    return joining.pad(input, amounts) if any(amounts) else input


def _by_slices(
    input: Tensor, taps: int, step: int, gap: int, groups: int, flat: Callable[[Tensor], Tensor]
) -> Tensor:
    """Apply a 2-D convolution at each depth, with the slices that it draws on as its channels."""
    batch, channels, depth, *sizes = input.shape
    room = depth - gap * (taps - 1)
    grouped = input.permute(0, 2, 3, 4, 1).reshape(batch, depth, *sizes, groups, channels // groups)
    slices = [grouped[:, tap * gap : tap * gap + room : step] for tap in range(taps)]
    images = joining.cat(slices, -1).flatten(4).flatten(0, 1).permute(0, 3, 1, 2)
    result = flat(images)
    return result.reshape(batch, slices[0].shape[1], *result.shape[1:]).transpose(1, 2)
