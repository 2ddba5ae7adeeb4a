"""`partial`: ranks step alone, and after each step average the next part of their parameters."""

from collections.abc import Iterator
from functools import cached_property

from zoo.engine import dtypes, ops
from zoo.engine.autograd import no_grad
from zoo.engine.distributed import collectives
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.tensors import Tensor


class Partial(Strategy):
    spreads_overflow = False

    @cached_property
    def _turn(self) -> Tensor:
        return ops.zeros((), dtype=dtypes.int64)

    def share_parameters(self) -> None:
        # Outside the plan, which would otherwise differ from each turn to the next.
        collectives.after_each_call(self._average_next_part)

    @no_grad()
    def _average_next_part(self) -> None:
        if slices := list(self._part(int(self._turn) % self.settings.parts)):
            bucket = Bucket(slices).fill({piece: piece for piece in slices}, 1 / self.size)
            collectives.all_reduce(bucket.flat)
            for piece, mean in bucket.pieces.items():
                piece.copy_(mean)
        self._turn.add_(1)

    def _part(self, turn: int) -> Iterator[Tensor]:
        """Views of one of the equal parts that the parameters' values, end to end, are cut into."""
        params = self.trained()
        total = sum(param.numel() for param in params)
        start, end = (total * edge // self.settings.parts for edge in (turn, turn + 1))
        for param in params:
            if start < param.numel() and end > max(start, 0):
                in_memory = param.detach().permute(param._view.order).view(-1)
                yield in_memory[max(start, 0) : end]
            start, end = start - param.numel(), end - param.numel()

    def model_state(self, with_parameters: bool = False) -> dict[str, Tensor]:
        return super().model_state(with_parameters=True)

    def own_state(self) -> dict[str, Tensor]:
        return {"turn": self._turn} | {
            f"optimizer/{self.names[param]}/{key}": tensor
            for optimizer in self.optimizers
            for param, state in optimizer.state.items()
            for key, tensor in state.items()
        }
