"""Pooling layers, along one to three axes."""

from zoo.engine.nn import functional
from zoo.engine.nn.stateless import Unary
from zoo.engine.ops.windows import Sizes


class _MaxPool(Unary):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            ceil_mode=ceil_mode,
        )


class _AvgPool(Unary):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )


class _Adaptive(Unary):
    def __init__(self, output_size: Sizes) -> None:
        super().__init__(output_size=output_size)


class MaxPool1d(_MaxPool, function=functional.max_pool1d): ...


class MaxPool2d(_MaxPool, function=functional.max_pool2d): ...


class MaxPool3d(_MaxPool, function=functional.max_pool3d): ...


class AvgPool1d(_AvgPool, function=functional.avg_pool1d): ...


class AvgPool2d(_AvgPool, function=functional.avg_pool2d): ...


class AvgPool3d(_AvgPool, function=functional.avg_pool3d): ...


class AdaptiveMaxPool1d(_Adaptive, function=functional.adaptive_max_pool1d): ...


class AdaptiveMaxPool2d(_Adaptive, function=functional.adaptive_max_pool2d): ...


class AdaptiveMaxPool3d(_Adaptive, function=functional.adaptive_max_pool3d): ...


class AdaptiveAvgPool1d(_Adaptive, function=functional.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2d(_Adaptive, function=functional.adaptive_avg_pool2d): ...


class AdaptiveAvgPool3d(_Adaptive, function=functional.adaptive_avg_pool3d): ...
