"""A rank's share of a batch, and the batch-norm that spans all shares."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from zoo.engine import dtypes, ops
from zoo.engine.distributed import collectives, group
from zoo.engine.nn.layers import _BatchNorm
from zoo.engine.nn.module import Module
from zoo.engine.ops import random
from zoo.engine.tensors import Tensor

M = TypeVar("M", bound=Module)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.shares: list[tuple[Share, ExitStack]] = []


_entered = _Entered()


@dataclass(frozen=True)
class Share:
    """`count` rows from `start`, of a batch of `total`.

    As a context, it gives random draws for these rows the values that one worker would draw, and
    tells synchronised batch-norm how many rows count.
    """

    start: int
    count: int
    total: int

    @classmethod
    def of(cls, total: int) -> Share:
        """This rank's share. The first ranks get the rows that are left over."""
        rank, (each, extra) = group.get_rank(), divmod(total, group.get_world_size())
        return cls(rank * each + min(rank, extra), each + (rank < extra), total)

    @property
    def weight(self) -> float:
        """The factor on a rank's mean loss that makes the mean over ranks that of the batch."""
        return self.count * group.get_world_size() / self.total

    @property
    def rows(self) -> slice:
        """The rows to run. For an empty share they are stand-ins, which its weight drops."""
        return slice(self.start, self.start + self.count) if self.count else slice(0, 2)

    def __enter__(self) -> Share:
        stack = ExitStack()
        stack.enter_context(random.batch_rows(self.start, self.count))
        _entered.shares.append((self, stack))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.shares.pop()[1].close()


class _AllRanks:
    """The statistics of one batch-norm call, taken over every rank's rows."""

    def __init__(self, input: Tensor) -> None:
        rows = _entered.shares[-1][0].count if _entered.shares else input.shape[0]
        self._importance = rows / input.shape[0]  # Of each row that was run: 0 for a stand-in.
        self._count = self._importance * input.numel() / input.shape[1]

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count = ops.full_like(mean, self._count, dtype=dtypes.float32)
        gathered, work = collectives.start_gather(ops.stack([mean, variance, count]))
        work.wait()
        means, variances, counts = gathered.unbind(1)
        self._total = counts.sum(0)
        weights = counts / self._total
        mean = (weights * means).sum(0)
        # Not from the mean of squares, which cancels when the mean is large.
        variance = (weights * (variances + (means - mean).square())).sum(0)
        return mean, variance, self._total.clamp(min=2)

    def means(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        sums = ops.stack([first, second])
        collectives.all_reduce(sums)
        factor = self._importance / self._total
        return sums[0] * factor, sums[1] * factor


def convert_sync_batchnorm(module: M) -> M:
    """Make each batch-norm layer within `module` train on the statistics of all ranks' rows."""
    for layer in module.modules():
        if hasattr(layer, "peers"):  # An imported graph has it too.
            layer.peers = _AllRanks
    return module


class SyncBatchNorm(_BatchNorm):
    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)", 4: "(N, C, H, W)", 5: "(N, C, D, H, W)"}
    peers = _AllRanks
    convert_sync_batchnorm = staticmethod(convert_sync_batchnorm)
