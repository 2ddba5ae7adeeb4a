"""`server`: each rank is also the parameter server for a shard of the parameters.

Ranks push gradients to a shard's server, which alone runs the optimizer on it, and pull the result.
"""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from zoo.engine import ops
from zoo.engine.distributed import collectives
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.distributed.transport import Collective
from zoo.engine.tensors import Tensor


class Shard(NamedTuple):
    """One bucket's worth of the parameters that one rank serves."""

    server: int
    params: list[Tensor]

    @property
    def push(self) -> Collective:
        return Collective("reduce", root=self.server)

    @property
    def pull(self) -> Collective:
        return Collective("broadcast", root=self.server)


def balance(sizes: Sequence[int], servers: int) -> list[int]:
    """A server for each size: the largest go first, each to the server that has least."""
    loads = [(0, server) for server in range(servers)]
    chosen = [0] * len(sizes)
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        load, chosen[index] = loads[0]
        heapq.heapreplace(loads, (load + sizes[index], chosen[index]))
    return chosen


class Server(Strategy):
    spreads_overflow = False

    @cached_property
    def servers(self) -> dict[Tensor, int]:
        # Whole tensors, so that an optimizer which needs a whole matrix works too.
        sizes = [param.numel() for param in self.params]
        return dict(zip(self.params, balance(sizes, self.size), strict=True))

    def shards(self) -> list[Shard]:
        """In the order that the backward pass completes them."""
        params = self.trained()
        served: list[list[Tensor]] = [[] for _ in range(self.size)]
        for param in params:
            served[self.servers[param]].append(param)
        shards = [Shard(r, run) for r, own in enumerate(served) for run in self.partition(own)]
        place = {param: index for index, param in enumerate(params)}
        return sorted(shards, key=lambda shard: -place[shard.params[-1]])

    def share_gradients(self, skip: Tensor | None) -> None:
        grads = self.gradients()
        sent = []
        for shard in self.shards():
            bucket = Bucket(shard.params).fill(grads, 1 / self.size)
            sent.append((shard, bucket, collectives.issue(shard.push, [bucket.flat], True)))
        for shard, bucket, work in sent:
            work.wait()
            for param, piece in bucket.pieces.items():
                param.grad = piece if shard.server == self.rank and param in grads else None

    def clip(self, max_norm: float) -> None:
        grads = [param.grad for param in self.params if param.grad is not None]
        squares = ops.zeros((), device=self.device)
        for grad in grads:
            squares = squares + grad.square().sum()
        collectives.all_reduce(squares)
        factor = (max_norm / (squares.sqrt() + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(factor)

    def share_parameters(self) -> None:
        sent = []
        for shard in self.shards():
            bucket = Bucket(shard.params)
            if shard.server == self.rank:
                bucket.fill({param: param for param in shard.params})
            sent.append((shard, bucket, collectives.issue(shard.pull, [bucket.flat], True)))
        for shard, bucket, work in sent:
            work.wait()
            if shard.server != self.rank:
                for param, piece in bucket.pieces.items():
                    param.copy_(piece)

    def state_dict(self) -> dict[str, Tensor]:
        """It also brings the shards of the optimizer's state together in rank 0's optimizer."""
        for optimizer in self.optimizers:
            served = {
                f"{index}/{key}": tensor
                for index, param in enumerate(optimizer.parameters())
                if self.servers[param] == self.rank
                for key, tensor in optimizer.state.get(param, {}).items()
            }
            state: dict[int, dict[str, Tensor]] = {}
            for name, tensor in collectives.gather_state(served).items():
                _, index, key = name.split("/", 2)
                state.setdefault(int(index), {})[key] = tensor.to(self.device)
            if self.rank == 0:
                optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return super().state_dict()
