"""The ways that ranks can share what they learn."""

from collections.abc import Mapping, Sequence
from typing import Any

from zoo.engine.distributed import group
from zoo.engine.distributed.strategies.dense import AllReduce, Half
from zoo.engine.distributed.strategies.partial import Partial
from zoo.engine.distributed.strategies.server import Server
from zoo.engine.distributed.strategies.server_async import ServerAsync
from zoo.engine.distributed.strategies.sparse import Threshold, TopK
from zoo.engine.distributed.strategies.strategy import Settings
from zoo.engine.distributed.strategies.strategy import Strategy as Strategy
from zoo.engine.nn import Module
from zoo.engine.optim import Optimizer
from zoo.engine.tensors import Tensor

STRATEGIES: dict[str, type[Strategy]] = {
    "allreduce": AllReduce,
    "half": Half,
    "topk": TopK,
    "threshold": Threshold,
    "partial": Partial,
    "server": Server,
    "server-async": ServerAsync,
}


def make_strategy(
    name: str,
    model: Module,
    optimizer: Optimizer | Sequence[Optimizer],
    *,
    averaged: Mapping[str, Tensor] | None = None,
    even_alone: bool = False,
    **settings: Any,
) -> Strategy:
    """Give every rank rank 0's weights, and return what takes the place of `optimizer.step`.

    `averaged` names tensors outside the model that are to be treated as its buffers. One worker
    takes plain steps, unless `even_alone` has it go through the strategy's motions.
    """
    if name not in STRATEGIES:
        raise ValueError(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    kind = STRATEGIES[name] if even_alone or group.get_world_size() > 1 else Strategy
    optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
    return kind(model, optimizers, Settings(**settings), averaged or {})
