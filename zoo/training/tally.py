"""Training metrics, added up on the device so that no step waits for the host."""

from collections.abc import Mapping

from zoo import engine
from zoo.engine import Tensor

MAX_METRICS = 16


class Tally:
    """This worker's sums over rows. They never depend on when they are read."""

    def __init__(self, device: str) -> None:
        self._sums = engine.zeros((MAX_METRICS,), device=device)
        self._places: dict[str, int] = {}

    def add(self, means: Mapping[str, Tensor], rows: int) -> None:
        """Part of the compiled step."""
        with engine.no_grad():
            for name, mean in means.items():
                self._slot(name).add_(mean.float() * rows)

    def read(self) -> dict[str, float]:
        sums = self._sums.cpu().numpy()
        return {name: float(sums[place]) for name, place in self._places.items()}

    def reset(self, sums: Mapping[str, float]) -> None:
        self._sums.zero_()
        for name, value in sums.items():
            self._slot(name).fill_(value)

    def _slot(self, name: str) -> Tensor:
        return self._sums[self._places.setdefault(name, len(self._places))]
