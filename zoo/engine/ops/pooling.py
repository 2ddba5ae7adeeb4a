"""Max and average pooling. All forms come down to a list of windows along each axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from zoo.engine import autograd, dispatch, dtypes
from zoo.engine.layout import Shape
from zoo.engine.ops import formula
from zoo.engine.ops.windows import Pair, check_images, new_images, pair, pixels

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

# The first position inside the image, the end, and what an average divides by.
Window = tuple[int, int, int]


def _check(op: str, input: Tensor) -> None:
    check_images(op, formula.tensor_argument(op, input))
    if not input.is_floating_point():
        raise TypeError(f"{op}: needs a floating-point tensor, not {input.dtype}. Call .float().")
    if input.shape[-2] * input.shape[-1] >= 2**31:
        raise ValueError(f"{op}: an image of shape {input.shape} has more than 2**31 pixels")


def _pool(kernel: str, input: Tensor, axes: Sequence[list[Window]], step: Shape = (1, 1)) -> Tensor:
    if input.ndim == 3:
        return _pool(kernel, input[None], axes, step).squeeze(0)
    large, dtype, device = input.shape, input.dtype, input.device
    result = new_images((*large[:2], len(axes[0]), len(axes[1])), dtype, device)
    winners = (
        (new_images(result.shape, dtypes.int32, device)._view,) if kernel == "max_pool2d" else ()
    )
    settings: dict[str, Any] = {"images": large[0], "size": large[2:], "step": step}
    for name, windows in zip(("rows", "columns"), axes, strict=True):
        settings[name] = [number for window in windows for number in window]

    def run(kernel: str, source: Tensor, target: Tensor, **roles: Any) -> Tensor:
        if large[0]:
            dispatch.launch(
                kernel, inputs=[pixels(source)], output=pixels(target), **roles, **settings
            )
        return target

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        return [run(f"{kernel}_grad", grad, new_images(large, dtype, device), reads=winners)]

    return autograd.record(kernel, run(kernel, input, result, writes=winners), [input], rule)


def _sliding(
    op: str,
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    dilation: Shape,
    ceil_mode: bool,
    count_padding: bool = False,
) -> list[list[Window]]:
    _check(op, input)
    kernels = pair(op, "kernel_size", kernel_size)
    steps = kernels if stride is None else pair(op, "stride", stride)
    margins = pair(op, "padding", padding, least=0)
    axes = []
    for size, kernel, step, margin, gap in zip(
        input.shape[-2:], kernels, steps, margins, dilation, strict=True
    ):
        span = gap * (kernel - 1) + 1
        limit = size + margin - span + (step if ceil_mode else 1)
        windows = []
        for start in range(-margin, min(limit, size), step):
            first, end = start if start >= 0 else start % gap, min(start + span, size)
            padded = min(start + span, size + margin) - start
            windows.append((first, end, padded if count_padding else end - first))
        if 2 * margin > kernel or not windows or any(first >= end for first, end, _ in windows):
            raise ValueError(
                f"{op}: window {kernels} with padding {margins} does not fit shape {input.shape}"
            )
        axes.append(windows)
    return axes


def _adaptive(
    op: str, input: Tensor, output_size: int | Sequence[int | None]
) -> list[list[Window]]:
    _check(op, input)
    asked = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
    filled = [input.shape[-2 + min(i, 1)] if n is None else n for i, n in enumerate(asked)]
    axes = []
    for size, count in zip(input.shape[-2:], pair(op, "output_size", filled), strict=True):
        spans = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        axes.append([(start, end, end - start) for start, end in spans])
    return axes


def max_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    gaps = pair("max_pool2d", "dilation", dilation)
    axes = _sliding("max_pool2d", input, kernel_size, stride, padding, gaps, ceil_mode)
    return _pool("max_pool2d", input, axes, gaps)


def avg_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    axes = _sliding(
        "avg_pool2d", input, kernel_size, stride, padding, (1, 1), ceil_mode, count_include_pad
    )
    return _pool("avg_pool2d", input, axes)


def adaptive_max_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    return _pool("max_pool2d", input, _adaptive("adaptive_max_pool2d", input, output_size))


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    return _pool("avg_pool2d", input, _adaptive("adaptive_avg_pool2d", input, output_size))
