"""Layers that normalise each sample by itself."""

from typing import ClassVar

from zoo.engine import layout, ops
from zoo.engine.layout import Shape
from zoo.engine.nn import functional, init
from zoo.engine.nn.layers import ChannelNorm, check_counts
from zoo.engine.nn.module import Module
from zoo.engine.nn.parameter import Parameter
from zoo.engine.ops.windows import Sizes, check_images
from zoo.engine.tensors import Tensor


class _Scaled(Module):
    """Perhaps a weight that starts at one, and a bias that starts at zero."""

    def __init__(self, shape: Shape, weight: bool, bias: bool) -> None:
        super().__init__()
        for name, is_wanted in (("weight", weight), ("bias", weight and bias)):
            self.register_parameter(name, Parameter(ops.empty(shape)) if is_wanted else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name, param in self.named_parameters():
            init.constant_(param, name == "weight")


class LayerNorm(_Scaled):
    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = layout.integers(type(self).__name__, [normalized_shape])
        super().__init__(shape, elementwise_affine, bias)
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(LayerNorm):
    def __init__(
        self, normalized_shape: Sizes, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        super().__init__(
            normalized_shape, 2.0**-23 if eps is None else eps, elementwise_affine, False
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Scaled):
    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        check_counts(self, num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_groups} groups do not divide {num_channels} channels"
            )
        super().__init__((num_channels,), affine, affine)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _InstanceNorm(ChannelNorm):
    _rank: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: Tensor) -> Tensor:
        check_images(type(self).__name__, input, self._rank)
        if input.ndim == self._rank + 1:
            return self.forward(input[None]).squeeze(0)
        state = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        return functional.instance_norm(input, *state, from_input, self.momentum or 0.0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    _rank = 3
