"""Two-dimensional convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from zoo.engine import amp, autograd, devices, dispatch, dtypes
from zoo.engine.layout import CHANNELS_LAST_ORDER
from zoo.engine.ops import copying, formula
from zoo.engine.ops.products import add_bias
from zoo.engine.ops.windows import Pair, check_images, new_images, pair, pixels

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    given = [input, weight] if bias is None else [input, weight, bias]
    dtype = amp.product_type("conv2d", *(formula.tensor_argument("conv2d", x).dtype for x in given))
    check_images("conv2d", input)
    if input.ndim == 3:
        return conv2d(input[None], weight, bias, stride, padding, dilation, groups).squeeze(0)
    shapes = f"input of shape {input.shape} and weight {weight.shape}"
    groups = pair("conv2d", "groups", groups)[0]
    if weight.ndim != 4 or 0 in weight.shape or weight.shape[0] % groups:
        raise ValueError(f"conv2d: {shapes}: the weight is not (out, in / {groups}, height, width)")
    if weight.shape[1] * groups != input.shape[1]:
        raise ValueError(f"conv2d: {shapes}: expected {weight.shape[1] * groups} input channels")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"conv2d: bias of shape {bias.shape} does not suit weight {weight.shape}")
    steps, gaps = pair("conv2d", "stride", stride), pair("conv2d", "dilation", dilation)
    margins = pair("conv2d", "padding", padding, least=0)
    # How far the window can move along each axis.
    room = [
        input.shape[2 + i] + 2 * margins[i] - gaps[i] * (weight.shape[2 + i] - 1) - 1
        for i in (0, 1)
    ]
    if min(room) < 0:
        raise ValueError(f"conv2d: {shapes}: the kernel is larger than the padded image")
    shape = (input.shape[0], weight.shape[0], room[0] // steps[0] + 1, room[1] // steps[1] + 1)
    settings: dict[str, Any] = {
        "flops": 2 * math.prod(shape) * math.prod(weight.shape[1:]),
        "input_shape": input.shape,
        "output_shape": shape,
        "window": weight.shape[2:],
        # A longer stride gives the same single step, and would cost the gradient empty phases.
        "stride": [min(steps[i], room[i] + 1) for i in (0, 1)],
        "padding": margins,
        "dilation": gaps,
        "groups": groups,
        "precision": dtype,
    }
    images, device = input.detach(), input.device
    filters = copying.dense(
        weight.detach(), devices.weight_type(device, dtype), CHANNELS_LAST_ORDER
    )

    def run(kernel: str, operands: Sequence[Tensor], result: Tensor, *reads: Tensor) -> Tensor:
        if shape[0] == 0:
            return result.zero_()
        views = tuple(tensor._view for tensor in reads)
        inputs = [pixels(operand) for operand in operands]
        dispatch.launch(kernel, inputs=inputs, output=pixels(result), reads=views, **settings)
        return result

    def rule(grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        grads: list[Tensor | None] = [None, None]
        # The weight's gradient comes last, so that its kernel may update the weight.
        if needs[0]:
            grads[0] = run(
                "conv2d_input_grad", [grad], new_images(images.shape, images.dtype, device), filters
            )
        if needs[1]:
            grads[1] = run(
                "conv2d_weight_grad",
                [images, grad],
                new_images(filters.shape, dtypes.float32, device),
            )
        return grads

    result = run("conv2d", [images], new_images(shape, dtype, device), filters)
    saved = [kept for kept, other in ((images, weight), (filters, input)) if other.requires_grad]
    autograd.record("conv2d", result, [input, weight], rule, saved)
    return result if bias is None else add_bias(result, bias.reshape(-1, 1, 1))
