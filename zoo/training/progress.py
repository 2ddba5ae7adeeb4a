"""What a run shows on standard error: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from zoo.training.run_folder import Row
from zoo.training.trainer import Trainer

BAR_SECONDS = 0.25
LINE_SECONDS = 30.0
HEADING = "epoch     step  train loss  val loss  val accuracy  images/s     time"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Display:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        console = Console(stderr=True)
        console.width -= len("^C ")  # Or the echo of Ctrl-C would wrap, and leave a stale bar.
        # A live bar would draw over an eager model's prints and its debugger.
        self._live = console.is_interactive and not trainer.eager
        # No thread refreshes it: one would take a core from the step.
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[status]}"),
            console=console,
            auto_refresh=False,
            transient=True,
            expand=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(
            "starting", total=trainer.total_steps, completed=trainer.step, status=""
        )
        self._shown_at = time.perf_counter()
        self._first: tuple[float, int] | None = None
        self._loss_sum, self._samples = 0.0, 0

    def __enter__(self) -> Self:
        say(HEADING)
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def step(self, loss: float, samples: int) -> None:
        trainer, now = self._trainer, time.perf_counter()
        self._loss_sum += loss * samples
        self._samples += samples
        if self._first is None:  # The first step traces, so it says nothing about the rest.
            self._first = (now, trainer.step)
            return
        elapsed = now - self._shown_at
        if elapsed < (BAR_SECONDS if self._live else LINE_SECONDS):
            return
        seconds_a_step = (now - self._first[0]) / (trainer.step - self._first[1])
        epoch = f"epoch {trainer.epoch_of(trainer.step)}/{trainer.epoch_of(trainer.total_steps)}"
        status = (
            f"loss {self._loss_sum / self._samples:.3f}  {self._samples / elapsed:,.0f} images/s  "
            f"{clock(seconds_a_step * (trainer.total_steps - trainer.step))} left"
        )
        self._shown_at, self._loss_sum, self._samples = now, 0.0, 0
        if self._live:
            self._bar.update(
                self._task, description=epoch, completed=trainer.step, status=status, refresh=True
            )
        else:
            say(f"  {epoch}, step {trainer.step}/{trainer.total_steps}: {status}")

    def row(self, row: Row) -> None:
        say(
            f"{row['epoch']:5} {row['step']:8} {row['train_loss']:11.4f} {row['val_loss']:9.4f} "
            f"{row['val_accuracy']:13.2%} {row['samples_per_second']:9,.0f} "
            f"{clock(row['seconds']):>8}"
        )
