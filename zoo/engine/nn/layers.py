"""Layers with weights: linear, convolution and batch normalisation."""

import math
from typing import ClassVar

from zoo.engine import dtypes, ops
from zoo.engine.nn import functional, init
from zoo.engine.nn.functional.layers import Size2d, check_named_padding, pair
from zoo.engine.nn.module import Module
from zoo.engine.nn.parameter import Parameter
from zoo.engine.tensors import Tensor


def _check_counts(layer: Module, **counts: int) -> None:
    for name, count in counts.items():
        if not hasattr(count, "__index__") or count < 1:
            owner = type(layer).__name__
            raise ValueError(f"{owner}: {name} must be an integer of at least 1, not {count!r}")


class _Affine(Module):
    """A weight whose first dimension is the outputs, and perhaps a bias for each output."""

    bias: Parameter | None

    def __init__(self, weight: Tensor, bias: bool) -> None:
        super().__init__()
        self.weight = Parameter(weight)
        self.register_parameter("bias", Parameter(ops.empty(weight.shape[0])) if bias else None)

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(_Affine):
    _shown = ("in_features", "out_features")

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        _check_counts(self, in_features=in_features, out_features=out_features)
        super().__init__(ops.empty(out_features, in_features), bias)
        self.in_features = in_features
        self.out_features = out_features
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Conv2d(_Affine):
    _shown = (
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    )

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size2d,
        stride: Size2d = 1,
        padding: Size2d | str = 0,
        dilation: Size2d = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        _check_counts(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"Conv2d: groups={groups} must divide in_channels={in_channels} "
                f"and out_channels={out_channels}"
            )
        if isinstance(padding, str):
            check_named_padding("Conv2d", padding, stride)
        kernel = pair("Conv2d: kernel_size", kernel_size, 1)
        weight = ops.empty(out_channels, *kernel, in_channels // groups).permute(0, 3, 1, 2)
        super().__init__(weight, bias)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel
        self.stride = pair("Conv2d: stride", stride, 1)
        self.padding = padding if isinstance(padding, str) else pair("Conv2d: padding", padding, 0)
        self.dilation = pair("Conv2d: dilation", dilation, 1)
        self.groups = groups
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _BatchNorm(Module):
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    # Many published weight files are older than this counter.
    _optional_state = ("num_batches_tracked",)
    _layouts: ClassVar[dict[int, str]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        """With `momentum=None`, the running statistics are the plain mean over all batches."""
        super().__init__()
        _check_counts(self, num_features=num_features)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        for name in ("weight", "bias"):
            self.register_parameter(name, Parameter(ops.empty(num_features)) if affine else None)
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, ops.empty(num_features) if track_running_stats else None)
        counter = ops.empty((), dtype=dtypes.int64) if track_running_stats else None
        self.register_buffer("num_batches_tracked", counter)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        if self.affine:
            init.ones_(self.weight)
            init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._layouts:
            layouts = " or ".join(self._layouts.values())
            raise ValueError(f"{type(self).__name__}: needs shape {layouts}, not {input.shape}")
        mean, var, counter = self.running_mean, self.running_var, self.num_batches_tracked
        if self.training and not self.track_running_stats:
            mean = var = None
        tracks = self.training and mean is not None and counter is not None
        momentum: float | Tensor = self.momentum or 0.0
        if tracks and self.momentum is None:
            momentum = 1 / (counter + 1).float()
        from_batch = self.training or mean is None
        output = functional.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if tracks:
            counter.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    _layouts: ClassVar = {4: "(N, C, H, W)"}
