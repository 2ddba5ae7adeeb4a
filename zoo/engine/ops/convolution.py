"""Two-dimensional convolution and its transpose, which are the same three kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from zoo.engine import amp, autograd, devices, dispatch, dtypes
from zoo.engine.dtypes import DType
from zoo.engine.layout import CHANNELS_LAST_ORDER, Shape
from zoo.engine.ops import copying, formula, joining
from zoo.engine.ops.products import add_bias
from zoo.engine.ops.windows import Sizes, check_images, new_images, per_axis, pixels

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


class Passes:
    """The kernels of one convolution of images of `shape`."""

    def __init__(
        self,
        op: str,
        shape: Shape,
        weight: Tensor,
        stride: Shape,
        padding: Shape,
        dilation: Shape,
        groups: int,
        dtype: DType,
    ) -> None:
        # How far the window can move along each axis.
        room = [
            shape[2 + i] + 2 * padding[i] - dilation[i] * (weight.shape[2 + i] - 1) - 1
            for i in (0, 1)
        ]
        if min(room) < 0:
            raise ValueError(
                f"{op}: input of shape {shape} and weight {weight.shape}: "
                "the kernel is larger than the padded image"
            )
        self.op, self.weight, self.dtype, self.input_shape = op, weight, dtype, shape
        self.output_shape = (shape[0], len(weight), *(room[i] // stride[i] + 1 for i in (0, 1)))
        stored = devices.weight_type(weight.device, dtype)
        self.filters = copying.dense(weight.detach(), stored, CHANNELS_LAST_ORDER)
        self.settings: dict[str, Any] = {
            "flops": 2 * math.prod(self.output_shape) * math.prod(weight.shape[1:]),
            "input_shape": shape,
            "output_shape": self.output_shape,
            "window": weight.shape[2:],
            # A longer stride gives the same single step, and would cost the gradient empty phases.
            "stride": [min(stride[i], room[i] + 1) for i in (0, 1)],
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "precision": dtype,
        }

    def _run(
        self, kernel: str, operands: Sequence[Tensor], shape: Shape, dtype: DType, *reads: Tensor
    ) -> Tensor:
        result = new_images(operands[0], shape, dtype)
        if self.input_shape[0] == 0:
            return result.zero_()
        views = tuple(tensor._view for tensor in reads)
        inputs = [pixels(operand) for operand in operands]
        dispatch.launch(kernel, inputs=inputs, output=pixels(result), reads=views, **self.settings)
        return result

    def _pass(self, is_backward: bool, images: Tensor, dtype: DType) -> Tensor:
        if is_backward:
            return self._run("conv2d_input_grad", [images], self.input_shape, dtype, self.filters)
        return self._run("conv2d", [images], self.output_shape, dtype, self.filters)

    def apply(self, input: Tensor, transposed: bool = False) -> Tensor:
        images, filters, weight = input.detach(), self.filters, self.weight

        def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
            sides = [grad, images] if transposed else [images, grad]
            # The weight's gradient comes last, so that its kernel may update the weight.
            return [
                self._pass(not transposed, grad, images.dtype) if needs[0] else None,
                self._run("conv2d_weight_grad", sides, filters.shape, dtypes.float32)
                if needs[1]
                else None,
            ]

        result = self._pass(transposed, images, self.dtype)
        saved = [kept for kept, by in ((images, weight), (filters, input)) if by.requires_grad]
        return autograd.record(self.op, result, [input, weight], rule, saved)


def checked_type(
    op: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    transposed: bool = False,
) -> DType:
    """The result's type, if the tensors suit each other. The input is a batch, of any rank."""
    given = [input, weight] if bias is None else [input, weight, bias]
    dtype = amp.product_type(op, *(formula.tensor_argument(op, x).dtype for x in given))
    shapes = f"input of shape {input.shape} and weight {weight.shape}"
    per_axis(op, "groups", groups, 1)
    if weight.ndim != input.ndim or 0 in weight.shape or len(weight) % groups:
        form = f"in, out / {groups}" if transposed else f"out, in / {groups}"
        raise ValueError(f"{op}: {shapes}: the weight is not ({form}, a size for each axis)")
    outputs, inputs = (len(weight), weight.shape[1] * groups)[:: -1 if transposed else 1]
    if inputs != input.shape[1]:
        raise ValueError(f"{op}: {shapes}: expected {inputs} input channels")
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"{op}: bias of shape {bias.shape} does not suit weight {weight.shape}")
    return dtype


def with_bias(images: Tensor, bias: Tensor | None) -> Tensor:
    return images if bias is None else add_bias(images, bias.reshape(-1, 1, 1))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    check_images("conv2d", input)
    if input.ndim == 3:
        return conv2d(input[None], weight, bias, stride, padding, dilation, groups).squeeze(0)
    dtype = checked_type("conv2d", input, weight, bias, groups)
    steps, gaps = per_axis("conv2d", "stride", stride), per_axis("conv2d", "dilation", dilation)
    margins = per_axis("conv2d", "padding", padding, least=0)
    passes = Passes("conv2d", input.shape, weight, steps, margins, gaps, groups, dtype)
    if _gains_from_blocks(passes):
        return with_bias(_by_blocks(input, weight, steps[0], margins, passes.output_shape), bias)
    return with_bias(passes.apply(input), bias)


def _gains_from_blocks(passes: Passes) -> bool:
    """Whether a strided convolution becomes one for Winograd, with work that pays for copies."""
    given = passes.settings
    (taps, other_taps), (step, other_step) = given["window"], given["stride"]
    is_plain = (other_taps, other_step, given["dilation"], given["groups"]) == (
        taps,
        step,
        (1, 1),
        1,
    )
    if (
        not is_plain
        or step == 1
        or not 2 * step < taps <= 4 * step
        or passes.weight.device != "cpu"
    ):
        return False
    is_wide = passes.input_shape[1] * step**2 >= 8 and passes.output_shape[1] >= 32
    return is_wide and min(passes.output_shape[2:]) >= 12


def _by_blocks(input: Tensor, weight: Tensor, step: int, padding: Shape, shape: Shape) -> Tensor:
    """Space to depth: with each block of `step` by `step` pixels as channels, the stride is 1."""

    def blocks(images: Tensor, top: int, left: int, rows: int, columns: int) -> Tensor:
        count, channels, height, width = images.shape
        padded = joining.pad(
            images, (left, columns * step - width - left, top, rows * step - height - top)
        )
        cut = padded.reshape(count, channels, rows, step, columns, step).permute(0, 2, 4, 3, 5, 1)
        if images is weight:
            return cut.flatten(3).permute(0, 3, 1, 2)
        # One copy of it all would go a block at a time. These go along whole rows.
        return joining.cat([cut[:, :, :, y].flatten(3) for y in range(step)], 3).permute(0, 3, 1, 2)

    taps = -(-weight.shape[2] // step)
    images = blocks(input, padding[0], padding[1], shape[2] + taps - 1, shape[3] + taps - 1)
    return conv2d(images, blocks(weight, 0, 0, taps, taps))
