"""A run's metrics as TensorBoard's events."""

import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import writing
from zoo.recipes import Recipe
from zoo.training.metrics import Row, scores_in


def check_tensorboard(recipe: Recipe) -> None:
    if recipe.tensorboard and not find_spec("tensorboardX"):
        raise ZooError(
            "tensorboard=true needs the package tensorboardX. Run `pip install tensorboardX`."
        )


class Board:
    """Not a SummaryWriter, whose thread dies on a full disk and leaves its callers waiting."""

    def __init__(self, folder: Path, first_step: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        self._folder = folder
        with writing(folder):
            folder.mkdir(exist_ok=True)
            self._writer = EventsWriter(str(folder.absolute() / "events"))
        # TensorBoard then drops what an earlier attempt logged from this step on.
        self._write(first_step, session_log={"status": SessionLog.START})

    def add(self, row: Row) -> None:
        names = [*scores_in(row), "samples_per_second"]
        values = [{"tag": name, "simple_value": row[name]} for name in names]
        self._write(row["step"], summary={"value": values})

    def close(self) -> None:
        with suppress(OSError):  # Only what a failed write has already reported is still unwritten.
            self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        with writing(self._folder):
            self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
            self._writer.flush()
