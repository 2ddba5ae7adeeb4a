"""`server-async`: the servers run in the background, and a rank may be some steps ahead of them.

A round is one step's gradients from every rank. A rank hands in its part, takes the newest
parameters that have come back, and goes on, unless more than `staleness` rounds are unfinished.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from zoo.engine import dtypes, ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.distributed import buckets, collectives, group
from zoo.engine.distributed.buckets import Bucket
from zoo.engine.distributed.strategies.server import Server, Shard
from zoo.engine.distributed.strategies.strategy import Strategy
from zoo.engine.distributed.transport import TRAFFIC, Collective
from zoo.engine.optim import Optimizer
from zoo.engine.tensors import Tensor

T = TypeVar("T")
Round = list[tuple[Shard, Tensor]]  # Flat values on the host: first gradients, then parameters.


class _Twin:
    """An optimizer like the model's, over host copies of the parameters that this rank serves."""

    def __init__(self, original: Optimizer, masters: Mapping[Tensor, Tensor]) -> None:
        self.original = original
        self.masters = {p: masters[p] for p in original.parameters() if p in masters}
        self.optimizer = copy.copy(original)
        self.optimizer.param_groups, self.optimizer.state = [], type(original.state)()
        for settings in original.param_groups:
            params = [masters[param] for param in settings["params"] if param in masters]
            self.optimizer.add_param_group({**settings, "params": params})
        for param, master in self.masters.items():
            for key, tensor in original.state.get(param, {}).items():
                self.optimizer.state[master][key] = tensor.cpu().clone()

    def settings(self) -> list[dict[str, Any]]:
        return [{k: v for k, v in g.items() if k != "params"} for g in self.original.param_groups]

    def step(self, settings: Sequence[Mapping[str, Any]]) -> None:
        for own, wanted in zip(self.optimizer.param_groups, settings, strict=True):
            own.update(wanted)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def hand_back(self) -> None:
        for param, master in self.masters.items():
            for key, tensor in self.optimizer.state.get(master, {}).items():
                self.original.state[param][key] = tensor.to(param.device)


class _Service:
    """This rank's server. `serve` runs on the communication thread."""

    def __init__(self, params: Sequence[Tensor], optimizers: Sequence[Optimizer]) -> None:
        self._masters = {param: param.detach().cpu().clone() for param in params}
        self.twins = [_Twin(optimizer, self._masters) for optimizer in optimizers]
        self._ranks = group.current()

    @no_grad()
    def serve(self, flats: Round, used: set[Tensor], settings: Sequence[Any]) -> Round:
        pieces: dict[Tensor, Tensor] = {}
        for shard, flat in flats:
            self._perform(shard.push, flat)
            if shard.server == self._ranks.rank:
                pieces |= Bucket.split(shard.params, flat)
        for param, piece in pieces.items():
            if param in used or piece.any():  # Other ranks may have used it.
                self._masters[param].grad = piece
        for twin, wanted in zip(self.twins, settings, strict=True):
            twin.step(wanted)
        for param, piece in pieces.items():
            piece.copy_(self._masters[param])
        for shard, flat in flats:
            self._perform(shard.pull, flat)
        return flats

    def _perform(self, collective: Collective, flat: Tensor) -> None:
        if self._ranks.mpi:
            self._ranks.mpi.perform(collective, flat.numpy())


class ServerAsync(Server):
    _service: _Service | None = None

    @cached_property
    def _rounds(self) -> deque[Future[Round]]:
        return deque()

    @cached_property
    def _votes(self) -> deque[Future[list[float]]]:
        return deque()

    @cached_property
    def _outbox(self) -> dict[tuple[Tensor, ...], Bucket]:
        return {}

    @cached_property
    def _is_skipped(self) -> Tensor:
        with tracing.suspended():
            return ops.zeros((), dtype=dtypes.boolean, device=self.device)

    def share_gradients(self, skip: Tensor | None) -> None:
        """Nothing is sent within the step, so each rank clips its own gradient."""

    def clip(self, max_norm: float) -> None:
        Strategy.clip(self, max_norm)

    def update(self, skip: Tensor | None) -> None:
        grads = buckets.gradients_as_made(self.trained())
        flats = []
        for shard in self.shards():
            key = tuple(shard.params)
            if key not in self._outbox:
                with tracing.suspended():
                    self._outbox[key] = Bucket(shard.params)
            flats.append((shard, self._outbox[key].fill(grads, 1 / self.size).flat))
        self._is_skipped.copy_(False if skip is None else skip)
        collectives.after_each_call(partial(self._exchange, flats, set(grads)))

    def share_parameters(self) -> None:
        """They come back with a later round."""

    @no_grad()
    def _exchange(self, outbox: Round, used: set[Tensor]) -> None:
        if not self._is_skipped:
            if not self._service:
                served = [param for param in self.params if self.servers[param] == self.rank]
                self._service = _Service(served, self.optimizers)
            flats = [(shard, flat.cpu().clone()) for shard, flat in outbox]
            settings = [twin.settings() for twin in self._service.twins]
            self._rounds.append(_submit(partial(self._service.serve, flats, used, settings)))
            # Counted with the step that they belong to, though they leave later.
            TRAFFIC.bytes_sent += sum(
                collective.bytes_sent(4 * flat.numel(), self.rank, self.size)
                for shard, flat in flats
                for collective in (shard.push, shard.pull)
            )
        self._catch_up(self.settings.staleness)

    def _catch_up(self, allowed: int) -> None:
        newest: Round = []
        while self._rounds and (len(self._rounds) > allowed or self._rounds[0].done()):
            newest = _result(self._rounds.popleft())
        for shard, flat in newest:
            for param, piece in Bucket.split(shard.params, flat.to(self.device)).items():
                param.detach().copy_(piece)

    def _settle(self) -> None:
        """Finish every round, and leave all state with the model and its optimizers."""
        self._catch_up(0)
        for twin in self._service.twins if self._service else ():
            twin.hand_back()
        self._service = None

    def agree(self, numbers: Sequence[float]) -> list[float]:
        """The sums of `staleness` calls ago: this call's would make every rank wait."""
        sums, mpi = np.array(numbers, np.float64), group.current().mpi

        def vote() -> list[float]:
            if mpi:
                mpi.all_reduce(sums)
            return list(map(float, sums))

        self._votes.append(_submit(vote))
        is_due = len(self._votes) > self.settings.staleness
        return _result(self._votes.popleft()) if is_due else [0.0] * len(numbers)

    @contextmanager
    def consensus(self) -> Iterator[None]:
        self._settle()
        with super().consensus():
            yield

    def state_dict(self) -> dict[str, Tensor]:
        self._settle()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        while self._rounds:
            _result(self._rounds.pop())
        self._service = None
        super().load_state_dict(state)


def _submit(job: Callable[[], T]) -> Future[T]:
    if mpi := group.current().mpi:
        return mpi.submit(job)
    future: Future[T] = Future()
    future.set_result(job())
    return future


def _result(future: Future[T]) -> T:
    mpi = group.current().mpi
    return mpi.result(future) if mpi else future.result()
