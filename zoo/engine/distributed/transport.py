"""What MPI and NCCL both provide: four collectives on dense memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol

from zoo.engine.memory import View


class ReduceOp(StrEnum):
    SUM = "sum"
    AVG = "avg"
    PRODUCT = "product"
    MIN = "min"
    MAX = "max"


class Collective(NamedTuple):
    """All but `all_gather` work in place, on one view.

    Its views are this rank's part; optionally the number of elements of that which matter, the
    rest being zero; and the whole.
    """

    kind: Literal["all_reduce", "reduce", "broadcast", "all_gather"]
    op: ReduceOp = ReduceOp.SUM
    root: int = 0

    def bytes_sent(self, nbytes: int, rank: int, size: int) -> int:
        """The least that `rank` can send, when each rank brings `nbytes`."""
        if self.kind == "all_reduce":
            return 2 * nbytes * (size - 1) // size
        if self.kind == "reduce":
            return 0 if rank == self.root else nbytes
        return nbytes * (size - 1) if self.kind == "all_gather" or rank == self.root else 0


class Transport(Protocol):
    def start(self, collective: Collective, views: Sequence[View]) -> Callable[[], object]:
        """Begin in the background, and return the function that waits for the end."""

    def run(self, collective: Collective, views: Sequence[View]) -> None: ...


@dataclass
class Traffic:
    """One rank's totals since it started."""

    bytes_sent: int = 0
    seconds_waiting: float = 0.0


TRAFFIC = Traffic()
