"""What a task hands to the loop: batches, and the step to take with each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from zoo.engine import Tensor
from zoo.recipes import schema
from zoo.training.update import Metrics, Update

Batch = tuple[Tensor, ...]
Rows = Callable[[int], NDArray[np.int64]]


class Batches(Protocol):
    """Training batches, each a function of the seed, the epoch and its index."""

    def __len__(self) -> int: ...

    def size(self, index: int) -> int:
        """The rows in this batch, for all workers together."""

    def epoch(self, epoch: int, start: int = 0) -> Iterable[Batch]:
        """From batch `start` on: `task.division.rows(size)` of each, on the task's device."""


@dataclass(frozen=True)
class Phase:
    """A stretch of a run with one kind of step, and a schedule of its own.

    `step(*batch)` returns means over its rows, and is compiled. The keys of `updates` name their
    state in checkpoints. `on_epoch` gets the number within the phase, from 0, as an epoch starts.
    `samples_a_row` turns rows into the task's `unit`.
    """

    name: str
    batches: Batches
    step: Callable[..., Metrics]
    epochs: int
    updates: Mapping[str, Update]
    schedule: schema.Schedule | None = None
    on_epoch: Callable[[int], object] | None = None
    samples_a_row: int = 1
