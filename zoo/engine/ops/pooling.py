"""Max and average pooling. All forms come down to a list of windows along each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from zoo.engine import autograd, dispatch, dtypes
from zoo.engine.layout import Shape
from zoo.engine.ops.windows import (
    Margins,
    Sizes,
    check_images,
    margins,
    new_images,
    per_axis,
    pixels,
    rank_of,
)

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

    Pool = Callable[..., Tensor]


class Axis(NamedTuple):
    # For each window: its first position inside the image, its end, and what an average divides by.
    windows: list[tuple[int, int, int]]
    gap: int = 1


def _untouched(size: int) -> Axis:
    return Axis([(place, place + 1, 1) for place in range(size)])


def _pool(op: str, input: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Pool the last axes of a batch or of one sample."""
    if not input.is_floating_point():
        raise TypeError(f"{op}: needs a floating-point tensor, not {input.dtype}. Call .float().")
    if input.ndim == len(axes) + 1:
        return _pool(op, input[None], axes).squeeze(0)
    if len(axes) == 1:
        return _pool(op, input.unsqueeze(2), [_untouched(1), *axes]).squeeze(2)
    if len(axes) == 2:
        return _pool2d("max_pool2d" if "max" in op else "avg_pool2d", input, axes)
    # Both the largest and the mean of a box can be taken slice by slice, and then across slices.
    batch, channels, depth = input.shape[:3]
    slices = _pool(op, input.transpose(1, 2).flatten(0, 1), axes[1:])
    area = slices.shape[2] * slices.shape[3]
    columns = slices.reshape(batch, depth, channels, area).transpose(1, 2)
    result = _pool(op, columns, [axes[0], _untouched(area)])
    return result.reshape(*result.shape[:3], *slices.shape[2:])


def _pool2d(kernel: str, input: Tensor, axes: Sequence[Axis]) -> Tensor:
    large, dtype = input.shape, input.dtype
    if large[2] * large[3] >= 2**31:
        raise ValueError(f"{kernel}: an image of shape {large} has more than 2**31 pixels")
    result = new_images(input, (*large[:2], *(len(axis.windows) for axis in axes)), dtype)
    has_winners = kernel == "max_pool2d" and autograd.is_recording(input)
    # A GPU names a winner in one byte, if four bits for each axis tell a window's pixels apart.
    is_small = input.device == "cuda" and all(
        end - start <= 16 for axis in axes for start, end, _ in axis.windows
    )
    winner_type = dtypes.uint8 if is_small else dtypes.int32
    winners = (new_images(input, result.shape, winner_type)._view,) if has_winners else ()
    settings: dict[str, Any] = {"images": large[0], "channels": large[1], "size": large[2:]}
    settings |= {"step": [axis.gap for axis in axes], "has_winners": has_winners}
    settings["winner_bytes"] = winner_type.itemsize
    for name, axis in zip(("rows", "columns"), axes, strict=True):
        settings[name] = [number for window in axis.windows for number in window]

    def run(kernel: str, source: Tensor, target: Tensor, **roles: Any) -> Tensor:
        if large[0]:
            dispatch.launch(
                kernel, inputs=[pixels(source)], output=pixels(target), **roles, **settings
            )
        return target

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        return [run(f"{kernel}_grad", grad, new_images(grad, large, dtype), reads=winners)]

    return autograd.record(kernel, run(kernel, input, result, writes=winners), [input], rule)


def _sliding(
    size: int, taps: int, step: int, sides: Shape, gap: int, ceil_mode: bool, count_padding: bool
) -> Axis:
    span, padded = gap * (taps - 1) + 1, size + sides[1]
    starts = range(-sides[0], padded - span + (step if ceil_mode else 1), step)
    if ceil_mode and starts and starts[-1] >= size:
        starts = starts[:-1]
    windows = []
    for start in starts:
        first, end = start if start >= 0 else start % gap, min(start + span, size)
        counted = (start, min(start + span, padded)) if count_padding else (first, end)
        windows.append((first, end, len(range(*counted, gap))))
    return Axis(windows, gap)


def _slide(
    kind: str,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Margins,
    dilation: Sizes,
    ceil_mode: bool,
    count_padding: bool = False,
) -> Tensor:
    rank = rank_of(kind, input)
    op = f"{kind}{rank}d"
    kernel = per_axis(op, "kernel_size", kernel_size, rank)
    steps = kernel if stride is None else per_axis(op, "stride", stride, rank)
    sides, gaps = margins(op, padding, rank), per_axis(op, "dilation", dilation, rank)
    settings = zip(input.shape[2:], kernel, steps, sides, gaps, strict=True)
    axes = [_sliding(*setting, ceil_mode, count_padding) for setting in settings]
    if not all(windows and all(first < end for first, end, _ in windows) for windows, _ in axes):
        raise ValueError(
            f"{op}: window {kernel} with padding {padding} does not fit shape {input.shape}"
        )
    return _pool(op, input, axes)


def max_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Margins = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Pool a batch with one to three axes. Padding may differ before and after."""
    return _slide("max_pool", input, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Margins = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Pool a batch with one to three axes. Padding may differ before and after."""
    settings = kernel_size, stride, padding, dilation, ceil_mode, count_include_pad
    return _slide("avg_pool", input, *settings)


def _as_in_pytorch(
    pool: Pool,
    op: str,
    rank: int,
    input: Tensor,
    size: Sizes,
    stride: object,
    padding: Sizes,
    *rest: object,
) -> Tensor:
    """Take one sample too, and pad evenly, by at most half a window."""
    check_images(op, input, rank)
    kernel, sides = (
        per_axis(op, "kernel_size", size, rank),
        per_axis(op, "padding", padding, rank, 0),
    )
    if any(2 * side > taps for side, taps in zip(sides, kernel, strict=True)):
        raise ValueError(f"{op}: window {kernel} does not fit padding {sides}, over half its size")
    if input.ndim == rank + 1:
        return pool(input[None], kernel, stride, sides, *rest).squeeze(0)
    return pool(input, kernel, stride, sides, *rest)


def _max_pool(rank: int) -> Pool:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        settings = kernel_size, stride, padding, dilation, ceil_mode
        return _as_in_pytorch(max_pool, f"max_pool{rank}d", rank, input, *settings)

    return pool


def _avg_pool(rank: int) -> Pool:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        settings = kernel_size, stride, padding, 1, ceil_mode, count_include_pad
        return _as_in_pytorch(avg_pool, f"avg_pool{rank}d", rank, input, *settings)

    return pool


def _adaptive(kind: str, rank: int) -> Pool:
    op = f"adaptive_{kind}_pool{rank}d"

    def pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        check_images(op, input, rank)
        sizes = input.shape[-rank:]
        asked = output_size if isinstance(output_size, Sequence) else [output_size] * rank
        filled = [sizes[i % rank] if n is None else n for i, n in enumerate(asked)]
        axes = []
        for size, count in zip(sizes, per_axis(op, "output_size", filled, rank), strict=True):
            spans = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
            axes.append(Axis([(start, end, end - start) for start, end in spans]))
        return _pool(op, input, axes)

    return pool


max_pool1d, max_pool2d, max_pool3d = _max_pool(1), _max_pool(2), _max_pool(3)
avg_pool1d, avg_pool2d, avg_pool3d = _avg_pool(1), _avg_pool(2), _avg_pool(3)
adaptive_max_pool1d, adaptive_avg_pool1d = _adaptive("max", 1), _adaptive("avg", 1)
adaptive_max_pool2d, adaptive_avg_pool2d = _adaptive("max", 2), _adaptive("avg", 2)
adaptive_max_pool3d, adaptive_avg_pool3d = _adaptive("max", 3), _adaptive("avg", 3)
