"""PyTorch's signatures and defaults for the engine's layer primitives."""

from collections.abc import Sequence

from zoo.engine import ops
from zoo.engine.tensors import Tensor

Size2d = int | Sequence[int]


def pair(name: str, size: Size2d, least: int) -> tuple[int, int]:
    sizes = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sizes) != 2 or not all(hasattr(n, "__index__") and n >= least for n in sizes):
        raise ValueError(f"{name} must be an integer of at least {least}, or two, not {size!r}")
    return int(sizes[0]), int(sizes[1])


def check_named_padding(name: str, padding: str, stride: Size2d) -> None:
    if padding not in ("same", "valid"):
        raise ValueError(f'{name}: padding must be "same", "valid" or a size, not {padding!r}')
    if padding == "same" and pair(f"{name}: stride", stride, 1) != (1, 1):
        raise ValueError(f'{name}: padding="same" needs a stride of 1, not {stride}')


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size2d = 1,
    padding: Size2d | str = 0,
    dilation: Size2d = 1,
    groups: int = 1,
) -> Tensor:
    if isinstance(padding, str):
        check_named_padding("conv2d", padding, stride)
        rows = columns = 0
        if padding == "same" and weight.ndim == 4:
            gaps = pair("conv2d: dilation", dilation, 1)
            rows, columns = (gaps[axis] * (weight.shape[2 + axis] - 1) for axis in (0, 1))
        if rows % 2 or columns % 2:  # The odd row goes below, the odd column to the right.
            input = ops.pad(input, (0, columns % 2, 0, rows % 2))
        padding = (rows // 2, columns // 2)
    return ops.conv2d(input, weight, bias, stride, padding, dilation, groups)


# These already have PyTorch's signatures.
linear = ops.linear
batch_norm = ops.batch_norm
max_pool2d = ops.max_pool2d
avg_pool2d = ops.avg_pool2d
adaptive_max_pool2d = ops.adaptive_max_pool2d
adaptive_avg_pool2d = ops.adaptive_avg_pool2d


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    if mode != "constant":
        raise ValueError(f'pad: mode must be "constant", not {mode!r}')
    return ops.pad(input, pad, value=0 if value is None else value)
