"""Layers with weights: linear, embedding, PReLU and batch normalisation."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

from zoo.engine import dtypes, ops
from zoo.engine.nn import functional, init
from zoo.engine.nn.module import Module
from zoo.engine.nn.parameter import Parameter
from zoo.engine.ops.normalization import Peers
from zoo.engine.tensors import Tensor


def check_counts(layer: Module, **counts: int) -> None:
    for name, count in counts.items():
        if not hasattr(count, "__index__") or count < 1:
            owner = type(layer).__name__
            raise ValueError(f"{owner}: {name} must be an integer of at least 1, not {count!r}")


class Affine(Module):
    """A weight, and perhaps a number of biases."""

    bias: Parameter | None

    def __init__(self, weight: Tensor, biases: int | None) -> None:
        super().__init__()
        self.weight = Parameter(weight)
        self.register_parameter("bias", Parameter(ops.empty(biases)) if biases else None)

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(Affine):
    _shown = ("in_features", "out_features")

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        check_counts(self, in_features=in_features, out_features=out_features)
        super().__init__(ops.empty(out_features, in_features), out_features if bias else None)
        self.in_features = in_features
        self.out_features = out_features
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Embedding(Module):
    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        super().__init__()
        check_counts(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"Embedding: padding_idx={padding_idx} among {num_embeddings} rows")
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = Parameter(ops.empty(num_embeddings, embedding_dim))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        if embeddings.ndim != 2:
            raise ValueError(f"Embedding: needs a matrix, not shape {embeddings.shape}")
        with init.skipped():
            layer = cls(len(embeddings), embeddings.shape[1], padding_idx)
        layer.weight = Parameter(embeddings.detach(), requires_grad=not freeze)
        return layer

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(input, self.weight, self.padding_idx)


class PReLU(Module):
    _shown = ("num_parameters",)

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        super().__init__()
        check_counts(self, num_parameters=num_parameters)
        self.num_parameters = num_parameters
        self.weight = Parameter(ops.full(num_parameters, float(init)))

    def forward(self, input: Tensor) -> Tensor:
        return functional.prelu(input, self.weight)


class ChannelNorm(Module):
    """Perhaps a weight, a bias and running statistics for each channel."""

    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    # Many published weight files are older than this counter.
    _optional_state = ("num_batches_tracked",)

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
        check_counts(self, num_features=num_features)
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


class _BatchNorm(ChannelNorm):
    _layouts: ClassVar[dict[int, str]]
    # Set to take the statistics over all workers' samples.
    peers: Callable[[Tensor], Peers] | None = None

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
        peers = self.peers(input) if self.training and self.peers else None
        output = functional.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps, peers
        )
        if tracks:
            counter.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    _layouts: ClassVar = {4: "(N, C, H, W)"}


class BatchNorm3d(_BatchNorm):
    _layouts: ClassVar = {5: "(N, C, D, H, W)"}
