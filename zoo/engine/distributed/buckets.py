"""Buckets: several parameters' worth of values, side by side in one message."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from zoo.engine import dtypes, layout, modes
from zoo.engine.distributed.collectives import Transfer
from zoo.engine.dtypes import DType
from zoo.engine.tensors import Tensor

if TYPE_CHECKING:
    from zoo.engine.plan.executable import KernelTime


class Bucket:
    """`pieces` maps each parameter to its part of `flat`, in its own shape and layout.

    Made while tracing, a bucket lives in the plan's arena, and the kernel that computes a value
    stores it straight into its piece.
    """

    def __init__(
        self, params: Sequence[Tensor], dtype: DType = dtypes.float32, device: str | None = None
    ) -> None:
        size = sum(param.numel() for param in params)
        self.flat = params[0].new_empty((size,), dtype=dtype, device=device or params[0].device)
        self.pieces = self.split(params, self.flat)

    @staticmethod
    def split(params: Iterable[Tensor], flat: Tensor) -> dict[Tensor, Tensor]:
        pieces, offset = {}, 0
        for param in params:
            strides = layout.dense_strides(param.shape, param._view.order)
            pieces[param] = Tensor.of(flat._view.restrided(param.shape, strides, offset))
            offset += param.numel()
        return pieces

    def fill(self, values: Mapping[Tensor, Tensor], factor: float = 1.0) -> "Bucket":
        """Store each parameter's value times `factor`, or zero if it has none."""
        for param in self.pieces.keys() - values.keys():
            self.pieces[param].zero_()
        for param, value in values.items():
            if param in self.pieces:
                self.pieces[param].copy_(value if factor == 1 else value * factor)
        return self


def partition(params: Sequence[Tensor], nbytes: float) -> list[list[Tensor]]:
    """Runs of parameters that hold about `nbytes`, last first: as backward is likely to end them.

    They depend on the model alone, so every rank sends the same buckets in the same order.
    """
    runs: list[list[Tensor]] = []
    room = 0.0
    for param in reversed(params):
        if room <= 0:
            runs.append([])
            room = nbytes
        runs[-1].append(param)
        room -= 4 * param.numel()
    return runs


def gradients_as_made(params: Iterable[Tensor]) -> dict[Tensor, Tensor]:
    """The gradients, in the order that the trace finished them.

    Writes to one bucket keep their order, so only in this one can each join its gradient's kernel.
    """
    grads = [(param, param.grad) for param in params if param.grad is not None]
    nodes = modes.current.trace.nodes if modes.current.trace else []
    made = {view.buffer: time for time, node in enumerate(nodes) for view in node.outputs()}
    return dict(sorted(grads, key=lambda pair: made.get(pair[1]._view.buffer, -1)))


class BucketTime(NamedTuple):
    kind: str
    bytes: int
    ready_seconds: float  # The computing that the step does before it can start this transfer.
    needed_seconds: float  # The computing that it does before it must wait for the end.


def bucket_timeline(profile: Iterable["KernelTime"]) -> list[BucketTime]:
    """The collectives of a step, from what its `profile` returns."""
    timeline: list[BucketTime] = []
    elapsed = 0.0
    awaited: set[int] = set()
    for kernel in profile:
        if not isinstance(transfer := kernel.layer, Transfer):
            elapsed += kernel.seconds
        elif transfer.is_start:
            timeline.append(BucketTime(transfer.kind, transfer.bytes, elapsed, elapsed))
        else:
            index = next(
                index
                for index, entry in enumerate(timeline)
                if index not in awaited and entry[:2] == (transfer.kind, transfer.bytes)
            )
            awaited.add(index)
            timeline[index] = timeline[index]._replace(needed_seconds=elapsed)
    return timeline
