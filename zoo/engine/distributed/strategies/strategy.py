"""What every strategy shares. On its own, it is one worker's step."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from zoo.engine import ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.distributed import buckets, collectives, group
from zoo.engine.distributed.environment import DistributedError
from zoo.engine.distributed.transport import ReduceOp
from zoo.engine.nn import Module
from zoo.engine.nn.utils import clip_grad_norm_
from zoo.engine.optim import Optimizer
from zoo.engine.scaler import GradScaler
from zoo.engine.tensors import Tensor


@dataclass(frozen=True)
class Settings:
    bucket_mb: float = 4.0
    density: float | None = None
    threshold: float = 0.03
    parts: int = 4
    staleness: int = 1

    def __post_init__(self) -> None:
        limits = {
            "bucket_mb": (self.bucket_mb > 0, "above 0"),
            "density": (self.density is None or 0 < self.density <= 1, "above 0 and at most 1"),
            "threshold": (0 < self.threshold < math.inf, "above 0"),
            "parts": (isinstance(self.parts, int) and self.parts >= 1, "a whole number from 1"),
            "staleness": (
                isinstance(self.staleness, int) and self.staleness >= 0,
                "a whole number from 0",
            ),
        }
        for name, (holds, wanted) in limits.items():
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)}")


class Strategy:
    """A subclass overrides `share_gradients`, `share_parameters` or both; and `own_state`, if it
    gives a rank anything to remember.
    """

    # Whether `share_gradients` carries an infinity to every rank, and nowhere else. Gradients can
    # then leave before the loss scaler has seen them all.
    spreads_overflow: ClassVar[bool] = True

    def __init__(
        self,
        model: Module,
        optimizers: Sequence[Optimizer],
        settings: Settings,
        averaged: Mapping[str, Tensor],
    ) -> None:
        self.model, self.optimizers, self.settings = model, optimizers, settings
        self.rank, self.size = group.get_rank(), group.get_world_size()
        self.params = [param for optimizer in optimizers for param in optimizer.parameters()]
        self.device = self.params[0].device
        self.names = {param: str(index) for index, param in enumerate(self.params)}
        self.names |= {param: name for name, param in model.named_parameters()}
        # Model order, not that of the optimizers' groups, is the order of the backward pass.
        place: dict[Tensor, int] = {param: index for index, param in enumerate(model.parameters())}
        self.params.sort(key=lambda param: place.get(param, -1))
        self._averaged = dict(averaged)
        self._set_aside: dict[str, Tensor] = {}
        if self.size > 1:
            self._start_alike()

    def _start_alike(self) -> None:
        tensors = self.model_state(with_parameters=True)
        listing = repr([(name, t.shape, t.dtype, t.stride()) for name, t in tensors.items()])
        prints = group.all_gather_object(zlib.crc32(f"{type(self)} {listing}".encode()))
        if odd := [rank for rank, found in enumerate(prints) if found != prints[0]]:
            raise DistributedError(f"Rank {odd[0]} has another model or strategy than rank 0.")
        for tensor in tensors.values():
            collectives.broadcast(tensor)

    def step(self, *, scaler: GradScaler | None = None, clip_norm: float | None = None) -> None:
        """All that follows `backward`: share, unscale, clip, update, and clear the gradients."""
        with no_grad(), tracing.scope(phase="update"):
            if self.spreads_overflow:
                self.share_gradients(None)
                skip = self._unscale(scaler, by_vote=False)
            else:
                skip = self._unscale(scaler, by_vote=True)
                self.share_gradients(skip)
            if clip_norm is not None:
                self.clip(clip_norm)
            self.update(skip)
            self.share_parameters()
            if scaler:
                scaler.update()
            for optimizer in self.optimizers:
                optimizer.zero_grad()

    def _unscale(self, scaler: GradScaler | None, by_vote: bool) -> Tensor | None:
        """Whether the step must be skipped, as a 0-d tensor; or None, if no step can be."""
        skip: Tensor | None = None

        def settle(overflowed: Tensor) -> Tensor:
            nonlocal skip
            skip = overflowed.clone() if skip is None else skip | overflowed
            if by_vote:
                collectives.all_reduce(skip, ReduceOp.MAX)
            return skip

        if scaler:
            for optimizer in self.optimizers:
                scaler.unscale_(optimizer, settle)
        return skip

    def share_gradients(self, skip: Tensor | None) -> None:
        """Replace each `.grad` by what this rank's optimizer should see."""

    def clip(self, max_norm: float) -> None:
        clip_grad_norm_(self.params, max_norm)

    def update(self, skip: Tensor | None) -> None:
        for optimizer in self.optimizers:
            if skip is None:
                optimizer.step()
            else:
                optimizer.step(skip=skip)

    def share_parameters(self) -> None:
        """Whatever follows the update."""

    def trained(self) -> list[Tensor]:
        return [param for param in self.params if param.requires_grad and param.numel()]

    def partition(self, params: Sequence[Tensor]) -> list[list[Tensor]]:
        return buckets.partition(params, self.settings.bucket_mb * 2**20)

    def gradients(self) -> dict[Tensor, Tensor]:
        """This rank's gradients, with zeros for parameters that only other ranks have used."""
        params = self.trained()
        if not tracing.is_tracing():  # A compiled step cannot branch on its data.
            users = group.sum_numbers([param.grad is not None for param in params])
            for param, count in zip(params, users, strict=True):
                if count and param.grad is None:
                    param.grad = ops.zeros_like(param)
        return buckets.gradients_as_made(params)

    def agree(self, numbers: Sequence[float]) -> list[float]:
        """Sums over the ranks, for what they must decide together between two steps."""
        return group.sum_numbers(numbers)

    def model_state(self, with_parameters: bool = False) -> dict[str, Tensor]:
        """The saved tensors that each rank changes by itself, such as batch-norm's statistics."""
        saved = self.model.state_dict()
        tensors = {name: buffer for name, buffer in self.model.named_buffers() if name in saved}
        if with_parameters:
            tensors |= {name: param for param, name in self.names.items()}
        tensors |= {f"averaged/{name}": tensor for name, tensor in self._averaged.items()}
        return {f"model/{name}": tensor.detach() for name, tensor in tensors.items()}

    def own_state(self) -> dict[str, Tensor]:
        """The live tensors, besides the model's, that belong to this rank alone."""
        return {}

    def _unlike(self) -> dict[str, Tensor]:
        """The tensors of the model that are not the same on every rank."""
        tensors = self.model_state() if self.size > 1 else {}
        sums = list(map(zlib.crc32, collectives.host_bytes(tensors.values())))
        columns = zip(*group.all_gather_object(sums), strict=True)
        return {n: tensors[n] for n, row in zip(tensors, columns, strict=True) if len(set(row)) > 1}

    @contextmanager
    def consensus(self) -> Iterator[None]:
        """Within this block every rank holds the same model, the mean of theirs, to score or save.

        Afterwards each has its own again, so that looking at a run does not change it.
        """
        unlike, outer = self._unlike(), self._set_aside
        own = {name: tensor.clone() for name, tensor in unlike.items()}
        for tensor in unlike.values():
            if tensor.is_floating_point():
                collectives.all_reduce(tensor, ReduceOp.AVG)
            else:
                collectives.broadcast(tensor)
        self._set_aside = own | outer
        try:
            yield
        finally:
            self._set_aside = outer
            for name, tensor in unlike.items():
                tensor.copy_(own[name])

    def state_dict(self) -> dict[str, Tensor]:
        """On rank 0, what each rank needs besides the consensus model and rank 0's optimizer.

        Every rank calls it, before the optimizer's state is read.
        """
        if self.size == 1:
            return {}
        state = collectives.gather_state(self._unlike() | self._set_aside | self.own_state())
        return state | {"world_size": ops.tensor(self.size)} if state else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Call it on every rank, after loading the model and the optimizer.

        On another number of ranks, all go on from those.
        """
        if "world_size" in state and state["world_size"].item() == self.size:
            for name, tensor in (self.model_state() | self.own_state()).items():
                if (saved := state.get(f"rank{self.rank}/{name}")) is not None:
                    tensor.copy_(saved.to(tensor.device))
