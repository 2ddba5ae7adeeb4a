"""Convolution layers, plain and transposed, along one to three axes."""

from typing import Any, ClassVar

from zoo.engine import ops
from zoo.engine.nn import functional
from zoo.engine.nn.functional.layers import PADDING_MODES, padding_sides
from zoo.engine.nn.layers import Affine, check_counts
from zoo.engine.ops.windows import Sizes, last_first, per_axis
from zoo.engine.tensors import Tensor


class _Convolution(Affine):
    _shown: ClassVar[tuple[str, ...]] = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )
    _rank: ClassVar[int]
    _function: ClassVar[Any]
    transposed: ClassVar[bool] = False

    def __init_subclass__(cls, rank: int | None = None, function: Any = None) -> None:
        super().__init_subclass__()
        if rank is not None:
            cls._rank, cls._function = rank, staticmethod(function)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        name, rank = type(self).__name__, self._rank
        check_counts(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide in_channels={in_channels} "
                f"and out_channels={out_channels}"
            )
        if padding_mode not in (modes := ("zeros", *PADDING_MODES)):
            raise ValueError(f"{name}: padding_mode must be one of {modes}, not {padding_mode!r}")
        kernel = per_axis(name, "kernel_size", kernel_size, rank)
        sides = padding_sides(name, padding, kernel, stride, dilation)
        rows, columns = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        weight = ops.empty(rows, *kernel, columns // groups).permute(0, -1, *range(1, rank + 1))
        super().__init__(weight, out_channels if bias else None)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel
        self.stride = per_axis(name, "stride", stride, rank)
        self.padding = padding if isinstance(padding, str) else tuple(pair[0] for pair in sides)
        self.dilation = per_axis(name, "dilation", dilation, rank)
        self.groups = groups
        self.padding_mode = padding_mode
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            sides = padding_sides("conv", padding, self.kernel_size, self.stride, self.dilation)
            input, padding = functional.pad(input, last_first(sides), self.padding_mode), 0
        output: Tensor = self._function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )
        return output


class _Transposed(_Convolution):
    _shown = (*_Convolution._shown, "output_padding")
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        name = type(self).__name__
        crop = per_axis(name, "padding", padding, self._rank, least=0)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, crop, dilation, groups, bias
        )
        self.output_padding = per_axis(name, "output_padding", output_padding, self._rank, least=0)

    def forward(self, input: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        output: Tensor = self._function(input, self.weight, self.bias, *settings)
        return output


class Conv1d(_Convolution, rank=1, function=functional.conv1d): ...


class Conv2d(_Convolution, rank=2, function=functional.conv2d): ...


class Conv3d(_Convolution, rank=3, function=functional.conv3d): ...


class ConvTranspose1d(_Transposed, rank=1, function=functional.conv_transpose1d): ...


class ConvTranspose2d(_Transposed, rank=2, function=functional.conv_transpose2d): ...


class ConvTranspose3d(_Transposed, rank=3, function=functional.conv_transpose3d): ...
