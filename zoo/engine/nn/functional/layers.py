"""Layers as functions, where PyTorch's signature differs from the op's, or there is no op."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from zoo.engine import dtypes, ops
from zoo.engine.layout import Shape, integers
from zoo.engine.nn.functional.activations import dropout
from zoo.engine.ops.windows import Sizes, check_images, margins, per_axis
from zoo.engine.tensors import Tensor

# NumPy's name for each way of padding with the tensor's own values.
PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def padding_sides(
    op: str, padding: Sizes | str, kernel: Shape, stride: Sizes, dilation: Sizes
) -> list[Shape]:
    """A convolution's padding before and after each axis."""
    rank = len(kernel)
    if not isinstance(padding, str):
        return margins(op, per_axis(op, "padding", padding, rank, least=0), rank)
    if padding not in ("same", "valid"):
        raise ValueError(f'{op}: padding must be "same", "valid" or a size, not {padding!r}')
    if padding == "valid":
        return margins(op, 0, rank)
    if max(per_axis(op, "stride", stride, rank)) > 1:
        raise ValueError(f'{op}: padding="same" needs a stride of 1, not {stride}')
    gaps = per_axis(op, "dilation", dilation, rank)
    totals = [gap * (taps - 1) for gap, taps in zip(gaps, kernel, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def _batched(op: str, rank: int, input: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
    check_images(op, input, rank)
    return layer(input) if input.ndim == rank + 2 else layer(input[None]).squeeze(0)


def _conv(rank: int) -> Callable[..., Tensor]:
    op = f"conv{rank}d"

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        if rank == 2 and not isinstance(padding, str):
            return ops.conv2d(input, weight, bias, stride, padding, dilation, groups)
        sides = padding_sides(op, padding, ((1,) * rank + weight.shape)[-rank:], stride, dilation)
        settings = stride, sides, dilation, groups
        return _batched(op, rank, input, lambda x: ops.conv(x, weight, bias, *settings))

    return conv


def _conv_transpose(rank: int) -> Callable[..., Tensor]:
    op = f"conv_transpose{rank}d"

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        cropped = per_axis(op, "padding", padding, rank, least=0)
        added = per_axis(op, "output_padding", output_padding, rank, least=0)
        sides = [(crop, crop - more) for crop, more in zip(cropped, added, strict=True)]
        settings = stride, sides, dilation, groups
        return _batched(op, rank, input, lambda x: ops.conv_transpose(x, weight, bias, *settings))

    return conv_transpose


conv1d, conv2d, conv3d = _conv(1), _conv(2), _conv(3)
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    if mode == "constant":
        return ops.pad(input, pad, value=0 if value is None else value)
    if mode not in PADDING_MODES:
        raise ValueError(f"pad: mode must be constant, {', '.join(PADDING_MODES)}, not {mode!r}")
    amounts = integers("pad", [pad])
    if value or len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise ValueError(f"pad: {mode} takes no value, and pairs that suit shape {input.shape}")
    for place, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        size = input.shape[-1 - place]
        most = {"reflect": size - 1, "replicate": math.inf if size else 0, "circular": size}[mode]
        if max(before, after) > most or size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad: {mode} cannot add {amounts} to shape {input.shape}")
        if before or after:
            how = PADDING_MODES[mode]
            places = np.pad(np.arange(size), (max(before, 0), max(after, 0)), how)  # type: ignore[call-overload]
            places = places[max(-before, 0) : len(places) + min(after, 0)]
            input = input.index_select(-1 - place, ops.tensor(places, device=input.device))
    return input if any(amounts) else input.clone()


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` numbers. Row `padding_idx` gets no gradient."""
    if input.dtype not in (dtypes.int64, dtypes.int32):
        raise TypeError(f"embedding: indices must be int64 or int32, not {input.dtype}")
    if weight.ndim != 2 or not (padding_idx is None or -len(weight) <= padding_idx < len(weight)):
        raise ValueError(f"embedding: weight of shape {weight.shape} and padding_idx={padding_idx}")
    indices = input.long().flatten()
    # A negative index is a mistake here, and must not count from the end.
    rows = weight.index_select(0, ops.where(indices < 0, indices - len(weight), indices))
    if padding_idx is not None and rows.requires_grad:
        rows = ops.where((indices == padding_idx % len(weight))[:, None], rows.detach(), rows)
    return rows.reshape(*input.shape, weight.shape[1])


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    values = input.float()
    return (values / values.norm(p, dim, keepdim=True).clamp(min=eps)).to(input.dtype)


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise ValueError(f"channel_shuffle: {groups} groups do not divide shape {input.shape}")
    batch, channels, *sizes = input.shape
    grouped = input.permute(0, *range(2, input.ndim), 1).reshape(
        batch, *sizes, groups, channels // groups
    )
    return grouped.mT.flatten(-2).permute(0, -1, *range(1, input.ndim - 1))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    side = upscale_factor
    if input.ndim < 3 or side < 1 or input.shape[-3] % side**2:
        raise ValueError(f"pixel_shuffle: a factor of {side} does not suit shape {input.shape}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch), channels // side**2, side, side, height, width)
    images = blocks.permute(0, 4, 2, 5, 3, 1).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
    return images.reshape(*batch, *images.shape[1:])


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """A bool mask says which keys take part. A query that is left with none gives zeros."""
    scores = (query @ key.mT).float() * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        later = scores.new_ones(scores.shape[-2:], dtype=dtypes.boolean).triu(1)
        scores = scores.masked_fill(later, -math.inf)
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        is_bool = attn_mask.dtype is dtypes.boolean
        scores = ops.where(attn_mask, scores, -math.inf) if is_bool else scores + attn_mask
        is_blind = (scores == -math.inf).all(-1, keepdim=True)
        weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    return dropout(weights, dropout_p).to(value.dtype) @ value
