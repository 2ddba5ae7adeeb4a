"""Modules without weights: each keeps the settings of one function."""

from collections.abc import Sequence
from typing import Any, ClassVar

from zoo.engine.nn import functional
from zoo.engine.nn.functional.activations import check_probability
from zoo.engine.nn.module import Module
from zoo.engine.ops.windows import Sizes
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


class Unary(Configured):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self._function(input, **self._settings())
        return output


class _Plain(Unary):
    def __init__(self) -> None:
        super().__init__()


class _InPlace(Unary):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class _AlongDim(Unary):
    def __init__(self, dim: int) -> None:
        super().__init__(dim=dim)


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


class Flatten(Unary, function=Tensor.flatten):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(start_dim=start_dim, end_dim=end_dim)


class Dropout(_Dropout, function=functional.dropout): ...


class Dropout2d(_Dropout, function=functional.dropout2d): ...


class ReLU(_InPlace, function=functional.relu): ...


class ReLU6(_InPlace, function=functional.relu6): ...


class SiLU(_InPlace, function=functional.silu): ...


class SELU(_InPlace, function=functional.selu): ...


class Mish(_InPlace, function=functional.mish): ...


class Hardsigmoid(_InPlace, function=functional.hardsigmoid): ...


class Hardswish(_InPlace, function=functional.hardswish): ...


class Sigmoid(_Plain, function=functional.sigmoid): ...


class LogSigmoid(_Plain, function=functional.logsigmoid): ...


class Softsign(_Plain, function=functional.softsign): ...


class Tanh(_Plain, function=functional.tanh): ...


class Softmax(_AlongDim, function=functional.softmax): ...


class LogSoftmax(_AlongDim, function=functional.log_softmax): ...


class LeakyReLU(Unary, function=functional.leaky_relu):
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope=negative_slope, inplace=inplace)


class ELU(Unary, function=functional.elu):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class CELU(Unary, function=functional.celu):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(Unary, function=functional.gelu):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class Hardtanh(Unary, function=functional.hardtanh):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class Softplus(Unary, function=functional.softplus):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(beta=beta, threshold=threshold)


class LocalResponseNorm(Unary, function=functional.local_response_norm):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__(size=size, alpha=alpha, beta=beta, k=k)


class Upsample(Unary, function=functional.interpolate):
    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__(
            size=size, scale_factor=scale_factor, mode=mode, align_corners=align_corners
        )


class PixelShuffle(Unary, function=functional.pixel_shuffle):
    def __init__(self, upscale_factor: int) -> None:
        super().__init__(upscale_factor=upscale_factor)


class ChannelShuffle(Unary, function=functional.channel_shuffle):
    def __init__(self, groups: int) -> None:
        super().__init__(groups=groups)
