"""`allreduce` and `half`: every rank gets the mean of every gradient."""

from typing import ClassVar

from zoo.engine import dtypes
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.collectives import issue
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.distributed.transport import Collective
from zoo.engine.tensors import Tensor


class AllReduce(Strategy):
    dtype: ClassVar[dtypes.DType] = dtypes.float32

    def share_gradients(self, skip: Tensor | None) -> None:
        grads = self.gradients()
        sent = []
        for params in self.partition(self.trained()):
            bucket = Bucket(params, self.dtype).fill(grads, 1 / self.size)
            sent.append((bucket, issue(Collective("all_reduce"), [bucket.flat], True)))
        for bucket, work in sent:
            work.wait()
            for param, piece in bucket.pieces.items():
                if param in grads:
                    param.grad = piece.to(param.dtype)


class Half(AllReduce):
    # It has float32's range, so small gradients survive without loss scaling.
    dtype = dtypes.bfloat16
