"""Modules without weights: each keeps the settings of one function."""

from typing import Any, ClassVar

from zoo.engine.nn import functional
from zoo.engine.nn.functional.activations import check_probability
from zoo.engine.nn.functional.layers import Size2d
from zoo.engine.nn.module import Module
from zoo.engine.tensors import Tensor


class Configured(Module):
    """Calls the function that the class statement names, with its settings as keywords.

    Settings are ordinary attributes, so changing one later takes effect.
    """

    _function: ClassVar[Any]

    def __init_subclass__(cls, function: Any = None) -> None:
        super().__init_subclass__()
        if function is not None:
            cls._function = staticmethod(function)

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._setting_names = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._setting_names}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())


class _Unary(Configured):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self._function(input, **self._settings())
        return output


class _Plain(_Unary):
    def __init__(self) -> None:
        super().__init__()


class _InPlace(_Unary):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class _AlongDim(_Unary):
    def __init__(self, dim: int) -> None:
        super().__init__(dim=dim)


class _Adaptive(_Unary):
    def __init__(self, output_size: Size2d) -> None:
        super().__init__(output_size=output_size)


class _Dropout(Configured):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(p=check_probability(f"{type(self).__name__}: p", p), inplace=inplace)

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self._function(input, training=self.training, **self._settings())
        return output


class Identity(Module):
    """Returns its input. It ignores any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(_Unary, function=Tensor.flatten):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(start_dim=start_dim, end_dim=end_dim)


class MaxPool2d(_Unary, function=functional.max_pool2d):
    def __init__(
        self,
        kernel_size: Size2d,
        stride: Size2d | None = None,
        padding: Size2d = 0,
        dilation: Size2d = 1,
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


class AvgPool2d(_Unary, function=functional.avg_pool2d):
    def __init__(
        self,
        kernel_size: Size2d,
        stride: Size2d | None = None,
        padding: Size2d = 0,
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


class AdaptiveAvgPool2d(_Adaptive, function=functional.adaptive_avg_pool2d): ...


class AdaptiveMaxPool2d(_Adaptive, function=functional.adaptive_max_pool2d): ...


class Dropout(_Dropout, function=functional.dropout): ...


class Dropout2d(_Dropout, function=functional.dropout2d): ...


class ReLU(_InPlace, function=functional.relu): ...


class ReLU6(_InPlace, function=functional.relu6): ...


class SiLU(_InPlace, function=functional.silu): ...


class Mish(_InPlace, function=functional.mish): ...


class Hardsigmoid(_InPlace, function=functional.hardsigmoid): ...


class Hardswish(_InPlace, function=functional.hardswish): ...


class Sigmoid(_Plain, function=functional.sigmoid): ...


class LogSigmoid(_Plain, function=functional.logsigmoid): ...


class Tanh(_Plain, function=functional.tanh): ...


class Softmax(_AlongDim, function=functional.softmax): ...


class LogSoftmax(_AlongDim, function=functional.log_softmax): ...


class LeakyReLU(_Unary, function=functional.leaky_relu):
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope=negative_slope, inplace=inplace)


class ELU(_Unary, function=functional.elu):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(_Unary, function=functional.gelu):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class Hardtanh(_Unary, function=functional.hardtanh):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class Softplus(_Unary, function=functional.softplus):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(beta=beta, threshold=threshold)
