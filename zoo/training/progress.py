"""What a run shows on standard error: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from zoo.training.metrics import Row, format_metric, scores_in
from zoo.training.trainer import Trainer

LINE_SECONDS = 30.0


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _heading(name: str) -> str:
    """Short enough for a classifier's row to fit in 80 columns."""
    return name.replace("val_balanced_accuracy", "balanced").replace("_", " ")


class Stopwatch:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._started_at = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started_at


class _Mark(NamedTuple):
    """The trainer's counters at one moment."""

    time: float
    step: int
    samples: int
    waiting: float
    rows: int
    sums: Mapping[str, float]


class Display:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        console = Console(stderr=True)
        console.width -= len("^C ")  # Or the echo of Ctrl-C would wrap, and leave a stale bar.
        # A live bar would draw over an eager model's prints and its debugger.
        self._live = console.is_interactive and not trainer.task.runtime.eager
        # No thread refreshes it: one would take a core from the step.
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
            expand=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(
            "starting", total=trainer.total_steps, completed=trainer.step, status=""
        )
        self._first: _Mark | None = None
        self._shown = self._mark({})
        self._headings: list[str] = []

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def _mark(self, sums: Mapping[str, float]) -> _Mark:
        t = self._trainer
        return _Mark(time.perf_counter(), t.step, t.samples, t.seconds_waiting, t.rows_summed, sums)

    def update(self, sums: Mapping[str, float]) -> None:
        """`sums` are the training metrics' since the last row."""
        trainer, now, then = self._trainer, self._mark(sums), self._shown
        if self._first is None:  # The first step traces, so it says nothing about the rest.
            self._first = self._shown = now
            return
        elapsed, rows = now.time - then.time, now.rows - then.rows
        if not rows or (elapsed < LINE_SECONDS and not self._live):
            return
        self._shown, first = now, self._first
        seconds_a_step = (now.time - first.time) / (now.step - first.step)
        epoch = f"epoch {trainer.epoch_of(now.step)}/{trainer.epoch_of(trainer.total_steps)}"
        status = "  ".join(
            [
                *(f"{name} {(sums[name] - then.sums.get(name, 0)) / rows:.3f}" for name in sums),
                f"{(now.samples - then.samples) / elapsed:,.0f} {trainer.task.unit}/s",
                f"data wait {(now.waiting - first.waiting) / (now.time - first.time):.0%}",
                f"{clock(seconds_a_step * (trainer.total_steps - now.step))} left",
            ]
        )
        if self._live:
            self._bar.update(
                self._task, description=epoch, completed=now.step, status=status, refresh=True
            )
        else:
            say(f"  {epoch}, step {now.step}/{trainer.total_steps}: {status}")

    def row(self, row: Row) -> None:
        self._shown = self._mark({})
        cells = {"epoch": str(row["epoch"]), "    step": str(row["step"])}
        cells |= {_heading(name): format_metric(name, row[name]) for name in scores_in(row)}
        cells[f"{self._trainer.task.unit}/s"] = f"{row['samples_per_second']:,.0f}"
        cells["   time"] = clock(row["seconds"])
        if (headings := [row.get("phase", ""), *cells]) != self._headings:
            self._headings = headings
            if "phase" in row:
                say(f"{row['phase']}:")
            say("  ".join(cells))
        say("  ".join(value.rjust(len(heading)) for heading, value in cells.items()))
